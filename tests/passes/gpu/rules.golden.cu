extern "C" __global__ void __launch_bounds__(256, 1) packs_loop_4(const packs_loop_4_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    {
        const i64 K = kg::fixed_or(K_fixed, args.K);
        const i64 D = kg::fixed_or(D_fixed, args.D);
        const i64 N = kg::fixed_or(N_fixed, args.N);
        const auto idx = args.idx.view(idx_layout, K);
        const auto x = args.x.view(x_layout, N, D);
        const auto out = args.out.view(kg::dense, K, D);
        const i64 widest = kg::pack_width<f32>(/*is_allowed=*/true, D_fixed);
        const auto count = kg::count(K, D);
        auto run = [&](auto width, i64 start, i64 stop) {
            for (i64 iteration = start + kg::thread_index() * width; iteration < stop; iteration += kg::thread_count() * width) {
                task.iteration = iteration;
                const auto at = kg::unravel(iteration, K, D);
                const i64 k = at[0];
                const i64 d = at[1];
                const i32 idx_value = idx(k);
                const auto x_value = kg::load_pack<width>(x(i64(task.clamp(idx_value, !idx_range_is_settled && kg::outside(idx_value, N))), d));
                auto pack = kg::Pack<f32, width>();
                #pragma unroll
                for (i64 slot = 0; slot < width; ++slot) pack[slot] = x_value[slot] * 2.0f;
                kg::store_pack(out(k, d), pack);
            }
        };
        kg::in_packs<widest>(task, count, D, kg::holds_packs<widest>(x, 1) && kg::holds_packs<widest>(out, 1), run);
        task.report_strays();
    }
    auto diagnosis = kg::Diagnosis{task};
    if (diagnosis.is_mine()) {
        const i64 N = kg::fixed_or(N_fixed, args.N);
        const i64 K = kg::fixed_or(K_fixed, args.K);
        const auto idx = args.idx.view(idx_layout, K);
        if (!idx_range_is_settled) diagnosis.test_range(0, idx, 0, N, kg::None());
    }
}

extern "C" __global__ void __launch_bounds__(256, 1) packs_in_order_loop_9(const packs_in_order_loop_9_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const auto x = args.x.view(x_layout, N);
    const auto out = args.out.view(kg::dense, N);
    const i64 widest = kg::pack_width<i32>(/*is_allowed=*/true, -1);
    auto run = [&](auto width, i64 start, i64 stop) {
        for (i64 iteration = start + kg::thread_index() * width; iteration < stop; iteration += kg::thread_count() * width) {
            task.iteration = iteration;
            const i64 i = iteration;
            const auto x_value = kg::load_pack<width>(x(i));
            auto pack = kg::Pack<i32, width>();
            #pragma unroll
            for (i64 slot = 0; slot < width; ++slot) {
                const i64 right = i64(x_value[slot]);
                if (KG_UNLIKELY(kg::divides_by_zero(right))) {  // line 10: division
                    task.fail(0, kg::None(), kg::None(), kg::None(), (i + slot));
                    return;
                }
                pack[slot] = i32(kg::floor_divide(i64(1000), right));
            }
            kg::store_pack(out(i), pack);
        }
    };
    kg::in_packs<widest>(task, N, N, kg::holds_packs<widest>(x, 0) && kg::holds_packs<widest>(out, 0), run);
}

extern "C" __global__ void __launch_bounds__(256, 1) packs_refused_loop_14(const packs_refused_loop_14_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const auto x = args.x.view(x_layout, N);
    const auto y = args.y.view(y_layout, N);
    const auto out = args.out.view(kg::dense, N);
    const i64 widest = kg::pack_width<i32, i64>(/*is_allowed=*/false, -1);
    auto run = [&](auto width, i64 start, i64 stop) {
        for (i64 iteration = start + kg::thread_index() * width; iteration < stop; iteration += kg::thread_count() * width) {
            task.iteration = iteration;
            const i64 i = iteration;
            const auto x_value = kg::load_pack<width>(x(i));
            auto first = kg::Pack<i64, width>();
            #pragma unroll
            for (i64 slot = 0; slot < width; ++slot) {
                const i64 right = i64(x_value[slot]);
                if (KG_UNLIKELY(kg::divides_by_zero(right))) {  // line 15: division
                    task.fail(0, kg::None(), kg::None(), kg::None(), (i + slot));
                    return;
                }
                first[slot] = kg::floor_divide(i64(1000), right);
            }
            const auto y_value = kg::load_pack<width>(y(i));
            auto pack = kg::Pack<i64, width>();
            #pragma unroll
            for (i64 slot = 0; slot < width; ++slot) {
                const i64 right_2 = i64(y_value[slot]);
                if (KG_UNLIKELY(kg::divides_by_zero(right_2))) {  // line 16: division
                    task.fail(1, kg::None(), kg::None(), kg::None(), (i + slot));
                    return;
                }
                pack[slot] = kg::floor_divide(i64(1000), right_2) + first[slot];
            }
            kg::store_pack(out(i), pack);
        }
    };
    kg::in_packs<widest>(task, N, N, kg::holds_packs<widest>(x, 0) && kg::holds_packs<widest>(y, 0) && kg::holds_packs<widest>(out, 0), run);
}

extern "C" __global__ void __launch_bounds__(256, 1) block_copies_loop_20(const block_copies_loop_20_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    {
        const i64 K = kg::fixed_or(K_fixed, args.K);
        const i64 N = args.N;
        const auto sums = args.sums.view(kg::dense, N);
        const auto lows = args.lows.view(kg::dense, N);
        const auto idx = args.idx.view(idx_layout, K);
        const auto values = args.values.view(values_layout, K);
        const i64 widest = kg::pack_width<i32, u64>(/*is_allowed=*/true, -1);
        auto shared_memory = kg::SharedMemory();
        const auto sums_copy = kg::block_copy(kg::Add(), sums, shared_memory, args.has_copies);
        const auto lows_copy = kg::block_copy(kg::Min(), lows, shared_memory, args.has_copies);
        auto run = [&](auto width, i64 start, i64 stop) {
            for (i64 iteration = start + kg::thread_index() * width; iteration < stop; iteration += kg::thread_count() * width) {
                task.iteration = iteration;
                const i64 k = iteration;
                auto idx_value = kg::load_pack<width>(idx(k));
                #pragma unroll
                for (i64 slot = 0; slot < width; ++slot) {
                    idx_value[slot] = task.clamp(idx_value[slot], !idx_range_is_settled && kg::outside(idx_value[slot], N));
                }
                const auto values_value = kg::load_pack<width>(values(k));
                #pragma unroll
                for (i64 slot = 0; slot < width; ++slot) {
                    sums_copy.update(values_value[slot], i64(idx_value[slot]));
                }
                #pragma unroll
                for (i64 slot = 0; slot < width; ++slot) {
                    lows_copy.update(i64(kg::shift_right(values_value[slot], i64(1))) - 4611686018427387904, i64(idx_value[slot]));
                }
            }
        };
        kg::in_packs<widest>(task, K, K, kg::holds_packs<widest>(idx, 0) && kg::holds_packs<widest>(values, 0), run);
        task.report_strays();
        sums_copy.hand_in();
        lows_copy.hand_in();
    }
    auto diagnosis = kg::Diagnosis{task};
    if (diagnosis.is_mine()) {
        const i64 N = args.N;
        const i64 K = kg::fixed_or(K_fixed, args.K);
        const auto idx = args.idx.view(idx_layout, K);
        if (!idx_range_is_settled) diagnosis.test_range(0, idx, 0, N, kg::None());
    }
}

extern "C" __global__ void __launch_bounds__(256, 1) pieces_loop_26(const pieces_loop_26_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 R = kg::fixed_or(R_fixed, args.R);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const auto starts = args.starts.view(starts_layout, R + 1);
    const auto idx = args.idx.view(idx_layout, K);
    const auto x = args.x.view(x_layout, N);
    const auto best = args.best.view(kg::dense, R);
    const auto team = kg::Team(args.lanes);
    auto pieces = kg::Pieces{args.pieces};
    for (i64 turn = team.index(); turn < pieces.turns(0, R, 1); turn += team.count()) {
        const auto iteration = pieces.iteration(turn, 0, 1);
        if (iteration < 0 || iteration >= R) continue;
        task.failed = false;
        {
            task.iteration = iteration;
            const i64 r = iteration;
            i64 parts_done = 0;
            task.part = 0;
            bool found = false;
            f32 best_2 = 0.0f;
            i64 argmax = -1;
            const auto k_start = i64(starts(r));
            const auto k_extent = kg::extent(k_start, i64(starts(r + 1)));
            const auto share = pieces.share(team, task.iteration, k_extent);
            if (share.is_put_off) continue;
            auto found_partial = kg::Entrant<f32>();
            {
                #pragma unroll 1
                for (i64 batch = share.start + team.rank; batch < share.stop; batch += kg::in_flight * team.size) {
                    #pragma unroll
                    for (i64 trip = 0; trip < kg::in_flight; ++trip) {
                        const auto wanted = batch + trip * team.size;
                        const auto part = kg::min<i64>(wanted, share.stop - 1);
                        const auto found_partial_before = found_partial;
                        task.part = parts_done + part;
                        const i64 k = k_start + part;
                        const i64 x_index = i64(idx(k));
                        if (KG_UNLIKELY(!idx_subscript_is_settled && kg::outside(x_index, N))) {  // line 27: subscript
                            task.fail(3, x_index, 0, N, r, k);
                            goto loop_ended;
                        }
                        kg::update(kg::ArgMax(), found_partial, kg::entrant(x(x_index), k));
                        if (wanted >= share.stop) found_partial = found_partial_before;
                    }
                }
            }
            loop_ended:;
            task.failed = team.sync_any(task.failed);
            if (task.failed) goto iteration_ended;
            parts_done += k_extent;
            task.part = parts_done;
            found_partial = team.reduce(kg::ArgMax(), found_partial);
            if (!pieces.finish(team, kg::ArgMax(), found_partial)) continue;
            kg::settle(kg::ArgMax(), found_partial, found, best_2, argmax);
            if (team.rank == 0) best(r) = argmax;
        }
        iteration_ended:;
    }
    task.failed = false;
}

extern "C" __global__ void __launch_bounds__(256, 1) pieces_that_store_loop_31(const pieces_that_store_loop_31_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 R = kg::fixed_or(R_fixed, args.R);
    const i64 K = args.K;
    const auto starts = args.starts.view(starts_layout, R + 1);
    const auto rows = args.rows.view(kg::dense, K);
    const auto sums = args.sums.view(kg::dense, R);
    const auto team = kg::Team(args.lanes);
    auto pieces = kg::Pieces{args.pieces};
    for (i64 turn = team.index(); turn < pieces.turns(0, R, 1); turn += team.count()) {
        const auto iteration = pieces.iteration(turn, 0, 1);
        if (iteration < 0 || iteration >= R) continue;
        task.failed = false;
        task.iteration = iteration;
        const i64 r = iteration;
        i64 parts_done = 0;
        task.part = 0;
        i64 total = 0;
        const auto k_start = i64(starts(r));
        const auto k_extent = kg::extent(k_start, i64(starts(r + 1)));
        const auto share = pieces.share(team, task.iteration, k_extent);
        if (share.is_put_off) continue;
        auto total_partial = kg::identity<i64>(kg::Add());
        for (i64 part = share.start + team.rank; part < share.stop; part += team.size) {
            task.part = parts_done + part;
            const i64 k = k_start + part;
            rows(k) = r;
            kg::update(kg::Add(), total_partial, k);
        }
        parts_done += k_extent;
        task.part = parts_done;
        total_partial = team.reduce(kg::Add(), total_partial);
        if (!pieces.finish(team, kg::Add(), total_partial)) continue;
        kg::update(kg::Add(), total, total_partial);
        if (team.rank == 0) sums(r) = total;
    }
    task.failed = false;
}

extern "C" __global__ void __launch_bounds__(kg::block_limit, 1) counting_count_before(const counting_count_before_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const auto x = args.x.view(x_layout, N);
    const auto before_groups = args.before_groups.view(kg::dense, kg::shift_right(N, i64(5)) + 1);
    const auto before_tiles = args.before_tiles.view(kg::dense, kg::shift_right(N, i64(13)) + 1);
    const auto before_arrived = args.before_arrived.view(kg::dense);
    auto test = [&](i64 i, bool& holds) {
        holds = 0.0f < x(i);
    };
    kg::count_where(N, before_groups, before_tiles, before_arrived, *args.before_total.data, test);
}

extern "C" __global__ void __launch_bounds__(256, 1) counting_loop_42(const counting_loop_42_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const auto before_tiles = args.before_tiles.view(kg::dense, kg::shift_right(N, i64(13)) + 1);
    const auto before_groups = args.before_groups.view(kg::dense, kg::shift_right(N, i64(5)) + 1);
    const auto ranks = args.ranks.view(kg::dense, N + 1);
    const i64 widest = kg::pack_width<i64>(/*is_allowed=*/true, -1);
    const auto i_extent = kg::extent(0, N + 1);
    auto run = [&](auto width, i64 start, i64 stop) {
        for (i64 iteration = start + kg::thread_index() * width; iteration < stop; iteration += kg::thread_count() * width) {
            task.iteration = iteration;
            const i64 i = iteration;
            auto pack = kg::Pack<i64, width>();
            #pragma unroll
            for (i64 slot = 0; slot < width; ++slot) {
                pack[slot] = (
                    before_tiles(kg::shift_right((i + slot), i64(13))) + kg::counted_before(before_groups(kg::shift_right((i + slot), i64(5))), (i + slot))
                );
            }
            kg::store_pack(ranks(i), pack);
        }
    };
    kg::in_packs<widest>(task, i_extent, i_extent, kg::holds_packs<widest>(ranks, 0), run);
}

extern "C" __global__ void __launch_bounds__(256, 1) counting_loop_44(const counting_loop_44_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const i64 K = args.K;
    const auto before_groups = args.before_groups.view(kg::dense, kg::shift_right(N, i64(5)) + 1);
    const auto x = args.x.view(x_layout, N);
    const auto kept = args.kept.view(kg::dense, K);
    const auto before_tiles = args.before_tiles.view(kg::dense, kg::shift_right(N, i64(13)) + 1);
    for (i64 iteration = kg::thread_index(); iteration < N; iteration += kg::thread_count()) {
        task.iteration = iteration;
        const i64 i = iteration;
        const u64 before_groups_value = before_groups(kg::shift_right(i, i64(5)));
        if (kg::is_counted(before_groups_value, i)) {
            kept(before_tiles(kg::shift_right(i, i64(13))) + kg::counted_before(before_groups_value, i)) = x(i);
        }
    }
}

extern "C" __global__ void __launch_bounds__(256, 1) interior_loop_50(const interior_loop_50_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const auto x = args.x.view(x_layout, N);
    const auto y = args.y.view(y_layout, N);
    const auto out = args.out.view(kg::dense, kg::cdiv(N, i64(40)), i64(40));
    const auto team = kg::Block();
    auto shared_memory = kg::SharedMemory();
    const auto left = kg::near_view(kg::dense_view(shared_memory.take<f32>(kg::count(i64(40))), i64(40)));
    const auto right = kg::near_view(kg::dense_view(shared_memory.take<f32>(kg::count(i64(40))), i64(40)));
    const auto g_extent = kg::extent(0, kg::cdiv(N, i64(40)));
    for (i64 iteration = team.index(); iteration < g_extent; iteration += team.count()) {
        task.iteration = iteration;
        const i64 g = iteration;
        i64 parts_done = 0;
        task.part = 0;
        if (g * 40 + 39 <= N && 1 <= g * 40 && g * 40 + 41 <= N) {
            const auto t_extent = kg::extent(0, 40);
            for (i64 round = 0; round < kg::rounds(t_extent); ++round) {
                const auto part = team.part(round);
                if (part < t_extent) {
                    task.part = parts_done + part;
                    const i64 t = part;
                    const i64 index = g * 40 + t - 1;
                    left(t) = x(index);
                }
            }
            parts_done += t_extent;
            task.part = parts_done;
            const auto t_2_extent = kg::extent(0, 40);
            for (i64 round = 0; round < kg::rounds(t_2_extent); ++round) {
                const auto part_2 = team.part(round);
                if (part_2 < t_2_extent) {
                    task.part = parts_done + part_2;
                    const i64 t_2 = part_2;
                    const i64 index_2 = g * 40 + t_2 + 1;
                    right(t_2) = y(index_2);
                }
            }
            parts_done += t_2_extent;
            task.part = parts_done;
            team.sync();
        } else {
            const auto t_extent_2 = kg::extent(0, 40);
            for (i64 round = 0; round < kg::rounds(t_extent_2); ++round) {
                const auto part_3 = team.part(round);
                if (part_3 < t_extent_2) {
                    task.part = parts_done + part_3;
                    const i64 t = part_3;
                    const i64 index = g * 40 + t - 1;
                    left(t) = (0 <= index && index < N) ? x(index) : 0.0f;
                }
            }
            parts_done += t_extent_2;
            task.part = parts_done;
            const auto t_2_extent_2 = kg::extent(0, 40);
            for (i64 round = 0; round < kg::rounds(t_2_extent_2); ++round) {
                const auto part_4 = team.part(round);
                if (part_4 < t_2_extent_2) {
                    task.part = parts_done + part_4;
                    const i64 t_2 = part_4;
                    const i64 index_2 = g * 40 + t_2 + 1;
                    right(t_2) = (index_2 < N) ? y(index_2) : 0.0f;
                }
            }
            parts_done += t_2_extent_2;
            task.part = parts_done;
            team.sync();
        }
        const auto t_3_extent = kg::extent(0, 40);
        for (i64 round = 0; round < kg::rounds(t_3_extent); ++round) {
            const auto part_5 = team.part(round);
            if (part_5 < t_3_extent) {
                task.part = parts_done + part_5;
                const i64 t_3 = part_5;
                out(g, t_3) = left(39 - t_3) + right(39 - t_3);
            }
        }
        parts_done += t_3_extent;
        task.part = parts_done;
        team.sync();
    }
}

extern "C" __global__ void __launch_bounds__(256, 1) launches_loop_63(const launches_loop_63_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const f32 limit = kg::scalar<f32>(args.limit);
    i64 sum = {};
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const auto x = args.x.view(x_layout, N);
    const auto share = args.share.view(kg::dense);
    if (KG_UNLIKELY(!(limit > 0.0f))) {  // line 62: require
        task.fail(0, kg::None(), kg::None(), kg::None());
        return;
    }
    sum = 0;
    const i64 widest = kg::pack_width<i64>(/*is_allowed=*/true, -1);
    auto sum_partial = kg::identity<i64>(kg::Add());
    auto run = [&](auto width, i64 start, i64 stop) {
        for (i64 iteration = start + kg::thread_index() * width; iteration < stop; iteration += kg::thread_count() * width) {
            task.iteration = iteration;
            const i64 i = iteration;
            const auto x_value = kg::load_pack<width>(x(i));
            #pragma unroll
            for (i64 slot = 0; slot < width; ++slot) {
                if (KG_UNLIKELY(kg::divides_by_zero(x_value[slot]))) {  // line 63: division
                    task.fail(1, kg::None(), kg::None(), kg::None(), (i + slot));
                    return;
                }
                kg::update(kg::Add(), sum_partial, kg::floor_divide(i64(100), x_value[slot]));
            }
        }
    };
    kg::in_packs<widest>(task, N, N, kg::holds_packs<widest>(x, 0), run);
    if (kg::tally(task, args.sum_partial_tally, kg::Add(), sum_partial)) {
        kg::update(kg::Add(), sum, sum_partial);
        *args.sum.data = sum;
        if (task.some_have_failed()) return;
        if (KG_UNLIKELY(kg::divides_by_zero(sum))) {  // line 64: division
            task.fail(2, kg::None(), kg::None(), kg::None());
            return;
        }
        share() = kg::floor_divide(i64(1000), sum);
    }
}

extern "C" __global__ void __launch_bounds__(256, 1) guarded_row_loop_68(const guarded_row_loop_68_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const i64 D = kg::fixed_or(D_fixed, args.D);
    const auto idx = args.idx.view(idx_layout, K);
    const auto x = args.x.view(x_layout, N, D);
    const auto out = args.out.view(kg::dense, K, D);
    const i64 widest = kg::pack_width<f32>(/*is_allowed=*/true, D_fixed);
    const auto team = kg::Team(args.lanes);
    auto pieces = kg::Pieces{args.pieces};
    auto run = [&](auto width) {
        for (i64 turn = team.index(); turn < pieces.turns(0, K, 1); turn += team.count()) {
            const auto iteration = pieces.iteration(turn, 0, 1);
            if (iteration < 0 || iteration >= K) continue;
            task.failed = false;
            {
                task.iteration = iteration;
                const i64 k = iteration;
                i64 parts_done = 0;
                task.part = 0;
                const i64 idx_value = i64(idx(k));
                if (KG_UNLIKELY(kg::divides_by_zero(idx_value))) {  // line 69: division
                    task.fail(0, kg::None(), kg::None(), kg::None(), k);
                    goto iteration_ended;
                }
                const i64 j = kg::floor_divide(i64(100), idx_value);
                if (0 <= j && j < N) {
                    const auto share = pieces.share(team, task.iteration, D);
                    if (share.is_put_off) continue;
                    for (i64 part = share.start + team.rank * width; part < share.stop; part += team.size * width) {
                        task.part = parts_done + part;
                        const i64 d = part;
                        const auto x_value = kg::load_pack<width>(x(j, d));
                        auto pack = kg::Pack<f32, width>();
                        #pragma unroll
                        for (i64 slot = 0; slot < width; ++slot) pack[slot] = x_value[slot];
                        kg::store_pack(out(k, d), pack);
                    }
                    parts_done += D;
                    task.part = parts_done;
                    if (!pieces.finish(team)) continue;
                }
            }
            iteration_ended:;
        }
        task.failed = false;
    };
    kg::in_packed_rows<widest>(D, kg::holds_packs<widest>(x, 1) && kg::holds_packs<widest>(out, 1), run);
}

extern "C" __global__ void __launch_bounds__(256, 1) narrowing_loop_77(const narrowing_loop_77_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 N = args.N;
    const auto ends_planes = args.ends_planes.view(kg::dense, (N >= 4294967296) ? i64(2) : i64(1), N + 1);
    const auto k_extent = kg::extent(1, N);
    for (i64 iteration = kg::thread_index(); iteration < k_extent; iteration += kg::thread_count()) {
        task.iteration = iteration;
        const i64 k = 1 + iteration;
        ends_planes(0, k) = u32(k & 4294967295);
        if (N >= 4294967296) ends_planes(1, k) = u32(kg::shift_right(k, i64(32)));
    }
}

extern "C" __global__ void __launch_bounds__(256, 1) narrowing_step_79(const narrowing_step_79_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 N = args.N;
    const auto ends_planes = args.ends_planes.view(kg::dense, (N >= 4294967296) ? i64(2) : i64(1), N + 1);
    ends_planes(0, N) = u32(N & 4294967295);
}

extern "C" __global__ void __launch_bounds__(256, 1) narrowing_step_79_2(const narrowing_step_79_2_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 N = args.N;
    const auto ends_planes = args.ends_planes.view(kg::dense, (N >= 4294967296) ? i64(2) : i64(1), N + 1);
    ends_planes(1, N) = u32(kg::shift_right(N, i64(32)));
}

extern "C" __global__ void __launch_bounds__(256, 1) narrowing_loop_80(const narrowing_loop_80_arguments args) {
    auto task = kg::Task{args.launch};
    if (task.halted()) return;
    const i64 N = args.N;
    const auto ends_planes = args.ends_planes.view(kg::dense, (N >= 4294967296) ? i64(2) : i64(1), N + 1);
    const auto out = args.out.view(kg::dense, N + 1);
    const i64 widest = kg::pack_width<i64>(/*is_allowed=*/true, -1);
    const auto i_extent = kg::extent(0, N + 1);
    auto run = [&](auto width, i64 start, i64 stop) {
        for (i64 iteration = start + kg::thread_index() * width; iteration < stop; iteration += kg::thread_count() * width) {
            task.iteration = iteration;
            const i64 i = iteration;
            auto pack = kg::Pack<i64, width>();
            #pragma unroll
            for (i64 slot = 0; slot < width; ++slot) {
                pack[slot] = i64(ends_planes(0, N - (i + slot))) | ((N >= 4294967296) ? kg::shift_left(i64(ends_planes(1, N - (i + slot))), i64(32)) : i64(0));
            }
            kg::store_pack(out(i), pack);
        }
    };
    kg::in_packs<widest>(task, i_extent, i_extent, kg::holds_packs<widest>(out, 0), run);
}
