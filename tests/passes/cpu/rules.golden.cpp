static void fused_range_check_idx(const fused_range_check_idx_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto idx = args.idx.view(idx_layout, K);
    const i64 p_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        u32 suspects = u32(0);
        const i64 p_lanes = kg::lane_count(simd::step(idx_layout, 1, 1) == 1, 4, 32, K_fixed);
        if (p_lanes > 1) {
            auto suspects_lanes = simd::Partial<kg::Or, u32, p_lanes>();
            auto from_p = [&](i64 p, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto value = simd::cast<i64>(simd::load<simd::step(idx_layout, 1, 1)>(active, idx, simd::Ramp<width>{p, 1}));
                suspects_lanes.take(active, simd::cast<u32>(simd::outside<i64>(value, N)));
                return simd::done;
            };
            simd::fails_in_lanes<p_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::has_whole>(p_start, p_stop, from_p);
            kg::update(kg::Or(), suspects, suspects_lanes.total());
        } else {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value = i64(idx(p));
                kg::update(kg::Or(), suspects, u32(kg::outside(value, N)));
            }
        }
        if (!(suspects == u32(0))) {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value_2 = i64(idx(p));
                if (KG_UNLIKELY(kg::outside(value_2, N))) {  // line 3: range
                    task.fail(0, value_2, 0, N, p);
                    return;
                }
            }
        }
    }
}

static void fused_range_loop_4(const fused_range_loop_4_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto x = args.x.view(x_layout, N);
    auto idx = args.idx.view(idx_layout, K);
    auto out = args.out.view(kg::dense, K);
    const i64 k_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 k_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        const bool x_is_scattered = (
            kg::is_far(x, /*is_row=*/false)
            && kg::jumps(
                x, false, kg::address_of(x, i64(kg::peek(idx, kg::add(k_start, i64(0))))), kg::address_of(x, i64(kg::peek(idx, kg::add(k_start, i64(7))))),
                kg::address_of(x, i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(0))))),
                kg::address_of(x, i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(7)))))
            )
        );
        #pragma GCC unroll kg::turns
        for (i64 k = k_start; k < k_stop; ++k) {
            if (kg::disturbs_streams(x, /*is_row=*/false)) {
                if (x_is_scattered) {
                    const i64 k_ahead = kg::add(k, kg::lookahead(x, /*is_row=*/false, 1));
                    const i32 peeked = kg::peek(idx, k_ahead);
                    kg::prefetch(x, /*is_row=*/false, /*wanted=*/true, i64(peeked));
                }
                kg::prefetch(idx, /*is_row=*/false, /*wanted=*/true, kg::add(k, i64(512)));
            }
            const i32 idx_value = idx(k);
            if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value, N))) {  // line 3: range
                task.fail(1, idx_value, 0, N);
                return;
            }
            const f32 x_value = x(i64(idx_value));
            out(k) = x_value * x_value;
        }
    }
}

static void screening_check_idx(const screening_check_idx_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto idx = args.idx.view(idx_layout, K);
    const i64 p_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        u32 suspects = u32(0);
        const i64 p_lanes = kg::lane_count(simd::step(idx_layout, 1, 1) == 1, 4, 32, K_fixed);
        if (p_lanes > 1) {
            auto suspects_lanes = simd::Partial<kg::Or, u32, p_lanes>();
            auto from_p = [&](i64 p, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto value = simd::cast<i64>(simd::load<simd::step(idx_layout, 1, 1)>(active, idx, simd::Ramp<width>{p, 1}));
                suspects_lanes.take(active, simd::cast<u32>(simd::outside<i64>(value, N)));
                return simd::done;
            };
            simd::fails_in_lanes<p_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::has_whole>(p_start, p_stop, from_p);
            kg::update(kg::Or(), suspects, suspects_lanes.total());
        } else {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value = i64(idx(p));
                kg::update(kg::Or(), suspects, u32(kg::outside(value, N)));
            }
        }
        if (!(suspects == u32(0))) {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value_2 = i64(idx(p));
                if (KG_UNLIKELY(kg::outside(value_2, N))) {  // line 7: range
                    task.fail(0, value_2, 0, N, p);
                    return;
                }
            }
        }
    }
}

static void screening_step_9(const screening_step_9_arguments& args, kg::Task& task) {
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const i64 K = kg::fixed_or(K_fixed, args.K);
    auto x = args.x.view(x_layout, N);
    auto idx = args.idx.view(idx_layout, K);
    auto out = args.out.view(kg::dense);
    out() = x(i64(idx(0)));
}

static void screened_rows_check_stops(const screened_rows_check_stops_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto stops = args.stops.view(stops_layout, K);
    const i64 p_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        u32 suspects = u32(0);
        const i64 p_lanes = kg::lane_count(simd::step(stops_layout, 1, 1) == 1, 4, 32, K_fixed);
        if (p_lanes > 1) {
            auto suspects_lanes = simd::Partial<kg::Or, u32, p_lanes>();
            auto from_p = [&](i64 p, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto value = simd::cast<i64>(simd::load<simd::step(stops_layout, 1, 1)>(active, stops, simd::Ramp<width>{p, 1}));
                suspects_lanes.take(active, simd::cast<u32>(simd::outside<i64>(value, N)));
                return simd::done;
            };
            simd::fails_in_lanes<p_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::has_whole>(p_start, p_stop, from_p);
            kg::update(kg::Or(), suspects, suspects_lanes.total());
        } else {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value = i64(stops(p));
                kg::update(kg::Or(), suspects, u32(kg::outside(value, N)));
            }
        }
        if (!(suspects == u32(0))) {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value_2 = i64(stops(p));
                if (KG_UNLIKELY(kg::outside(value_2, N))) {  // line 11: range
                    task.fail(0, value_2, 0, N, p);
                    return;
                }
            }
        }
    }
}

static void screened_rows_loop_12(const screened_rows_loop_12_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto stops = args.stops.view(stops_layout, K);
    auto x = args.x.view(x_layout, N);
    auto out = args.out.view(kg::dense, K);
    const i64 r_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 r_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    for (i64 r = r_start; r < r_stop; ++r) {
        i64 min = 9223372036854775807;
        {
            u32 suspects = u32(0);
            const i64 k_outer_first = 0;
            const i32 stops_value = stops(r);
            if (KG_UNLIKELY(!stops_range_is_settled && kg::outside(stops_value, N))) {  // line 11: range
                task.fail(1, stops_value, 0, N);
                return;
            }
            const i64 k_outer_stop = i64(stops_value);
            const i64 k_inner_first = kg::max(k_outer_first, i64(1));
            const i64 k_inner_stop = k_outer_stop;
            if (k_inner_first < k_inner_stop) {
                const i64 k_lanes = kg::lane_count(simd::step(x_layout, 1, 1) == 1, 2, 32, -1);
                if (k_lanes > 1) {
                    auto suspects_lanes = simd::Partial<kg::Or, u32, k_lanes>();
                    auto from_k = [&](i64 k, auto active) KG_LAMBDA {
                        const i64 width = simd::width_of<decltype(active)>;
                        auto doubt = simd::doubt(active);
                        auto less_result = simd::less<i64>(0, simd::Ramp<width>{k, 1}, doubt);
                        auto taken = simd::bit_and<bool>(
                            less_result,
                            simd::equal<f32>(
                                simd::load<simd::step(x_layout, 1, 1)>(active, x, simd::Ramp<width>{kg::subtract(k, i64(1)), 1}),
                                simd::load<simd::step(x_layout, 1, 1)>(active, x, simd::Ramp<width>{k, 1})
                            )
                        );
                        if (KG_UNLIKELY(simd::is_raised(doubt))) return simd::again;
                        suspects_lanes.take(active, simd::cast<u32>(taken));
                        return simd::done;
                    };
                    simd::fails_in_lanes<k_lanes, 32, -1, simd::has_whole | simd::may_repeat>(k_inner_first, k_inner_stop, from_k);
                    kg::update(kg::Or(), suspects, suspects_lanes.total());
                } else {
                    for (i64 k = k_inner_first; k < k_inner_stop; ++k) {
                        const bool taken = kg::bit_and(0 < k, x(k - 1) == x(k));
                        kg::update(kg::Or(), suspects, u32(taken));
                    }
                }
            }
            const bool k_is_skipped = suspects == u32(0) && k_inner_first < k_inner_stop;
            const i64 k_lanes_2 = kg::lane_count(simd::step(x_layout, 1, 1) == 1, 2, 32, -1);
            if (k_lanes_2 > 1) {
                const auto k_stop = k_is_skipped ? k_inner_first : k_outer_stop;
                auto min_lanes = simd::Partial<kg::Min, i64, k_lanes_2>();
                auto from_k_2 = [&](i64 k, auto active_2) KG_LAMBDA {
                    const i64 width_2 = simd::width_of<decltype(active_2)>;
                    auto doubt_2 = simd::doubt(active_2);
                    auto less_result_2 = simd::less<i64>(0, simd::Ramp<width_2>{k, 1}, doubt_2);
                    if (KG_UNLIKELY(simd::is_raised(doubt_2))) return simd::again;
                    auto active_3 = simd::both(active_2, less_result_2);
                    auto value = simd::equal<f32>(
                        simd::load<simd::step(x_layout, 1, 1)>(active_3, x, simd::Ramp<width_2>{kg::subtract(k, i64(1)), 1}),
                        simd::load<simd::step(x_layout, 1, 1)>(active_3, x, simd::Ramp<width_2>{k, 1})
                    );
                    auto taken_2 = simd::both(less_result_2, value);
                    auto active_4 = simd::both(active_2, taken_2);
                    {
                        min_lanes.take(active_4, simd::Ramp<width_2>{k, 1});
                    }
                    return simd::done;
                };
                simd::fails_in_lanes<k_lanes_2, 32, -1, simd::has_whole | simd::may_repeat>(k_outer_first, k_stop, from_k_2);
                kg::update(kg::Min(), min, min_lanes.total());
            } else {
                const auto k_stop_2 = k_is_skipped ? k_inner_first : k_outer_stop;
                for (i64 k = k_outer_first; k < k_stop_2; ++k) {
                    if (0 < k && x(k - 1) == x(k)) kg::update(kg::Min(), min, k);
                }
            }
            const i64 k_lanes_3 = kg::lane_count(simd::step(x_layout, 1, 1) == 1, 2, 32, -1);
            if (k_lanes_3 > 1) {
                const auto k_start = k_is_skipped ? k_inner_stop : k_outer_stop;
                auto min_lanes_2 = simd::Partial<kg::Min, i64, k_lanes_3>();
                auto from_k_3 = [&](i64 k, auto active_5) KG_LAMBDA {
                    const i64 width_3 = simd::width_of<decltype(active_5)>;
                    auto doubt_3 = simd::doubt(active_5);
                    auto less_result_3 = simd::less<i64>(0, simd::Ramp<width_3>{k, 1}, doubt_3);
                    if (KG_UNLIKELY(simd::is_raised(doubt_3))) return simd::again;
                    auto active_6 = simd::both(active_5, less_result_3);
                    auto value_2 = simd::equal<f32>(
                        simd::load<simd::step(x_layout, 1, 1)>(active_6, x, simd::Ramp<width_3>{kg::subtract(k, i64(1)), 1}),
                        simd::load<simd::step(x_layout, 1, 1)>(active_6, x, simd::Ramp<width_3>{k, 1})
                    );
                    auto taken_3 = simd::both(less_result_3, value_2);
                    auto active_7 = simd::both(active_5, taken_3);
                    {
                        min_lanes_2.take(active_7, simd::Ramp<width_3>{k, 1});
                    }
                    return simd::done;
                };
                simd::fails_in_lanes<k_lanes_3, 32, -1, simd::has_whole | simd::may_repeat>(k_start, k_outer_stop, from_k_3);
                kg::update(kg::Min(), min, min_lanes_2.total());
            } else {
                for (i64 k = k_is_skipped ? k_inner_stop : k_outer_stop; k < k_outer_stop; ++k) {
                    if (0 < k && x(k - 1) == x(k)) kg::update(kg::Min(), min, k);
                }
            }
        }
        out(r) = min;
    }
}

static void ragged_check_stops(const ragged_check_stops_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto stops = args.stops.view(stops_layout, K);
    const i64 p_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        u32 suspects = u32(0);
        const i64 p_lanes = kg::lane_count(simd::step(stops_layout, 1, 1) == 1, 4, 32, K_fixed);
        if (p_lanes > 1) {
            auto suspects_lanes = simd::Partial<kg::Or, u32, p_lanes>();
            auto from_p = [&](i64 p, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto value = simd::cast<i64>(simd::load<simd::step(stops_layout, 1, 1)>(active, stops, simd::Ramp<width>{p, 1}));
                suspects_lanes.take(active, simd::cast<u32>(simd::outside<i64>(value, N)));
                return simd::done;
            };
            simd::fails_in_lanes<p_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::has_whole>(p_start, p_stop, from_p);
            kg::update(kg::Or(), suspects, suspects_lanes.total());
        } else {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value = i64(stops(p));
                kg::update(kg::Or(), suspects, u32(kg::outside(value, N)));
            }
        }
        if (!(suspects == u32(0))) {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value_2 = i64(stops(p));
                if (KG_UNLIKELY(kg::outside(value_2, N))) {  // line 15: range
                    task.fail(0, value_2, 0, N, p);
                    return;
                }
            }
        }
    }
}

static void ragged_loop_16(const ragged_loop_16_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto stops = args.stops.view(stops_layout, K);
    auto x = args.x.view(x_layout, N);
    auto out = args.out.view(kg::dense, K);
    const i64 r_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true), kg::widest_tile});
    const i64 r_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true), kg::widest_tile});
    const i64 r_lanes = kg::lane_count(kg::vector_bits() > 128, 4, 32, K_fixed);
    if (r_lanes > 1 && kg::extent(0, K) > kg::floor_divide(r_lanes, i64(4))) {
        auto from_r = [&](i64 r, auto active) KG_LAMBDA {
            const i64 width = simd::width_of<decltype(active)>;
            auto max = simd::variable<f32>(active, kg::lowest<f32>());
            auto stops_value = simd::load<simd::step(stops_layout, 1, 1)>(active, stops, simd::Ramp<width>{r, 1});
            auto chosen = simd::variable<bool>(active, false);
            if (!stops_range_is_settled) {
                chosen = simd::variable<bool>(active, simd::outside<i32>(stops_value, N));
            } else {
                chosen = simd::variable<bool>(active, false);
            }
            if (KG_UNLIKELY(simd::any(active, chosen))) {  // line 15: range
                return simd::failed;
            }
            {
                auto running = simd::variable<bool>(active, active);
                i64 k = i64(0);
                auto k_stop = simd::variable<i64>(active, simd::cast<i64>(stops_value));
                auto k_step = 1;
                running = simd::both(running, simd::less<i64>(k, k_stop));
                while (true) {
                    if (!simd::any(running)) break;
                    auto active_2 = running;
                    simd::update(active_2, kg::Max(), max, x(k));
                    k = kg::add<i64>(k, k_step);
                    running = simd::both(running, simd::less<i64>(k, k_stop));
                }
            }
            simd::store<1>(active, max, out, simd::Ramp<width>{r, 1});
            return simd::done;
        };
        if (
            KG_UNLIKELY(
                simd::fails_in_lanes<r_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::masked>(r_start, r_stop, from_r)
            )
        ) {  // the careful instance finds where
            task.fail(kg::somewhere, kg::None(), kg::None(), kg::None());
            return;
        }
    } else {
        for (i64 r = r_start; r < r_stop; ++r) {
            f32 max = kg::lowest<f32>();
            const i32 stops_value = stops(r);
            if (KG_UNLIKELY(!stops_range_is_settled && kg::outside(stops_value, N))) {  // line 15: range
                task.fail(1, stops_value, 0, N);
                return;
            }
            const i64 k_lanes = kg::lane_count(simd::step(x_layout, 1, 1) == 1 && kg::vector_bits() > 128, 2, 32, -1);
            if (k_lanes > 1) {
                const auto k_stop_2 = i64(stops_value);
                auto max_lanes = simd::Partial<kg::Max, f32, k_lanes>();
                auto from_k = [&](i64 k, auto active_3) KG_LAMBDA {
                    const i64 width_2 = simd::width_of<decltype(active_3)>;
                    max_lanes.take(active_3, simd::load<simd::step(x_layout, 1, 1)>(active_3, x, simd::Ramp<width_2>{k, 1}));
                    return simd::done;
                };
                simd::fails_in_lanes<k_lanes, 32, -1, simd::has_whole>(0, k_stop_2, from_k);
                kg::update(kg::Max(), max, max_lanes.total());
            } else {
                const auto k_stop_3 = i64(stops_value);
                for (i64 k = 0; k < k_stop_3; ++k) kg::update(kg::Max(), max, x(k));
            }
            out(r) = max;
        }
    }
}

static void edges_loop_20(const edges_loop_20_arguments& args, kg::Task& task) {
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto x = args.x.view(x_layout, N);
    auto out = args.out.view(kg::dense, N);
    const i64 i_start = task.start(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true)});
    const i64 i_stop = task.stop(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true)});
    {
        const i64 i_steady_start = 1;
        const i64 i_lanes = kg::lane_count(simd::step(x_layout, 1, 1) == 1, 2, 32, N_fixed);
        if (i_lanes > 1) {
            const auto i_stop_2 = kg::min(i_steady_start, i_stop);
            auto from_i = [&](i64 i, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto doubt = simd::doubt(active);
                auto less_result = simd::less<i64>(0, simd::Ramp<width>{i, 1}, doubt);
                auto less_result_2 = simd::less<i64>(simd::Ramp<width>{kg::add(i, i64(1)), 1}, N, doubt);
                auto taken = simd::both(less_result, less_result_2);
                if (KG_UNLIKELY(simd::is_raised(doubt))) return simd::again;
                auto active_2 = simd::both(active, taken);
                auto value = simd::subtract<f32>(
                    simd::load<simd::step(x_layout, 1, 1)>(active_2, x, simd::Ramp<width>{kg::add(i, i64(1)), 1}),
                    simd::load<simd::step(x_layout, 1, 1)>(active_2, x, simd::Ramp<width>{kg::subtract(i, i64(1)), 1})
                );
                simd::store<1>(active, simd::choose<f32>(taken, value, 0.0f), out, simd::Ramp<width>{i, 1});
                return simd::done;
            };
            simd::fails_in_lanes<i_lanes, 32, -1, simd::has_whole | simd::may_overlap | simd::ends_narrow | simd::may_repeat>(i_start, i_stop_2, from_i);
        } else {
            const auto i_stop_3 = kg::min(i_steady_start, i_stop);
            KG_INDEPENDENT
            for (i64 i = i_start; i < i_stop_3; ++i) {
                out(i) = (0 < i && i + 1 < N) ? (x(i + 1) - x(i - 1)) : 0.0f;
            }
        }
        const i64 i_steady_stop = N - 1;
        const i64 i_lanes_2 = kg::lane_count(simd::step(x_layout, 1, 1) == 1, 2, 32, N_fixed);
        if (i_lanes_2 > 1) {
            const auto i_start_2 = kg::max(i_steady_start, i_start);
            const auto i_stop_4 = kg::min(i_steady_stop, i_stop);
            auto from_i_2 = [&](i64 i, auto active_3) KG_LAMBDA {
                const i64 width_2 = simd::width_of<decltype(active_3)>;
                simd::store<1>(
                    active_3,
                    simd::subtract<f32>(
                        simd::load<simd::step(x_layout, 1, 1)>(active_3, x, simd::Ramp<width_2>{kg::add(i, i64(1)), 1}),
                        simd::load<simd::step(x_layout, 1, 1)>(active_3, x, simd::Ramp<width_2>{kg::subtract(i, i64(1)), 1})
                    ),
                    out, simd::Ramp<width_2>{i, 1}
                );
                return simd::done;
            };
            simd::fails_in_lanes<i_lanes_2, 32, -1, simd::has_whole | simd::may_overlap | simd::ends_narrow>(i_start_2, i_stop_4, from_i_2);
        } else {
            const auto i_stop_5 = kg::min(i_steady_stop, i_stop);
            KG_INDEPENDENT
            for (i64 i = kg::max(i_steady_start, i_start); i < i_stop_5; ++i) {
                out(i) = x(i + 1) - x(i - 1);
            }
        }
        const i64 i_lanes_3 = kg::lane_count(simd::step(x_layout, 1, 1) == 1, 2, 32, N_fixed);
        if (i_lanes_3 > 1) {
            const auto i_start_3 = kg::max(i_steady_stop, kg::max(i_steady_start, i_start));
            auto from_i_3 = [&](i64 i, auto active_4) KG_LAMBDA {
                const i64 width_3 = simd::width_of<decltype(active_4)>;
                auto doubt_3 = simd::doubt(active_4);
                auto less_result_3 = simd::less<i64>(0, simd::Ramp<width_3>{i, 1}, doubt_3);
                auto less_result_4 = simd::less<i64>(simd::Ramp<width_3>{kg::add(i, i64(1)), 1}, N, doubt_3);
                auto taken_2 = simd::both(less_result_3, less_result_4);
                if (KG_UNLIKELY(simd::is_raised(doubt_3))) return simd::again;
                auto active_5 = simd::both(active_4, taken_2);
                auto value_2 = simd::subtract<f32>(
                    simd::load<simd::step(x_layout, 1, 1)>(active_5, x, simd::Ramp<width_3>{kg::add(i, i64(1)), 1}),
                    simd::load<simd::step(x_layout, 1, 1)>(active_5, x, simd::Ramp<width_3>{kg::subtract(i, i64(1)), 1})
                );
                simd::store<1>(active_4, simd::choose<f32>(taken_2, value_2, 0.0f), out, simd::Ramp<width_3>{i, 1});
                return simd::done;
            };
            simd::fails_in_lanes<i_lanes_3, 32, -1, simd::has_whole | simd::may_overlap | simd::ends_narrow | simd::may_repeat>(i_start_3, i_stop, from_i_3);
        } else {
            KG_INDEPENDENT
            for (i64 i = kg::max(i_steady_stop, kg::max(i_steady_start, i_start)); i < i_stop; ++i) {
                out(i) = (0 < i && i + 1 < N) ? (x(i + 1) - x(i - 1)) : 0.0f;
            }
        }
    }
}

static void forwarding_loop_24(const forwarding_loop_24_arguments& args, kg::Task& task) {
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto x = args.x.view(x_layout, N, i64(8));
    auto out = args.out.view(kg::dense, N, i64(8));
    const i64 g_start = task.start(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true)});
    const i64 g_stop = task.stop(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true)});
    KG_INDEPENDENT
    for (i64 g = g_start; g < g_stop; ++g) {
        KG_INDEPENDENT
        for (i64 t = 0; t < 8; ++t) out(g, t) = x(g, 7 - t);
    }
}

static void packing_loop_32(const packing_loop_32_arguments& args, kg::Task& task) {
    const i64 n_pieces = args.n_pieces;
    const i64 n_length = args.n_length;
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const i64 d_pieces = args.d_pieces;
    const i64 d_length = args.d_length;
    const i64 D = kg::fixed_or(D_fixed, args.D);
    auto x = args.x.view(x_layout, N, D);
    auto centres = args.centres.view(centres_layout, i64(8), D);
    auto out = args.out.view(kg::dense, N);
    const i64 n_piece_start = task.start(0, kg::Axis{0, n_pieces, /*whole=*/false});
    const i64 n_piece_stop = task.stop(0, kg::Axis{0, n_pieces, /*whole=*/false});
    for (i64 n_piece = n_piece_start; n_piece < n_piece_stop; ++n_piece) {
        const i64 n_from = n_piece * n_length;
        const i64 n_to = kg::advance(n_from, n_length, N);
        auto totals_storage = task.call.scratch<f32>(false, kg::extent(n_from, n_to), kg::extent(0, 8));
        auto totals = kg::dense_view(totals_storage.data, kg::extent(n_from, n_to), kg::extent(0, 8));
        auto carried_storage = task.call.scratch<f64>(false, i64(kg::extent(0, d_pieces) > 128), kg::extent(n_from, n_to), kg::extent(0, 8));
        auto carried = kg::dense_view(carried_storage.data, i64(kg::extent(0, d_pieces) > 128), kg::extent(n_from, n_to), kg::extent(0, 8));
        for (i64 d_piece = 0; d_piece < d_pieces; ++d_piece) {
            const i64 d_from = d_piece * d_length;
            const i64 d_to = kg::advance(d_from, d_length, D);
            auto left_storage = task.call.scratch<f32>(false, kg::extent(n_from, n_to), kg::extent(d_from, d_to));
            auto left = kg::dense_view(left_storage.data, kg::extent(n_from, n_to), kg::extent(d_from, d_to));
            for (i64 n = n_from; n < n_to; ++n) {
                KG_INDEPENDENT
                for (i64 d = d_from; d < d_to; ++d) left(n - n_from, d - d_from) = x(n, d);
            }
            auto right_storage = task.call.scratch<f32>(false, kg::extent(0, 8), kg::extent(d_from, d_to));
            auto right = kg::dense_view(right_storage.data, kg::extent(0, 8), kg::extent(d_from, d_to));
            for (i64 k = 0; k < 8; ++k) {
                KG_INDEPENDENT
                for (i64 d_2 = d_from; d_2 < d_to; ++d_2) right(k, d_2 - d_from) = centres(k, d_2);
            }
            kg::add_products(
                totals, left, right, kg::extent(n_from, n_to), kg::extent(d_from, d_to), /*left_along_depth=*/true, /*right_along_depth=*/true,
                d_piece == 0 || kg::extent(0, d_pieces) > 128
            );
            kg::carry_over(totals, carried, d_piece == 0);
        }
        const i64 n_lanes = kg::lane_count(/*is_wanted=*/true, 8, 32, -1);
        if (n_lanes > 1) {
            auto from_n_2 = [&](i64 n_2, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto found = simd::variable<bool>(active, false);
                auto best = simd::variable<f32>(active, 0.0f);
                auto argmax = simd::variable<i64>(active, -1);
                for (i64 k_2 = 0; k_2 < 8; ++k_2) {
                    auto sum = simd::variable<f32>(active, 0.0f);
                    simd::update(simd::every(active), kg::Add(), sum, simd::load<0>(active, totals, simd::Ramp<width>{kg::subtract(n_2, n_from), 1}, k_2));
                    simd::challenge(simd::every(active), kg::ArgMax(), sum, k_2, found, best, argmax);
                }
                simd::store<1>(active, argmax, out, simd::Ramp<width>{n_2, 1});
                return simd::done;
            };
            simd::fails_in_lanes<n_lanes, 32, -1, simd::has_whole | simd::may_overlap>(n_from, n_to, from_n_2);
        } else {
            KG_INDEPENDENT
            for (i64 n_2 = n_from; n_2 < n_to; ++n_2) {
                bool found = false;
                f32 best = 0.0f;
                i64 argmax = -1;
                for (i64 k_2 = 0; k_2 < 8; ++k_2) {
                    f32 sum = 0.0f;
                    kg::update(kg::Add(), sum, totals(n_2 - n_from, k_2));
                    kg::challenge(kg::ArgMax(), kg::entrant(sum, k_2), found, best, argmax);
                }
                out(n_2) = argmax;
            }
        }
    }
}

static void packing_loop_32_2(const packing_loop_32_2_arguments& args, kg::Task& task) {
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const i64 D = kg::fixed_or(D_fixed, args.D);
    auto x = args.x.view(x_layout, N, D);
    auto centres = args.centres.view(centres_layout, i64(8), D);
    auto out = args.out.view(kg::dense, N);
    const i64 n_start = task.start(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true), kg::widest_tile});
    const i64 n_stop = task.stop(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true), kg::widest_tile});
    const i64 n_lanes = kg::lane_count(kg::vector_bits() > 128, 4, 32, N_fixed);
    if (n_lanes > 1 && (D <= 128 && kg::extent(0, N) > kg::floor_divide(n_lanes, i64(4)))) {
        auto from_n = [&](i64 n, auto active) KG_LAMBDA {
            const i64 width = simd::width_of<decltype(active)>;
            auto found = simd::variable<bool>(active, false);
            auto best = simd::variable<f32>(active, 0.0f);
            auto argmax = simd::variable<i64>(active, -1);
            auto x_row_storage = kg::Local<f32, kg::count(i64(128), width)>(task.frame);
            auto x_row = kg::dense_view(x_row_storage.data, i64(128), width);
            for (i64 column = 0; column < D; ++column) {
                simd::store_own(
                    active, simd::load<simd::step(x_layout, 2, 1, D_fixed)>(active, x, simd::Ramp<width>{n, 1}, column), x_row, column, simd::Ramp<width>{0, 1}
                );
            }
            for (i64 k = 0; k < 8; ++k) {
                auto sum = simd::variable<f32>(active, 0.0f);
                auto sum_totals = simd::Totals(sum);
                auto sum_carry = simd::Carries(sum_totals);
                for (i64 d = 0; d < D; ++d) {
                    sum_carry.make_room(sum, 1);
                    simd::update(
                        simd::every(active), kg::Add(), sum,
                        simd::product<f32, f32, /*Negated=*/false>(active, centres(k, d), simd::load<1>(simd::every(active), x_row, d, simd::Ramp<width>{0, 1}))
                    );
                }
                sum_carry.finish(sum);
                simd::challenge(simd::every(active), kg::ArgMax(), sum, k, found, best, argmax);
            }
            simd::store<1>(active, argmax, out, simd::Ramp<width>{n, 1});
            return simd::done;
        };
        simd::fails_in_lanes<n_lanes, 32, kg::stays_whole(N_fixed, /*is_outermost=*/true) ? N_fixed : i64(-1), simd::masked>(n_start, n_stop, from_n);
    } else {
        for (i64 n = n_start; n < n_stop; ++n) {
            bool found = false;
            f32 best = 0.0f;
            i64 argmax = -1;
            for (i64 k = 0; k < 8; ++k) {
                f32 sum = 0.0f;
                const i64 d_lanes = kg::lane_count(simd::step(centres_layout, 2, 1) == 1 && simd::step(x_layout, 2, 1) == 1, 4, 32, D_fixed);
                if (d_lanes > 1) {
                    auto sum_lanes = simd::Partial<kg::Add, f32, d_lanes>();
                    auto from_d = [&](i64 d, auto active_2) KG_LAMBDA {
                        const i64 width_2 = simd::width_of<decltype(active_2)>;
                        sum_lanes.take(
                            active_2,
                            simd::product<f32, f32, /*Negated=*/false>(
                                active_2, simd::load<simd::step(centres_layout, 2, 1)>(active_2, centres, k, simd::Ramp<width_2>{d, 1}),
                                simd::load<simd::step(x_layout, 2, 1)>(active_2, x, n, simd::Ramp<width_2>{d, 1})
                            )
                        );
                        return simd::done;
                    };
                    simd::fails_in_lanes<d_lanes, 32, D_fixed, simd::has_whole>(0, D, from_d);
                    kg::update(kg::Add(), sum, sum_lanes.total());
                } else if (kg::is_long(0, D, 1, /*in_f32=*/true)) {
                    i64 d_chunk_start = 0;
                    auto sum_carry_2 = kg::carry(sum);
                    while (true) {
                        const i64 d_chunk_stop = kg::chunk_stop(d_chunk_start, D, 1, /*in_f32=*/true);
                        #pragma omp simd reduction(+ : sum)
                        for (i64 d = kg::max(d_chunk_start, i64(0)); d < d_chunk_stop; ++d) {
                            kg::update(kg::Add(), sum, kg::product<f32, f32>(centres(k, d), x(n, d)));
                        }
                        if (d_chunk_stop == D) break;
                        sum_carry_2.take(sum);
                        d_chunk_start = d_chunk_stop;
                    }
                    sum_carry_2.finish(sum);
                } else {
                    #pragma omp simd reduction(+ : sum)
                    for (i64 d = 0; d < D; ++d) {
                        kg::update(kg::Add(), sum, kg::product<f32, f32>(centres(k, d), x(n, d)));
                    }
                }
                kg::challenge(kg::ArgMax(), kg::entrant(sum, k), found, best, argmax);
            }
            out(n) = argmax;
        }
    }
}

static void compaction_loop_36(const compaction_loop_36_arguments& args, kg::Task& task) {
    const i64 before_chunks = args.before_chunks;
    const i64 before_length = args.before_length;
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto x = args.x.view(x_layout, N);
    auto before_totals = args.before_totals.view(kg::dense, before_chunks + 1);
    const i64 i_chunk_start = task.start(0, kg::Axis{0, before_chunks, /*whole=*/false});
    const i64 i_chunk_stop = task.stop(0, kg::Axis{0, before_chunks, /*whole=*/false});
    for (i64 i_chunk = i_chunk_start; i_chunk < i_chunk_stop; ++i_chunk) {
        i64 before_sum = 0;
        const i64 i_lanes = kg::lane_count(simd::step(x_layout, 1, 1) == 1, 4, 32, -1);
        if (i_lanes > 1) {
            const auto i_start = i_chunk * before_length;
            const auto i_stop = kg::min(i_chunk * before_length + before_length, N);
            auto before_sum_lanes = simd::Partial<kg::Add, i64, i_lanes>();
            auto from_i = [&](i64 i, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                before_sum_lanes.take(
                    active, simd::cast<i64>(simd::less<f32>(0.0f, simd::load<simd::step(x_layout, 1, 1)>(active, x, simd::Ramp<width>{i, 1})))
                );
                return simd::done;
            };
            simd::fails_in_lanes<i_lanes, 32, -1, simd::has_whole>(i_start, i_stop, from_i);
            kg::update(kg::Add(), before_sum, before_sum_lanes.total());
        } else {
            const auto i_stop_2 = kg::min(i_chunk * before_length + before_length, N);
            for (i64 i = i_chunk * before_length; i < i_stop_2; ++i) {
                kg::update(kg::Add(), before_sum, i64(0.0f < x(i)));
            }
        }
        before_totals(i_chunk + 1) = before_sum;
    }
}

static void compaction_step_37(const compaction_step_37_arguments& args, kg::Task& task) {
    const i64 before_chunks = args.before_chunks;
    i64 scalar = {};
    auto before_totals = args.before_totals.view(kg::dense, before_chunks + 1);
    scalar = before_totals(before_chunks);
    *args.scalar.data = scalar;
}

static void compaction_loop_38(const compaction_loop_38_arguments& args, kg::Task& task) {
    const i64 before_chunks = args.before_chunks;
    const i64 before_length = args.before_length;
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const i64 K = args.K;
    auto before_totals = args.before_totals.view(kg::dense, before_chunks + 1);
    auto x = args.x.view(x_layout, N);
    auto kept = args.kept.view(kg::dense, K);
    auto half = args.half.view(half_layout, N);
    const i64 i_chunk_start = task.start(0, kg::Axis{0, before_chunks, /*whole=*/false});
    const i64 i_chunk_stop = task.stop(0, kg::Axis{0, before_chunks, /*whole=*/false});
    for (i64 i_chunk = i_chunk_start; i_chunk < i_chunk_stop; ++i_chunk) {
        i64 before_running = before_totals(i_chunk);
        const auto i_base_stop = kg::min(i_chunk * before_length + before_length, N);
        for (i64 i_base = i_chunk * before_length; i_base < i_base_stop; i_base = kg::advance(i_base, 64, i_base_stop)) {
            auto i_flags_storage = kg::Local<bool, kg::count(i64(64))>(task.frame);
            auto i_flags = kg::dense_view(i_flags_storage.data, i64(64));
            kg::fill(i_flags, false);
            const i64 i_lanes = kg::lane_count(simd::step(x_layout, 1, 1) == 1, 2, 32, -1);
            if (i_lanes > 1) {
                const auto i_stop = kg::advance(i_base, i64(64), kg::min(i_chunk * before_length + before_length, N));
                auto from_i = [&](i64 i, auto active) KG_LAMBDA {
                    const i64 width = simd::width_of<decltype(active)>;
                    simd::store<1>(
                        active, simd::less<f32>(0.0f, simd::load<simd::step(x_layout, 1, 1)>(active, x, simd::Ramp<width>{i, 1})), i_flags,
                        simd::Ramp<width>{kg::subtract(i, i_base), 1}
                    );
                    return simd::done;
                };
                simd::fails_in_lanes<i_lanes, 32, -1, simd::has_whole | simd::may_overlap | simd::ends_narrow>(i_base, i_stop, from_i);
            } else {
                const auto i_stop_2 = kg::advance(i_base, i64(64), kg::min(i_chunk * before_length + before_length, N));
                KG_INDEPENDENT
                for (i64 i = i_base; i < i_stop_2; ++i) i_flags(i - i_base) = 0.0f < x(i);
            }
            u64 i_bits = kg::as_bits(i_flags);
            if (kg::can_compact(kept, half, i64(1))) {
                before_running = before_running + kg::compress(kept, half, i_base, before_running, i_bits);
            } else {
                while (i_bits != u64(0)) {
                    const i64 i = i_base + kg::lowest_bit(i_bits);
                    i_bits = i_bits & (i_bits - u64(1));
                    const i64 before_here = before_running;
                    before_running = before_running + 1;
                    kept(before_here) = half(i);
                }
            }
        }
    }
}

static void compaction_loop_41(const compaction_loop_41_arguments& args, kg::Task& task) {
    const i64 before_chunks = args.before_chunks;
    const i64 before_length = args.before_length;
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto before_totals = args.before_totals.view(kg::dense, before_chunks + 1);
    auto x = args.x.view(x_layout, N);
    auto spread = args.spread.view(kg::dense, N);
    const i64 i_chunk_start = task.start(0, kg::Axis{0, before_chunks, /*whole=*/false});
    const i64 i_chunk_stop = task.stop(0, kg::Axis{0, before_chunks, /*whole=*/false});
    for (i64 i_chunk = i_chunk_start; i_chunk < i_chunk_stop; ++i_chunk) {
        i64 before_running = before_totals(i_chunk);
        const auto i_base_stop = kg::min(i_chunk * before_length + before_length, N);
        for (i64 i_base = i_chunk * before_length; i_base < i_base_stop; i_base = kg::advance(i_base, 64, i_base_stop)) {
            auto i_flags_storage = kg::Local<bool, kg::count(i64(64))>(task.frame);
            auto i_flags = kg::dense_view(i_flags_storage.data, i64(64));
            kg::fill(i_flags, false);
            const i64 i_lanes = kg::lane_count(simd::step(x_layout, 1, 1) == 1, 2, 32, -1);
            if (i_lanes > 1) {
                const auto i_stop = kg::advance(i_base, i64(64), kg::min(i_chunk * before_length + before_length, N));
                auto from_i = [&](i64 i, auto active) KG_LAMBDA {
                    const i64 width = simd::width_of<decltype(active)>;
                    simd::store<1>(
                        active, simd::less<f32>(0.0f, simd::load<simd::step(x_layout, 1, 1)>(active, x, simd::Ramp<width>{i, 1})), i_flags,
                        simd::Ramp<width>{kg::subtract(i, i_base), 1}
                    );
                    return simd::done;
                };
                simd::fails_in_lanes<i_lanes, 32, -1, simd::has_whole | simd::may_overlap | simd::ends_narrow>(i_base, i_stop, from_i);
            } else {
                const auto i_stop_2 = kg::advance(i_base, i64(64), kg::min(i_chunk * before_length + before_length, N));
                KG_INDEPENDENT
                for (i64 i = i_base; i < i_stop_2; ++i) i_flags(i - i_base) = 0.0f < x(i);
            }
            u64 i_bits = kg::as_bits(i_flags);
            if (kg::can_compact(spread, x, i64(1))) {
                before_running = before_running + kg::expand(spread, x, i_base, before_running, i_bits);
            } else {
                while (i_bits != u64(0)) {
                    const i64 i = i_base + kg::lowest_bit(i_bits);
                    i_bits = i_bits & (i_bits - u64(1));
                    const i64 before_here = before_running;
                    before_running = before_running + 1;
                    spread(i) = x(before_here);
                }
            }
        }
    }
}

static void padding_loop_46(const padding_loop_46_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 D = kg::fixed_or(D_fixed, args.D);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto x = args.x.view(x_layout, N, D);
    auto idx = args.idx.view(idx_layout, K, i64(3));
    auto out = args.out.view(kg::dense, K, D);
    const i64 k_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 k_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 d_start = task.start(1, kg::Axis{0, D, kg::stays_whole(D_fixed, /*is_outermost=*/false)});
    const i64 d_stop = task.stop(1, kg::Axis{0, D, kg::stays_whole(D_fixed, /*is_outermost=*/false)});
    {
        const bool x_is_scattered = (
            kg::is_far(x, /*is_row=*/true)
            && kg::jumps(
                x, true, kg::address_of(x, kg::subtract(i64(kg::peek(idx, kg::add(k_start, i64(0)), 0)), i64(1)), i64(0)),
                kg::address_of(x, kg::subtract(i64(kg::peek(idx, kg::add(k_start, i64(7)), 0)), i64(1)), i64(0)),
                kg::address_of(x, kg::subtract(i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(0)), 0)), i64(1)), i64(0)),
                kg::address_of(x, kg::subtract(i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(7)), 0)), i64(1)), i64(0))
            )
        );
        const bool x_is_scattered_2 = (
            kg::is_far(x, /*is_row=*/true)
            && kg::jumps(
                x, true, kg::address_of(x, kg::add(i64(kg::peek(idx, kg::add(k_start, i64(0)), 1)), i64(1)), i64(0)),
                kg::address_of(x, kg::add(i64(kg::peek(idx, kg::add(k_start, i64(7)), 1)), i64(1)), i64(0)),
                kg::address_of(x, kg::add(i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(0)), 1)), i64(1)), i64(0)),
                kg::address_of(x, kg::add(i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(7)), 1)), i64(1)), i64(0))
            )
        );
        const bool x_is_scattered_3 = (
            kg::is_far(x, /*is_row=*/true)
            && kg::jumps(
                x, true, kg::address_of(x, kg::add(i64(kg::peek(idx, kg::add(k_start, i64(0)), 0)), i64(kg::peek(idx, kg::add(k_start, i64(0)), 1))), i64(0)),
                kg::address_of(x, kg::add(i64(kg::peek(idx, kg::add(k_start, i64(7)), 0)), i64(kg::peek(idx, kg::add(k_start, i64(7)), 1))), i64(0)),
                kg::address_of(
                    x,
                    kg::add(
                        i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(0)), 0)),
                        i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(0)), 1))
                    ),
                    i64(0)
                ),
                kg::address_of(
                    x,
                    kg::add(
                        i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(7)), 0)),
                        i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(7)), 1))
                    ),
                    i64(0)
                )
            )
        );
        for (i64 k = k_start; k < k_stop; ++k) {
            if (kg::disturbs_streams(x, /*is_row=*/true)) {
                if (x_is_scattered) {
                    const i64 k_ahead = kg::add(k, kg::lookahead(x, /*is_row=*/true, 1));
                    const i32 peeked = kg::peek(idx, k_ahead, 0);
                    kg::prefetch(x, /*is_row=*/true, /*wanted=*/true, kg::subtract(i64(peeked), i64(1)), 0);
                }
                if (x_is_scattered_2) {
                    const i64 k_ahead = kg::add(k, kg::lookahead(x, /*is_row=*/true, 1));
                    const i32 peeked = kg::peek(idx, k_ahead, 1);
                    kg::prefetch(x, /*is_row=*/true, /*wanted=*/true, kg::add(i64(peeked), i64(1)), 0);
                }
                if (x_is_scattered_3) {
                    const i64 k_ahead = kg::add(k, kg::lookahead(x, /*is_row=*/true, 1));
                    const i32 peeked = kg::peek(idx, k_ahead, 0);
                    const i32 peeked_2 = kg::peek(idx, k_ahead, 1);
                    kg::prefetch(x, /*is_row=*/true, /*wanted=*/true, kg::add(i64(peeked), i64(peeked_2)), 0);
                }
                kg::prefetch(idx, /*is_row=*/false, /*wanted=*/true, kg::add(k, i64(512)), 0);
            }
            if (d_start < d_stop) {
                const i64 d_first = d_start;
                const i64 d_last = d_stop;
                const i32 idx_value = idx(k, 0);
                const i64 index = i64(idx_value) - 1;
                const i32 idx_value_2 = idx(k, 1);
                const i64 index_2 = i64(idx_value_2) + 1;
                const i64 index_3 = i64(idx_value) + i64(idx_value_2);
                if (0 <= index && index < N && 0 <= index_2 && index_2 < N && index_3 < N) {
                    const i64 d_lanes = kg::lane_count(simd::step(x_layout, 2, 1) == 1, 2, 32, D_fixed);
                    if (d_lanes > 1) {
                        auto from_d = [&](i64 d, auto active) KG_LAMBDA {
                            const i64 width = simd::width_of<decltype(active)>;
                            auto value = simd::add<f32>(
                                simd::load<simd::step(x_layout, 2, 1)>(active, x, index, simd::Ramp<width>{d, 1}),
                                simd::load<simd::step(x_layout, 2, 1)>(active, x, index_2, simd::Ramp<width>{d, 1})
                            );
                            simd::store<1>(
                                active, simd::add<f32>(value, simd::load<simd::step(x_layout, 2, 1)>(active, x, index_3, simd::Ramp<width>{d, 1})), out, k,
                                simd::Ramp<width>{d, 1}
                            );
                            return simd::done;
                        };
                        simd::fails_in_lanes<
                            d_lanes, 32, kg::stays_whole(D_fixed, /*is_outermost=*/false) ? D_fixed : i64(-1),
                            simd::has_whole | simd::may_overlap | simd::ends_narrow
                        >(d_first, d_last, from_d);
                    } else {
                        KG_INDEPENDENT
                        for (i64 d = d_first; d < d_last; ++d) {
                            const f32 value = x(index, d) + x(index_2, d);
                            out(k, d) = value + x(index_3, d);
                        }
                    }
                } else {
                    const i64 d_lanes_2 = kg::lane_count(simd::step(x_layout, 2, 1) == 1, 2, 32, D_fixed);
                    if (d_lanes_2 > 1) {
                        auto from_d_2 = [&](i64 d, auto active_2) KG_LAMBDA {
                            const i64 width_2 = simd::width_of<decltype(active_2)>;
                            auto chosen = simd::variable<f32>(active_2, false);
                            if (0 <= index && index < N) {
                                chosen = simd::variable<f32>(active_2, simd::load<simd::step(x_layout, 2, 1)>(active_2, x, index, simd::Ramp<width_2>{d, 1}));
                            } else {
                                chosen = simd::variable<f32>(active_2, 1.0f);
                            }
                            auto chosen_2 = simd::variable<f32>(active_2, false);
                            if (0 <= index_2 && index_2 < N) {
                                chosen_2 = simd::variable<f32>(
                                    active_2, simd::load<simd::step(x_layout, 2, 1)>(active_2, x, index_2, simd::Ramp<width_2>{d, 1})
                                );
                            } else {
                                chosen_2 = simd::variable<f32>(active_2, 2.0f);
                            }
                            auto value = simd::add<f32>(chosen, chosen_2);
                            auto chosen_3 = simd::variable<f32>(active_2, false);
                            if (0 <= index_3 && index_3 < N) {
                                chosen_3 = simd::variable<f32>(
                                    active_2, simd::load<simd::step(x_layout, 2, 1)>(active_2, x, index_3, simd::Ramp<width_2>{d, 1})
                                );
                            } else {
                                chosen_3 = simd::variable<f32>(active_2, 3.0f);
                            }
                            simd::store<1>(active_2, simd::add<f32>(value, chosen_3), out, k, simd::Ramp<width_2>{d, 1});
                            return simd::done;
                        };
                        simd::fails_in_lanes<
                            d_lanes_2, 32, kg::stays_whole(D_fixed, /*is_outermost=*/false) ? D_fixed : i64(-1),
                            simd::has_whole | simd::may_overlap | simd::ends_narrow
                        >(d_first, d_last, from_d_2);
                    } else {
                        KG_INDEPENDENT
                        for (i64 d = d_first; d < d_last; ++d) {
                            const f32 value = ((0 <= index && index < N) ? x(index, d) : 1.0f) + ((0 <= index_2 && index_2 < N) ? x(index_2, d) : 2.0f);
                            out(k, d) = value + ((0 <= index_3 && index_3 < N) ? x(index_3, d) : 3.0f);
                        }
                    }
                }
            }
        }
    }
}

static void short_ring_loop_53(const short_ring_loop_53_arguments& args, kg::Task& task) {
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const i64 shift = args.shift;
    auto x = args.x.view(x_layout, N, i64(8));
    auto out = args.out.view(kg::dense, N, i64(8));
    const i64 i_start = task.start(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true)});
    const i64 i_stop = task.stop(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true)});
    const i64 t_start = task.start(1, kg::Axis{0, 8, kg::stays_whole(8, /*is_outermost=*/false)});
    const i64 t_stop = task.stop(1, kg::Axis{0, 8, kg::stays_whole(8, /*is_outermost=*/false)});
    for (i64 i = i_start; i < i_stop; ++i) {
        {
            const i64 t_ring0_place = kg::modulo(shift, i64(8));
            KG_INDEPENDENT
            for (i64 t = t_start; t < t_stop; ++t) {
                out(i, t) = (t_ring0_place + t < 8) ? x(i, t_ring0_place + t) : x(i, t_ring0_place + t - 8);
            }
        }
    }
}

static void lanes_check_idx(const lanes_check_idx_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto idx = args.idx.view(idx_layout, K, i64(3));
    const i64 p0_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p0_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p1_start = task.start(1, kg::Axis{0, 3, kg::stays_whole(3, /*is_outermost=*/false)});
    const i64 p1_stop = task.stop(1, kg::Axis{0, 3, kg::stays_whole(3, /*is_outermost=*/false)});
    {
        u32 suspects = u32(0);
        const i64 p0_lanes = kg::lane_count(/*is_wanted=*/true, 4, 32, K_fixed);
        if (p0_lanes > 1 && kg::extent(0, K) > kg::floor_divide(p0_lanes, i64(2))) {
            auto suspects_lanes = simd::Partial<kg::Or, u32, p0_lanes>();
            auto from_p0 = [&](i64 p0, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                for (i64 p1 = 0; p1 < 3; ++p1) {
                    auto value = simd::cast<i64>(simd::load<simd::step(idx_layout, 2, 1, 3)>(active, idx, simd::Ramp<width>{p0, 1}, p1));
                    suspects_lanes.take(active, simd::cast<u32>(simd::outside<i64>(value, N)));
                }
                return simd::done;
            };
            simd::fails_in_lanes<
                p0_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::has_whole
            >(p0_start, p0_stop, from_p0);
            kg::update(kg::Or(), suspects, suspects_lanes.total());
        } else {
            for (i64 p0 = p0_start; p0 < p0_stop; ++p0) {
                for (i64 p1 = 0; p1 < 3; ++p1) {
                    const i64 value = i64(idx(p0, p1));
                    kg::update(kg::Or(), suspects, u32(kg::outside(value, N)));
                }
            }
        }
        if (!(suspects == u32(0))) {
            for (i64 p0 = p0_start; p0 < p0_stop; ++p0) {
                for (i64 p1 = 0; p1 < 3; ++p1) {
                    const i64 value_2 = i64(idx(p0, p1));
                    if (KG_UNLIKELY(kg::outside(value_2, N))) {  // line 57: range
                        task.fail(0, value_2, 0, N, p0, p1);
                        return;
                    }
                }
            }
        }
    }
}

static void lanes_loop_58(const lanes_loop_58_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 D = kg::fixed_or(D_fixed, args.D);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto x = args.x.view(x_layout, N, D);
    auto idx = args.idx.view(idx_layout, K, i64(3));
    auto out = args.out.view(kg::dense, K, D);
    const i64 k_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 k_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 d_start = task.start(1, kg::Axis{0, D, kg::stays_whole(D_fixed, /*is_outermost=*/false)});
    const i64 d_stop = task.stop(1, kg::Axis{0, D, kg::stays_whole(D_fixed, /*is_outermost=*/false)});
    for (i64 k = k_start; k < k_stop; ++k) {
        const i64 d_lanes = kg::lane_count(/*is_wanted=*/true, 2, 32, D_fixed);
        if (d_lanes > 1) {
            auto from_d = [&](i64 d, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto sum = simd::variable<f32>(active, 0.0f);
                for (i64 j = 0; j < 3; ++j) {
                    if (kg::disturbs_streams(x, /*is_row=*/true)) {
                        if (kg::is_far(x, /*is_row=*/true)) {
                            const i64 j_ahead = kg::add(j, kg::lookahead(x, /*is_row=*/true, 1));
                            const i32 peeked = kg::peek(idx, k, j_ahead);
                            kg::prefetch(x, /*is_row=*/true, /*wanted=*/true, i64(peeked), 0);
                        }
                    }
                    const i32 idx_value = idx(k, j);
                    if (KG_UNLIKELY(simd::any(active, !idx_range_is_settled && kg::outside(idx_value, N)))) {  // line 57: range
                        return simd::failed;
                    }
                    simd::update(
                        simd::every(active), kg::Add(), sum,
                        simd::load<simd::step(x_layout, 2, 1)>(active, x, simd::cast<i64>(idx_value), simd::Ramp<width>{d, 1})
                    );
                }
                simd::store<1>(active, sum, out, k, simd::Ramp<width>{d, 1});
                return simd::done;
            };
            if (
                KG_UNLIKELY(
                    simd::fails_in_lanes<
                        d_lanes, 32, kg::stays_whole(D_fixed, /*is_outermost=*/false) ? D_fixed : i64(-1),
                        simd::has_whole | simd::may_overlap | simd::ends_narrow
                    >(d_start, d_stop, from_d)
                )
            ) {  // the careful instance finds where
                task.fail(kg::somewhere, kg::None(), kg::None(), kg::None());
                return;
            }
        } else {
            for (i64 d = d_start; d < d_stop; ++d) {
                f32 sum = 0.0f;
                #pragma GCC unroll kg::turns
                for (i64 j = 0; j < 3; ++j) {
                    if (kg::disturbs_streams(x, /*is_row=*/true)) {
                        if (kg::is_far(x, /*is_row=*/true)) {
                            const i64 j_ahead = kg::add(j, kg::lookahead(x, /*is_row=*/true, 1));
                            const i32 peeked = kg::peek(idx, k, j_ahead);
                            kg::prefetch(x, /*is_row=*/true, /*wanted=*/true, i64(peeked), 0);
                        }
                    }
                    const i32 idx_value = idx(k, j);
                    if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value, N))) {  // line 57: range
                        task.fail(1, idx_value, 0, N);
                        return;
                    }
                    kg::update(kg::Add(), sum, x(i64(idx_value), d));
                }
                out(k, d) = sum;
            }
        }
    }
}

static void halves_check_idx(const halves_check_idx_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto idx = args.idx.view(idx_layout, K);
    const i64 p_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        u32 suspects = u32(0);
        const i64 p_lanes = kg::lane_count(simd::step(idx_layout, 1, 1) == 1, 4, 32, K_fixed);
        if (p_lanes > 1) {
            auto suspects_lanes = simd::Partial<kg::Or, u32, p_lanes>();
            auto from_p = [&](i64 p, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto value = simd::cast<i64>(simd::load<simd::step(idx_layout, 1, 1)>(active, idx, simd::Ramp<width>{p, 1}));
                suspects_lanes.take(active, simd::cast<u32>(simd::outside<i64>(value, N)));
                return simd::done;
            };
            simd::fails_in_lanes<p_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::has_whole>(p_start, p_stop, from_p);
            kg::update(kg::Or(), suspects, suspects_lanes.total());
        } else {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value = i64(idx(p));
                kg::update(kg::Or(), suspects, u32(kg::outside(value, N)));
            }
        }
        if (!(suspects == u32(0))) {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value_2 = i64(idx(p));
                if (KG_UNLIKELY(kg::outside(value_2, N))) {  // line 61: range
                    task.fail(0, value_2, 0, N, p);
                    return;
                }
            }
        }
    }
}

static void halves_loop_62(const halves_loop_62_arguments& args, kg::Task& task) {
    const i64 D = kg::fixed_or(D_fixed, args.D);
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto x = args.x.view(x_layout, N, D);
    auto idx = args.idx.view(idx_layout, K);
    auto out = args.out.view(kg::dense, D);
    const i64 d_start = task.start(0, kg::Axis{0, D, kg::stays_whole(D_fixed, /*is_outermost=*/true), kg::widest_tile});
    const i64 d_stop = task.stop(0, kg::Axis{0, D, kg::stays_whole(D_fixed, /*is_outermost=*/true), kg::widest_tile});
    const i64 d_lanes = kg::lane_count(/*is_wanted=*/true, 8, 32, D_fixed);
    if (d_lanes > 1 && kg::extent(0, D) > kg::floor_divide(d_lanes, i64(4))) {
        auto from_d = [&](i64 d, auto active) KG_LAMBDA {
            const i64 width = simd::width_of<decltype(active)>;
            auto sum = simd::variable<f32>(active, 0.0f);
            auto sum_totals = simd::Totals(sum);
            auto sum_carry = simd::Carries(sum_totals);
            for (i64 k = 0; k < K; ++k) {
                sum_carry.make_room(sum, 1);
                if (kg::disturbs_streams(x, /*is_row=*/true)) {
                    if (kg::is_far(x, /*is_row=*/true)) {
                        const i64 k_ahead = kg::add(k, kg::lookahead(x, /*is_row=*/true, 1));
                        const i32 peeked = kg::peek(idx, k_ahead);
                        kg::prefetch(x, /*is_row=*/true, /*wanted=*/true, i64(peeked), 0);
                    }
                    kg::prefetch(idx, /*is_row=*/false, /*wanted=*/true, kg::add(k, i64(512)));
                }
                const i32 idx_value = idx(k);
                if (KG_UNLIKELY(simd::any(active, !idx_range_is_settled && kg::outside(idx_value, N)))) {  // line 61: range
                    return simd::failed;
                }
                simd::update(
                    simd::every(active), kg::Add(), sum,
                    simd::cast<f32>(simd::load<simd::step(x_layout, 2, 1)>(active, x, simd::cast<i64>(idx_value), simd::Ramp<width>{d, 1}))
                );
            }
            sum_carry.finish(sum);
            simd::store<1>(active, sum, out, simd::Ramp<width>{d, 1});
            return simd::done;
        };
        if (
            KG_UNLIKELY(
                simd::fails_in_lanes<
                    d_lanes, 32, kg::stays_whole(D_fixed, /*is_outermost=*/true) ? D_fixed : i64(-1), simd::has_whole | simd::may_overlap
                >(d_start, d_stop, from_d)
            )
        ) {  // the careful instance finds where
            task.fail(kg::somewhere, kg::None(), kg::None(), kg::None());
            return;
        }
    } else {
        for (i64 d = d_start; d < d_stop; ++d) {
            f32 sum = 0.0f;
            if (kg::is_long(0, K, 1, /*in_f32=*/true)) {
                i64 k_chunk_start = 0;
                auto sum_carry_2 = kg::carry(sum);
                while (true) {
                    const i64 k_chunk_stop = kg::chunk_stop(k_chunk_start, K, 1, /*in_f32=*/true);
                    auto sum_partial = kg::staggered<4>(kg::identity<f32>(kg::Add()));
                    #pragma GCC unroll kg::turns
                    for (i64 k = kg::max(k_chunk_start, i64(0)); k < k_chunk_stop; ++k) {
                        if (kg::disturbs_streams(x, /*is_row=*/true)) {
                            if (kg::is_far(x, /*is_row=*/true)) {
                                const i64 k_ahead = kg::add(k, kg::lookahead(x, /*is_row=*/true, 1));
                                const i32 peeked = kg::peek(idx, k_ahead);
                                kg::prefetch(x, /*is_row=*/true, /*wanted=*/true, i64(peeked), 0);
                            }
                            kg::prefetch(idx, /*is_row=*/false, /*wanted=*/true, kg::add(k, i64(512)));
                        }
                        const i32 idx_value = idx(k);
                        if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value, N))) {  // line 61: range
                            task.fail(1, idx_value, 0, N);
                            return;
                        }
                        kg::update(kg::Add(), sum_partial, kg::cast_one<f32>(x(i64(idx_value), d)));
                    }
                    kg::update(kg::Add(), sum, sum_partial.total());
                    if (k_chunk_stop == K) break;
                    sum_carry_2.take(sum);
                    k_chunk_start = k_chunk_stop;
                }
                sum_carry_2.finish(sum);
            } else {
                auto sum_partial_2 = kg::staggered<4>(kg::identity<f32>(kg::Add()));
                #pragma GCC unroll kg::turns
                for (i64 k = 0; k < K; ++k) {
                    if (kg::disturbs_streams(x, /*is_row=*/true)) {
                        if (kg::is_far(x, /*is_row=*/true)) {
                            const i64 k_ahead = kg::add(k, kg::lookahead(x, /*is_row=*/true, 1));
                            const i32 peeked = kg::peek(idx, k_ahead);
                            kg::prefetch(x, /*is_row=*/true, /*wanted=*/true, i64(peeked), 0);
                        }
                        kg::prefetch(idx, /*is_row=*/false, /*wanted=*/true, kg::add(k, i64(512)));
                    }
                    const i32 idx_value = idx(k);
                    if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value, N))) {  // line 61: range
                        task.fail(1, idx_value, 0, N);
                        return;
                    }
                    kg::update(kg::Add(), sum_partial_2, kg::cast_one<f32>(x(i64(idx_value), d)));
                }
                kg::update(kg::Add(), sum, sum_partial_2.total());
            }
            out(d) = sum;
        }
    }
}

static void chasing_check_parent(const chasing_check_parent_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    auto parent = args.parent.view(parent_layout, K);
    const i64 p_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        u32 suspects = u32(0);
        const i64 p_lanes = kg::lane_count(simd::step(parent_layout, 1, 1) == 1, 4, 32, K_fixed);
        if (p_lanes > 1) {
            auto suspects_lanes = simd::Partial<kg::Or, u32, p_lanes>();
            auto from_p = [&](i64 p, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto value = simd::cast<i64>(simd::load<simd::step(parent_layout, 1, 1)>(active, parent, simd::Ramp<width>{p, 1}));
                suspects_lanes.take(active, simd::cast<u32>(simd::outside<i64>(value, K)));
                return simd::done;
            };
            simd::fails_in_lanes<p_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::has_whole>(p_start, p_stop, from_p);
            kg::update(kg::Or(), suspects, suspects_lanes.total());
        } else {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value = i64(parent(p));
                kg::update(kg::Or(), suspects, u32(kg::outside(value, K)));
            }
        }
        if (!(suspects == u32(0))) {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value_2 = i64(parent(p));
                if (KG_UNLIKELY(kg::outside(value_2, K))) {  // line 65: range
                    task.fail(0, value_2, 0, K, p);
                    return;
                }
            }
        }
    }
}

static void chasing_loop_66(const chasing_loop_66_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    auto parent = args.parent.view(parent_layout, K);
    auto out = args.out.view(kg::dense, K);
    const i64 k_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true), kg::widest_tile});
    const i64 k_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true), kg::widest_tile});
    const i64 k_tile = kg::tile(K_fixed);
    for (i64 k_first = k_start; k_first < k_stop; k_first = kg::advance(k_first, k_tile, k_stop)) {
        const i64 k_last = kg::advance(k_first, k_tile, k_stop);
        auto hops_lanes_storage = kg::Local<i64, kg::count(k_tile)>(task.frame);
        auto hops_lanes = kg::dense_view(hops_lanes_storage.data, k_tile);
        auto node_lanes_storage = kg::Local<i64, kg::count(k_tile)>(task.frame);
        auto node_lanes = kg::dense_view(node_lanes_storage.data, k_tile);
        auto parent_at_lanes_storage = kg::Local<u64, kg::count(k_tile)>(task.frame);
        auto parent_at_lanes = kg::dense_view(parent_at_lanes_storage.data, k_tile);
        auto parent_value_lanes_storage = kg::Local<i32, kg::count(k_tile)>(task.frame);
        auto parent_value_lanes = kg::dense_view(parent_value_lanes_storage.data, k_tile);
        const i64 k_lanes = kg::lane_count(/*is_wanted=*/true, 2, 64, K_fixed);
        if (k_lanes > 1) {
            auto from_k = [&](i64 k, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                simd::store<1>(active, simd::Ramp<width>{k, 1}, node_lanes, simd::Ramp<width>{kg::subtract(k, k_first), 1});
                simd::store<1>(active, 0, hops_lanes, simd::Ramp<width>{kg::subtract(k, k_first), 1});
                return simd::done;
            };
            simd::fails_in_lanes<k_lanes, 64, -1, simd::has_whole | simd::may_overlap | simd::ends_narrow>(k_first, k_last, from_k);
        } else {
            KG_INDEPENDENT
            for (i64 k = k_first; k < k_last; ++k) {
                node_lanes(k - k_first) = k;
                hops_lanes(k - k_first) = i64(0);
            }
        }
        while (true) {
            asm volatile("" ::);
            i64 busy = 0;
            for (i64 k = k_first; k < k_last; ++k) {
                const bool is_busy = hops_lanes(k - k_first) < 5;
                parent_at_lanes(k - k_first) = kg::address_if(is_busy, parent, node_lanes(k - k_first));
                kg::update(kg::Or(), busy, i64(is_busy));
            }
            if (busy == 0) break;
            KG_INDEPENDENT
            for (i64 k = k_first; k < k_last; ++k) {
                parent_value_lanes(k - k_first) = kg::fetch(parent, parent_at_lanes(k - k_first));
            }
            KG_INDEPENDENT
            for (i64 k = k_first; k < k_last; ++k) {
                const bool is_busy = hops_lanes(k - k_first) < 5;
                const i64 next = i64(parent_value_lanes(k - k_first));
                const i64 node = kg::min(node_lanes(k - k_first), next);
                const i64 hops = kg::add(hops_lanes(k - k_first), i64(1));
                const i64 next_2 = kg::choose(is_busy, hops, hops_lanes(k - k_first));
                const i64 next_3 = kg::choose(is_busy, node, node_lanes(k - k_first));
                hops_lanes(k - k_first) = next_2;
                node_lanes(k - k_first) = next_3;
            }
        }
        KG_INDEPENDENT
        for (i64 k = k_first; k < k_last; ++k) out(k) = node_lanes(k - k_first);
    }
}

static void owners_check_idx(const owners_check_idx_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = args.N;
    auto idx = args.idx.view(idx_layout, K);
    const i64 p_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        u32 suspects = u32(0);
        const i64 p_lanes = kg::lane_count(simd::step(idx_layout, 1, 1) == 1, 4, 32, K_fixed);
        if (p_lanes > 1) {
            auto suspects_lanes = simd::Partial<kg::Or, u32, p_lanes>();
            auto from_p = [&](i64 p, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto value = simd::cast<i64>(simd::load<simd::step(idx_layout, 1, 1)>(active, idx, simd::Ramp<width>{p, 1}));
                suspects_lanes.take(active, simd::cast<u32>(simd::outside<i64>(value, N)));
                return simd::done;
            };
            simd::fails_in_lanes<p_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::has_whole>(p_start, p_stop, from_p);
            kg::update(kg::Or(), suspects, suspects_lanes.total());
        } else {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value = i64(idx(p));
                kg::update(kg::Or(), suspects, u32(kg::outside(value, N)));
            }
        }
        if (!(suspects == u32(0))) {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value_2 = i64(idx(p));
                if (KG_UNLIKELY(kg::outside(value_2, N))) {  // line 76: range
                    task.fail(0, value_2, 0, N, p);
                    return;
                }
            }
        }
    }
}

static void owners_loop_77(const owners_loop_77_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 D = kg::fixed_or(D_fixed, args.D);
    const i64 N = args.N;
    auto idx = args.idx.view(idx_layout, K);
    auto out = args.out.view(kg::dense, N, D);
    auto x = args.x.view(x_layout, K, D);
    const i64 k_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 k_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 d_start = task.start(1, kg::Axis{0, D, kg::stays_whole(D_fixed, /*is_outermost=*/false)});
    const i64 d_stop = task.stop(1, kg::Axis{0, D, kg::stays_whole(D_fixed, /*is_outermost=*/false)});
    const i64 owned_first = kg::owned_first(task, N);
    const i64 owned_last = kg::owned_last(task, N);
    const bool may_own = kg::may_be_row(D_fixed);
    if (may_own && (owned_first > (-9223372036854775807ll - 1) || owned_last < 9223372036854775807)) {
        auto iterations_storage = kg::Local<i64, kg::count(i64(1024))>(task.frame);
        auto iterations = kg::dense_view(iterations_storage.data, i64(1024));
        for (i64 base = k_start; base < k_stop; base = kg::advance(base, 1024, k_stop)) {
            i64 count = 0;
            const auto k_stop_2 = kg::advance(base, i64(1024), k_stop);
            for (i64 k = base; k < k_stop_2; ++k) {
                const i32 idx_value = idx(k);
                if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value, N))) {  // line 76: range
                    task.fail(1, idx_value, 0, N);
                    return;
                }
                const i64 row = i64(idx_value);
                iterations(kg::min(kg::max(count, i64(0)), i64(1024) - 1)) = k;
                count = count + (i64(owned_first <= row) & i64(row <= owned_last));
            }
            if (kg::disturbs_streams(idx, /*is_row=*/false) || kg::disturbs_streams(out, /*is_row=*/true) || kg::disturbs_streams(x, /*is_row=*/true)) {
                const auto turn_stop = kg::min(count, i64(1024));
                for (i64 turn = 0; turn < turn_stop; ++turn) {
                    if (kg::disturbs_streams(idx, /*is_row=*/false) || kg::disturbs_streams(out, /*is_row=*/true) || kg::disturbs_streams(x, /*is_row=*/true)) {
                        if (kg::is_far(idx, /*is_row=*/false)) {
                            const i64 turn_ahead = kg::add(turn, kg::lookahead(idx, /*is_row=*/false, 1));
                            const i64 peeked = kg::peek(iterations, turn_ahead);
                            kg::prefetch(idx, /*is_row=*/false, /*wanted=*/true, kg::min(kg::max(peeked, k_start), kg::subtract(k_stop, i64(1))));
                        }
                        if (kg::is_far(out, /*is_row=*/true)) {
                            const i64 turn_ahead = kg::add(turn, kg::lookahead(out, /*is_row=*/true, 2));
                            const i64 peeked = kg::peek(iterations, turn_ahead);
                            const i32 peeked_2 = kg::peek(idx, kg::min(kg::max(peeked, k_start), kg::subtract(k_stop, i64(1))));
                            kg::prefetch(out, /*is_row=*/true, /*wanted=*/true, i64(peeked_2), 0);
                        }
                        if (kg::is_far(x, /*is_row=*/true)) {
                            const i64 turn_ahead = kg::add(turn, kg::lookahead(x, /*is_row=*/true, 1));
                            const i64 peeked = kg::peek(iterations, turn_ahead);
                            kg::prefetch(x, /*is_row=*/true, /*wanted=*/true, kg::min(kg::max(peeked, k_start), kg::subtract(k_stop, i64(1))), 0);
                        }
                        kg::prefetch(iterations, /*is_row=*/false, /*wanted=*/true, kg::add(turn, i64(512)));
                    }
                    const i64 k = kg::min(kg::max(iterations(turn), k_start), k_stop - 1);
                    if (d_start < d_stop) {
                        const i64 d_first = d_start;
                        const i64 d_last = d_stop;
                        const i32 idx_value_2 = idx(k);
                        if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value_2, N))) {  // line 76: range
                            task.fail(1, idx_value_2, 0, N);
                            return;
                        }
                        const i64 idx_value_3 = i64(idx_value_2);
                        const i64 d_lanes = kg::lane_count(simd::step(x_layout, 2, 1) == 1, 2, 32, D_fixed);
                        if (d_lanes > 1) {
                            auto from_d = [&](i64 d, auto active) KG_LAMBDA {
                                const i64 width = simd::width_of<decltype(active)>;
                                simd::store<1>(
                                    active, simd::load<simd::step(x_layout, 2, 1)>(active, x, k, simd::Ramp<width>{d, 1}), out, idx_value_3,
                                    simd::Ramp<width>{d, 1}
                                );
                                return simd::done;
                            };
                            simd::fails_in_lanes<
                                d_lanes, 32, kg::stays_whole(D_fixed, /*is_outermost=*/false) ? D_fixed : i64(-1), simd::has_whole | simd::ends_narrow
                            >(d_first, d_last, from_d);
                        } else {
                            KG_INDEPENDENT
                            for (i64 d = d_first; d < d_last; ++d) out(idx_value_3, d) = x(k, d);
                        }
                    }
                }
            } else {
                const auto turn_stop_2 = kg::min(count, i64(1024));
                #pragma GCC unroll kg::turns
                for (i64 turn = 0; turn < turn_stop_2; ++turn) {
                    const i64 k = kg::min(kg::max(iterations(turn), k_start), k_stop - 1);
                    if (d_start < d_stop) {
                        const i64 d_first = d_start;
                        const i64 d_last = d_stop;
                        const i32 idx_value_4 = idx(k);
                        if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value_4, N))) {  // line 76: range
                            task.fail(1, idx_value_4, 0, N);
                            return;
                        }
                        const i64 idx_value_3 = i64(idx_value_4);
                        const i64 d_lanes_2 = kg::lane_count(simd::step(x_layout, 2, 1) == 1, 2, 32, D_fixed);
                        if (d_lanes_2 > 1) {
                            auto from_d_2 = [&](i64 d, auto active_2) KG_LAMBDA {
                                const i64 width_2 = simd::width_of<decltype(active_2)>;
                                simd::store<1>(
                                    active_2, simd::load<simd::step(x_layout, 2, 1)>(active_2, x, k, simd::Ramp<width_2>{d, 1}), out, idx_value_3,
                                    simd::Ramp<width_2>{d, 1}
                                );
                                return simd::done;
                            };
                            simd::fails_in_lanes<
                                d_lanes_2, 32, kg::stays_whole(D_fixed, /*is_outermost=*/false) ? D_fixed : i64(-1), simd::has_whole | simd::ends_narrow
                            >(d_first, d_last, from_d_2);
                        } else {
                            KG_INDEPENDENT
                            for (i64 d = d_first; d < d_last; ++d) out(idx_value_3, d) = x(k, d);
                        }
                    }
                }
            }
        }
    } else {
        {
            const bool out_is_scattered = (
                kg::is_far(out, /*is_row=*/true)
                && kg::jumps(
                    out, true, kg::address_of(out, i64(kg::peek(idx, kg::add(k_start, i64(0)))), i64(0)),
                    kg::address_of(out, i64(kg::peek(idx, kg::add(k_start, i64(7)))), i64(0)),
                    kg::address_of(out, i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(0)))), i64(0)),
                    kg::address_of(out, i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(7)))), i64(0))
                )
            );
            #pragma GCC unroll kg::turns
            for (i64 k = k_start; k < k_stop; ++k) {
                if (kg::disturbs_streams(out, /*is_row=*/true)) {
                    if (out_is_scattered) {
                        const i64 k_ahead = kg::add(k, kg::lookahead(out, /*is_row=*/true, 1));
                        const i32 peeked_3 = kg::peek(idx, k_ahead);
                        kg::prefetch(out, /*is_row=*/true, /*wanted=*/true, i64(peeked_3), 0);
                    }
                    kg::prefetch(idx, /*is_row=*/false, /*wanted=*/true, kg::add(k, i64(512)));
                    kg::prefetch(x, /*is_row=*/false, /*wanted=*/true, kg::add(k, i64(512)), 0);
                }
                if (d_start < d_stop) {
                    const i64 d_first = d_start;
                    const i64 d_last = d_stop;
                    const i32 idx_value_5 = idx(k);
                    if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value_5, N))) {  // line 76: range
                        task.fail(1, idx_value_5, 0, N);
                        return;
                    }
                    const i64 idx_value_6 = i64(idx_value_5);
                    const i64 d_lanes_3 = kg::lane_count(simd::step(x_layout, 2, 1) == 1, 2, 32, D_fixed);
                    if (d_lanes_3 > 1) {
                        auto from_d_3 = [&](i64 d, auto active_3) KG_LAMBDA {
                            const i64 width_3 = simd::width_of<decltype(active_3)>;
                            simd::store<1>(
                                active_3, simd::load<simd::step(x_layout, 2, 1)>(active_3, x, k, simd::Ramp<width_3>{d, 1}), out, idx_value_6,
                                simd::Ramp<width_3>{d, 1}
                            );
                            return simd::done;
                        };
                        simd::fails_in_lanes<
                            d_lanes_3, 32, kg::stays_whole(D_fixed, /*is_outermost=*/false) ? D_fixed : i64(-1), simd::has_whole | simd::ends_narrow
                        >(d_first, d_last, from_d_3);
                    } else {
                        KG_INDEPENDENT
                        for (i64 d = d_first; d < d_last; ++d) out(idx_value_6, d) = x(k, d);
                    }
                }
            }
        }
    }
}

static void copies_check_idx(const copies_check_idx_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = args.N;
    auto idx = args.idx.view(idx_layout, K);
    const i64 p_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        u32 suspects = u32(0);
        const i64 p_lanes = kg::lane_count(simd::step(idx_layout, 1, 1) == 1, 4, 32, K_fixed);
        if (p_lanes > 1) {
            auto suspects_lanes = simd::Partial<kg::Or, u32, p_lanes>();
            auto from_p = [&](i64 p, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto value = simd::cast<i64>(simd::load<simd::step(idx_layout, 1, 1)>(active, idx, simd::Ramp<width>{p, 1}));
                suspects_lanes.take(active, simd::cast<u32>(simd::outside<i64>(value, N)));
                return simd::done;
            };
            simd::fails_in_lanes<p_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::has_whole>(p_start, p_stop, from_p);
            kg::update(kg::Or(), suspects, suspects_lanes.total());
        } else {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value = i64(idx(p));
                kg::update(kg::Or(), suspects, u32(kg::outside(value, N)));
            }
        }
        if (!(suspects == u32(0))) {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value_2 = i64(idx(p));
                if (KG_UNLIKELY(kg::outside(value_2, N))) {  // line 80: range
                    task.fail(0, value_2, 0, N, p);
                    return;
                }
            }
        }
    }
}

static void copies_loop_81(const copies_loop_81_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = args.N;
    auto lowest = kg::own_copy(task, kg::Min(), args.lowest.view(kg::dense, N), kg::dense, args.lowest_copies);
    auto idx = args.idx.view(idx_layout, K);
    auto counts = kg::own_copy(task, kg::Add(), args.counts.view(kg::dense, N), kg::dense, args.counts_copies);
    const i64 k_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 k_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        const bool lowest_is_scattered = (
            kg::is_far(lowest, /*is_row=*/false)
            && kg::jumps(
                lowest, false, kg::address_of(lowest, i64(kg::peek(idx, kg::add(k_start, i64(0))))),
                kg::address_of(lowest, i64(kg::peek(idx, kg::add(k_start, i64(7))))),
                kg::address_of(lowest, i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(0))))),
                kg::address_of(lowest, i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(7)))))
            )
        );
        const bool counts_is_scattered = (
            kg::is_far(counts, /*is_row=*/false)
            && kg::jumps(
                counts, false, kg::address_of(counts, i64(kg::peek(idx, kg::add(k_start, i64(0))))),
                kg::address_of(counts, i64(kg::peek(idx, kg::add(k_start, i64(7))))),
                kg::address_of(counts, i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(0))))),
                kg::address_of(counts, i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(7)))))
            )
        );
        #pragma GCC unroll kg::turns
        for (i64 k = k_start; k < k_stop; ++k) {
            if (kg::disturbs_streams(lowest, /*is_row=*/false) || kg::disturbs_streams(counts, /*is_row=*/false)) {
                if (lowest_is_scattered) {
                    const i64 k_ahead = kg::add(k, kg::lookahead(lowest, /*is_row=*/false, 1));
                    const i32 peeked = kg::peek(idx, k_ahead);
                    kg::prefetch(lowest, /*is_row=*/false, /*wanted=*/true, i64(peeked));
                }
                if (counts_is_scattered) {
                    const i64 k_ahead = kg::add(k, kg::lookahead(counts, /*is_row=*/false, 1));
                    const i32 peeked = kg::peek(idx, k_ahead);
                    kg::prefetch(counts, /*is_row=*/false, /*wanted=*/true, i64(peeked));
                }
                kg::prefetch(idx, /*is_row=*/false, /*wanted=*/true, kg::add(k, i64(512)));
            }
            const i32 idx_value = idx(k);
            if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value, N))) {  // line 80: range
                task.fail(1, idx_value, 0, N);
                return;
            }
            const i32 idx_value_2 = idx_value;
            kg::update(kg::Min(), lowest(i64(idx_value_2)), -k);
            kg::update(kg::Add(), counts(i64(idx_value_2)), u8(1));
        }
    }
}

static void marks_check_idx(const marks_check_idx_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = args.N;
    auto idx = args.idx.view(idx_layout, K);
    const i64 p_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        u32 suspects = u32(0);
        const i64 p_lanes = kg::lane_count(simd::step(idx_layout, 1, 1) == 1, 4, 32, K_fixed);
        if (p_lanes > 1) {
            auto suspects_lanes = simd::Partial<kg::Or, u32, p_lanes>();
            auto from_p = [&](i64 p, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto value = simd::cast<i64>(simd::load<simd::step(idx_layout, 1, 1)>(active, idx, simd::Ramp<width>{p, 1}));
                suspects_lanes.take(active, simd::cast<u32>(simd::outside<i64>(value, N)));
                return simd::done;
            };
            simd::fails_in_lanes<p_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::has_whole>(p_start, p_stop, from_p);
            kg::update(kg::Or(), suspects, suspects_lanes.total());
        } else {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value = i64(idx(p));
                kg::update(kg::Or(), suspects, u32(kg::outside(value, N)));
            }
        }
        if (!(suspects == u32(0))) {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value_2 = i64(idx(p));
                if (KG_UNLIKELY(kg::outside(value_2, N))) {  // line 85: range
                    task.fail(0, value_2, 0, N, p);
                    return;
                }
            }
        }
    }
}

static void marks_loop_86(const marks_loop_86_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = args.N;
    auto seen = kg::own_copy(task, kg::Or(), args.seen.view(kg::dense, N), kg::dense, args.seen_copies);
    auto idx = args.idx.view(idx_layout, K);
    const i64 k_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 k_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        const bool seen_is_scattered = (
            kg::is_far(seen, /*is_row=*/false)
            && kg::jumps(
                seen, false, kg::address_of(seen, i64(kg::peek(idx, kg::add(k_start, i64(0))))),
                kg::address_of(seen, i64(kg::peek(idx, kg::add(k_start, i64(7))))),
                kg::address_of(seen, i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(0))))),
                kg::address_of(seen, i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(7)))))
            )
        );
        #pragma GCC unroll kg::turns
        for (i64 k = k_start; k < k_stop; ++k) {
            if (kg::disturbs_streams(seen, /*is_row=*/false)) {
                if (seen_is_scattered) {
                    const i64 k_ahead = kg::add(k, kg::lookahead(seen, /*is_row=*/false, 1));
                    const i32 peeked = kg::peek(idx, k_ahead);
                    kg::prefetch(seen, /*is_row=*/false, /*wanted=*/true, i64(peeked));
                }
                kg::prefetch(idx, /*is_row=*/false, /*wanted=*/true, kg::add(k, i64(512)));
            }
            const i32 idx_value = idx(k);
            if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value, N))) {  // line 85: range
                task.fail(1, idx_value, 0, N);
                return;
            }
            seen(i64(idx_value)) = true;
        }
    }
}

static void running_check_idx(const running_check_idx_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    auto idx = args.idx.view(idx_layout, K);
    const i64 p_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        u32 suspects = u32(0);
        const i64 p_lanes = kg::lane_count(simd::step(idx_layout, 1, 1) == 1, 4, 32, K_fixed);
        if (p_lanes > 1) {
            auto suspects_lanes = simd::Partial<kg::Or, u32, p_lanes>();
            auto from_p = [&](i64 p, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto value = simd::cast<i64>(simd::load<simd::step(idx_layout, 1, 1)>(active, idx, simd::Ramp<width>{p, 1}));
                suspects_lanes.take(active, simd::cast<u32>(simd::outside<i64>(value, 1000)));
                return simd::done;
            };
            simd::fails_in_lanes<p_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::has_whole>(p_start, p_stop, from_p);
            kg::update(kg::Or(), suspects, suspects_lanes.total());
        } else {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value = i64(idx(p));
                kg::update(kg::Or(), suspects, u32(kg::outside(value, 1000)));
            }
        }
        if (!(suspects == u32(0))) {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value_2 = i64(idx(p));
                if (KG_UNLIKELY(kg::outside(value_2, 1000))) {  // line 89: range
                    task.fail(0, value_2, 0, 1000, p);
                    return;
                }
            }
        }
    }
}

static void running_loop_90(const running_loop_90_arguments& args, kg::Task& task) {
    const i64 before_chunks = args.before_chunks;
    const i64 before_length = args.before_length;
    const i64 K = kg::fixed_or(K_fixed, args.K);
    auto idx = args.idx.view(idx_layout, K);
    auto before_totals = args.before_totals.view(kg::dense, before_chunks + 1);
    const i64 k_chunk_start = task.start(0, kg::Axis{0, before_chunks, /*whole=*/false});
    const i64 k_chunk_stop = task.stop(0, kg::Axis{0, before_chunks, /*whole=*/false});
    for (i64 k_chunk = k_chunk_start; k_chunk < k_chunk_stop; ++k_chunk) {
        i64 before_sum = 0;
        const i64 k_lanes = kg::lane_count(simd::step(idx_layout, 1, 1) == 1, 4, 32, -1);
        if (k_lanes > 1) {
            const auto k_start = k_chunk * before_length;
            const auto k_stop = kg::min(k_chunk * before_length + before_length, K);
            auto before_sum_lanes = simd::Partial<kg::Add, i64, k_lanes>();
            auto from_k = [&](i64 k, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto idx_value = simd::load<simd::step(idx_layout, 1, 1)>(active, idx, simd::Ramp<width>{k, 1});
                auto chosen = simd::variable<bool>(active, false);
                if (!idx_range_is_settled) {
                    chosen = simd::variable<bool>(active, simd::outside<i32>(idx_value, 1000));
                } else {
                    chosen = simd::variable<bool>(active, false);
                }
                if (KG_UNLIKELY(simd::any(active, chosen))) {  // line 89: range
                    return simd::failed;
                }
                before_sum_lanes.take(active, simd::cast<i64>(idx_value));
                return simd::done;
            };
            if (KG_UNLIKELY(simd::fails_in_lanes<k_lanes, 32, -1, simd::has_whole>(k_start, k_stop, from_k))) {  // the careful instance finds where
                task.fail(kg::somewhere, kg::None(), kg::None(), kg::None());
                return;
            }
            kg::update(kg::Add(), before_sum, before_sum_lanes.total());
        } else {
            const auto k_stop_2 = kg::min(k_chunk * before_length + before_length, K);
            for (i64 k = k_chunk * before_length; k < k_stop_2; ++k) {
                const i32 idx_value = idx(k);
                if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value, 1000))) {  // line 89: range
                    task.fail(1, idx_value, 0, 1000);
                    return;
                }
                kg::update(kg::Add(), before_sum, i64(idx_value));
            }
        }
        before_totals(k_chunk + 1) = before_sum;
    }
}

static void running_loop_91(const running_loop_91_arguments& args, kg::Task& task) {
    const i64 before_chunks = args.before_chunks;
    const i64 before_length = args.before_length;
    const i64 K = kg::fixed_or(K_fixed, args.K);
    auto before_totals = args.before_totals.view(kg::dense, before_chunks + 1);
    auto idx = args.idx.view(idx_layout, K);
    auto out = args.out.view(kg::dense, K);
    const i64 k_chunk_start = task.start(0, kg::Axis{0, before_chunks, /*whole=*/false});
    const i64 k_chunk_stop = task.stop(0, kg::Axis{0, before_chunks, /*whole=*/false});
    for (i64 k_chunk = k_chunk_start; k_chunk < k_chunk_stop; ++k_chunk) {
        i64 before_running = before_totals(k_chunk);
        const auto k_stop = kg::min(k_chunk * before_length + before_length, K);
        for (i64 k = k_chunk * before_length; k < k_stop; ++k) {
            const i64 before_here = before_running;
            const i32 idx_value = idx(k);
            if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value, 1000))) {  // line 89: range
                task.fail(1, idx_value, 0, 1000);
                return;
            }
            before_running = before_running + i64(idx_value);
            if (KG_UNLIKELY(kg::multiply_overflows(before_running, i64(2)))) {  // line 92: overflow
                task.fail(2, kg::None(), kg::None(), kg::None(), k);
                return;
            }
            out(k) = before_running * 2 - before_here;
        }
    }
}

static void sparse_walk_loop_96(const sparse_walk_loop_96_arguments& args, kg::Task& task) {
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const i64 D = kg::fixed_or(D_fixed, args.D);
    auto x = args.x.view(x_layout, N, D);
    auto counts = kg::own_copy(task, kg::Add(), args.counts.view(kg::dense, i64(4)), kg::dense, args.counts_copies);
    const i64 i_start = task.start(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true)});
    const i64 i_stop = task.stop(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true)});
    for (i64 i_base = i_start; i_base < i_stop; i_base = kg::advance(i_base, 64, i_stop)) {
        auto i_flags_storage = kg::Local<bool, kg::count(i64(64))>(task.frame);
        auto i_flags = kg::dense_view(i_flags_storage.data, i64(64));
        kg::fill(i_flags, false);
        const i64 i_lanes = kg::lane_count(kg::vector_bits() > 128, 2, 32, N_fixed);
        if (i_lanes > 1 && kg::extent(0, N) > kg::floor_divide(i_lanes, i64(2))) {
            const auto i_stop_2 = kg::advance(i_base, i64(64), i_stop);
            auto from_i = [&](i64 i, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                simd::store<1>(
                    active, simd::less<f32>(0.0f, simd::load<simd::step(x_layout, 2, 1, D_fixed)>(active, x, simd::Ramp<width>{i, 1}, 0)), i_flags,
                    simd::Ramp<width>{kg::subtract(i, i_base), 1}
                );
                return simd::done;
            };
            simd::fails_in_lanes<i_lanes, 32, -1, simd::has_whole | simd::may_overlap | simd::ends_narrow>(i_base, i_stop_2, from_i);
        } else {
            const auto i_stop_3 = kg::advance(i_base, i64(64), i_stop);
            KG_INDEPENDENT
            for (i64 i = i_base; i < i_stop_3; ++i) i_flags(i - i_base) = 0.0f < x(i, 0);
        }
        u64 i_bits = kg::as_bits(i_flags);
        while (i_bits != u64(0)) {
            const i64 i = i_base + kg::lowest_bit(i_bits);
            i_bits = i_bits & (i_bits - u64(1));
            kg::update(kg::Add(), counts(kg::modulo(i, i64(4))), i64(1));
        }
    }
}

static void wrapping_loop_101(const wrapping_loop_101_arguments& args, kg::Task& task) {
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const i64 shift = args.shift;
    auto x = args.x.view(x_layout, N);
    auto out = args.out.view(kg::dense, N);
    const i64 i_start = task.start(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true)});
    const i64 i_stop = task.stop(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true)});
    {
        i64 i_piece_next = i_start;
        const u64 inverse = kg::reciprocal(N);
        while (i_piece_next < i_stop) {
            const i64 i_piece_first = kg::max(i_piece_next, i_start);
            const i64 i_ring0_place = kg::remainder(shift + i_piece_first, N, inverse);
            const i64 i_piece_stop = kg::advance(i_piece_first, kg::until_wrap(i_ring0_place, N), i_stop);
            KG_INDEPENDENT
            for (i64 i = i_piece_first; i < i_piece_stop; ++i) {
                out(i) = x(i_ring0_place + (i - i_piece_first));
            }
            i_piece_next = i_piece_stop;
        }
    }
}

static void interchange_loop_106(const interchange_loop_106_arguments& args, kg::Task& task) {
    const i64 N = kg::fixed_or(N_fixed, args.N);
    const i64 D = kg::fixed_or(D_fixed, args.D);
    auto x = args.x.view(x_layout, N, D);
    auto out = args.out.view(kg::dense, N);
    const i64 i_start = task.start(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true)});
    const i64 i_stop = task.stop(0, kg::Axis{0, N, kg::stays_whole(N_fixed, /*is_outermost=*/true)});
    for (i64 i = i_start; i < i_stop; ++i) {
        auto sums_storage = kg::Local<f32, kg::count(i64(8), i64(8))>(task.frame);
        auto sums = kg::dense_view(sums_storage.data, i64(8), i64(8));
        kg::fill(sums, 0.0f);
        {
            const i64 m_lanes = kg::lane_count(/*is_wanted=*/true, 1, 32, 8);
            if (m_lanes > 1 && kg::extent(0, 8) > kg::floor_divide(m_lanes, i64(2))) {
                auto from_m = [&](i64 m, auto active) KG_LAMBDA {
                    const i64 width = simd::width_of<decltype(active)>;
                    auto sum = simd::variable<f32>(active, -0.0f);
                    auto sum_2 = simd::variable<f32>(active, -0.0f);
                    auto sum_3 = simd::variable<f32>(active, -0.0f);
                    auto sum_4 = simd::variable<f32>(active, -0.0f);
                    auto sum_5 = simd::variable<f32>(active, -0.0f);
                    auto sum_6 = simd::variable<f32>(active, -0.0f);
                    auto sum_7 = simd::variable<f32>(active, -0.0f);
                    auto sum_8 = simd::variable<f32>(active, -0.0f);
                    for (i64 k = 0; k < 4; ++k) {
                        simd::update(
                            simd::every(active), kg::Add(), sum,
                            simd::product<f32, f32, /*Negated=*/false>(
                                active, simd::load<simd::step(x_layout, 2, 1)>(active, x, i, simd::Ramp<width>{m, 1}), x(i, kg::modulo(k + 0, i64(8)))
                            )
                        );
                        simd::update(
                            simd::every(active), kg::Add(), sum_2,
                            simd::product<f32, f32, /*Negated=*/false>(
                                active, simd::load<simd::step(x_layout, 2, 1)>(active, x, i, simd::Ramp<width>{m, 1}), x(i, kg::modulo(k + 1, i64(8)))
                            )
                        );
                        simd::update(
                            simd::every(active), kg::Add(), sum_3,
                            simd::product<f32, f32, /*Negated=*/false>(
                                active, simd::load<simd::step(x_layout, 2, 1)>(active, x, i, simd::Ramp<width>{m, 1}), x(i, kg::modulo(k + 2, i64(8)))
                            )
                        );
                        simd::update(
                            simd::every(active), kg::Add(), sum_4,
                            simd::product<f32, f32, /*Negated=*/false>(
                                active, simd::load<simd::step(x_layout, 2, 1)>(active, x, i, simd::Ramp<width>{m, 1}), x(i, kg::modulo(k + 3, i64(8)))
                            )
                        );
                        simd::update(
                            simd::every(active), kg::Add(), sum_5,
                            simd::product<f32, f32, /*Negated=*/false>(
                                active, simd::load<simd::step(x_layout, 2, 1)>(active, x, i, simd::Ramp<width>{m, 1}), x(i, kg::modulo(k + 4, i64(8)))
                            )
                        );
                        simd::update(
                            simd::every(active), kg::Add(), sum_6,
                            simd::product<f32, f32, /*Negated=*/false>(
                                active, simd::load<simd::step(x_layout, 2, 1)>(active, x, i, simd::Ramp<width>{m, 1}), x(i, kg::modulo(k + 5, i64(8)))
                            )
                        );
                        simd::update(
                            simd::every(active), kg::Add(), sum_7,
                            simd::product<f32, f32, /*Negated=*/false>(
                                active, simd::load<simd::step(x_layout, 2, 1)>(active, x, i, simd::Ramp<width>{m, 1}), x(i, kg::modulo(k + 6, i64(8)))
                            )
                        );
                        simd::update(
                            simd::every(active), kg::Add(), sum_8,
                            simd::product<f32, f32, /*Negated=*/false>(
                                active, simd::load<simd::step(x_layout, 2, 1)>(active, x, i, simd::Ramp<width>{m, 1}), x(i, kg::modulo(k + 7, i64(8)))
                            )
                        );
                    }
                    simd::accumulate<simd::step(kg::dense, 2, 1, 8)>(active, kg::Add(), sum, sums, simd::Ramp<width>{m, 1}, 0);
                    simd::accumulate<simd::step(kg::dense, 2, 1, 8)>(active, kg::Add(), sum_2, sums, simd::Ramp<width>{m, 1}, 1);
                    simd::accumulate<simd::step(kg::dense, 2, 1, 8)>(active, kg::Add(), sum_3, sums, simd::Ramp<width>{m, 1}, 2);
                    simd::accumulate<simd::step(kg::dense, 2, 1, 8)>(active, kg::Add(), sum_4, sums, simd::Ramp<width>{m, 1}, 3);
                    simd::accumulate<simd::step(kg::dense, 2, 1, 8)>(active, kg::Add(), sum_5, sums, simd::Ramp<width>{m, 1}, 4);
                    simd::accumulate<simd::step(kg::dense, 2, 1, 8)>(active, kg::Add(), sum_6, sums, simd::Ramp<width>{m, 1}, 5);
                    simd::accumulate<simd::step(kg::dense, 2, 1, 8)>(active, kg::Add(), sum_7, sums, simd::Ramp<width>{m, 1}, 6);
                    simd::accumulate<simd::step(kg::dense, 2, 1, 8)>(active, kg::Add(), sum_8, sums, simd::Ramp<width>{m, 1}, 7);
                    return simd::done;
                };
                simd::fails_in_lanes<m_lanes, 32, 8, simd::has_whole | simd::ends_narrow>(0, 8, from_m);
            } else {
                for (i64 m = 0; m < 8; ++m) {
                    f32 sum = -0.0f;
                    f32 sum_2 = -0.0f;
                    f32 sum_3 = -0.0f;
                    f32 sum_4 = -0.0f;
                    f32 sum_5 = -0.0f;
                    f32 sum_6 = -0.0f;
                    f32 sum_7 = -0.0f;
                    f32 sum_8 = -0.0f;
                    for (i64 k = 0; k < 4; ++k) {
                        kg::update(kg::Add(), sum, kg::product<f32, f32>(x(i, m), x(i, kg::modulo(k + 0, i64(8)))));
                        kg::update(kg::Add(), sum_2, kg::product<f32, f32>(x(i, m), x(i, kg::modulo(k + 1, i64(8)))));
                        kg::update(kg::Add(), sum_3, kg::product<f32, f32>(x(i, m), x(i, kg::modulo(k + 2, i64(8)))));
                        kg::update(kg::Add(), sum_4, kg::product<f32, f32>(x(i, m), x(i, kg::modulo(k + 3, i64(8)))));
                        kg::update(kg::Add(), sum_5, kg::product<f32, f32>(x(i, m), x(i, kg::modulo(k + 4, i64(8)))));
                        kg::update(kg::Add(), sum_6, kg::product<f32, f32>(x(i, m), x(i, kg::modulo(k + 5, i64(8)))));
                        kg::update(kg::Add(), sum_7, kg::product<f32, f32>(x(i, m), x(i, kg::modulo(k + 6, i64(8)))));
                        kg::update(kg::Add(), sum_8, kg::product<f32, f32>(x(i, m), x(i, kg::modulo(k + 7, i64(8)))));
                    }
                    kg::update(kg::Add(), sums(m, 0), sum);
                    kg::update(kg::Add(), sums(m, 1), sum_2);
                    kg::update(kg::Add(), sums(m, 2), sum_3);
                    kg::update(kg::Add(), sums(m, 3), sum_4);
                    kg::update(kg::Add(), sums(m, 4), sum_5);
                    kg::update(kg::Add(), sums(m, 5), sum_6);
                    kg::update(kg::Add(), sums(m, 6), sum_7);
                    kg::update(kg::Add(), sums(m, 7), sum_8);
                }
            }
        }
        out(i) = sums(1, 2) - sums(7, 0);
    }
}

static void staggered_check_idx(const staggered_check_idx_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    auto idx = args.idx.view(idx_layout, K);
    const i64 p_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 p_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    {
        u32 suspects = u32(0);
        const i64 p_lanes = kg::lane_count(simd::step(idx_layout, 1, 1) == 1, 4, 32, K_fixed);
        if (p_lanes > 1) {
            auto suspects_lanes = simd::Partial<kg::Or, u32, p_lanes>();
            auto from_p = [&](i64 p, auto active) KG_LAMBDA {
                const i64 width = simd::width_of<decltype(active)>;
                auto value = simd::cast<i64>(simd::load<simd::step(idx_layout, 1, 1)>(active, idx, simd::Ramp<width>{p, 1}));
                suspects_lanes.take(active, simd::cast<u32>(simd::outside<i64>(value, N)));
                return simd::done;
            };
            simd::fails_in_lanes<p_lanes, 32, kg::stays_whole(K_fixed, /*is_outermost=*/true) ? K_fixed : i64(-1), simd::has_whole>(p_start, p_stop, from_p);
            kg::update(kg::Or(), suspects, suspects_lanes.total());
        } else {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value = i64(idx(p));
                kg::update(kg::Or(), suspects, u32(kg::outside(value, N)));
            }
        }
        if (!(suspects == u32(0))) {
            for (i64 p = p_start; p < p_stop; ++p) {
                const i64 value_2 = i64(idx(p));
                if (KG_UNLIKELY(kg::outside(value_2, N))) {  // line 114: range
                    task.fail(0, value_2, 0, N, p);
                    return;
                }
            }
        }
    }
}

static void staggered_step_115(const staggered_step_115_arguments& args, kg::Task& task) {
    f32 sum = {};
    sum = 0.0f;
    *args.sum.data = sum;
}

static void staggered_loop_115(const staggered_loop_115_arguments& args, kg::Task& task) {
    const i64 K = kg::fixed_or(K_fixed, args.K);
    const i64 N = kg::fixed_or(N_fixed, args.N);
    f32 sum = *args.sum.data;
    auto x = args.x.view(x_layout, N);
    auto idx = args.idx.view(idx_layout, K);
    const i64 k_start = task.start(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    const i64 k_stop = task.stop(0, kg::Axis{0, K, kg::stays_whole(K_fixed, /*is_outermost=*/true)});
    auto sum_partial = kg::identity<f32>(kg::Add());
    {
        const bool x_is_scattered = (
            kg::is_far(x, /*is_row=*/false)
            && kg::jumps(
                x, false, kg::address_of(x, i64(kg::peek(idx, kg::add(k_start, i64(0))))), kg::address_of(x, i64(kg::peek(idx, kg::add(k_start, i64(7))))),
                kg::address_of(x, i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(0))))),
                kg::address_of(x, i64(kg::peek(idx, kg::add(kg::halfway(k_start, k_stop), i64(7)))))
            )
        );
        if (kg::is_long(k_start, k_stop, 1, /*in_f32=*/true)) {
            i64 k_chunk_start = k_start;
            auto sum_carry = kg::carry(sum_partial);
            while (true) {
                const i64 k_chunk_stop = kg::chunk_stop(k_chunk_start, k_stop, 1, /*in_f32=*/true);
                auto sum_partial_2 = kg::staggered<4>(kg::identity<f32>(kg::Add()));
                #pragma GCC unroll kg::turns
                for (i64 k = kg::max(k_chunk_start, k_start); k < k_chunk_stop; ++k) {
                    if (kg::disturbs_streams(x, /*is_row=*/false)) {
                        if (x_is_scattered) {
                            const i64 k_ahead = kg::add(k, kg::lookahead(x, /*is_row=*/false, 1));
                            const i32 peeked = kg::peek(idx, k_ahead);
                            kg::prefetch(x, /*is_row=*/false, /*wanted=*/true, i64(peeked));
                        }
                        kg::prefetch(idx, /*is_row=*/false, /*wanted=*/true, kg::add(k, i64(512)));
                    }
                    const i32 idx_value = idx(k);
                    if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value, N))) {  // line 114: range
                        task.fail(1, idx_value, 0, N);
                        return;
                    }
                    kg::update(kg::Add(), sum_partial_2, x(i64(idx_value)));
                }
                kg::update(kg::Add(), sum_partial, sum_partial_2.total());
                if (k_chunk_stop == k_stop) break;
                sum_carry.take(sum_partial);
                k_chunk_start = k_chunk_stop;
            }
            sum_carry.finish(sum_partial);
        } else {
            auto sum_partial_3 = kg::staggered<4>(kg::identity<f32>(kg::Add()));
            #pragma GCC unroll kg::turns
            for (i64 k = k_start; k < k_stop; ++k) {
                if (kg::disturbs_streams(x, /*is_row=*/false)) {
                    if (x_is_scattered) {
                        const i64 k_ahead = kg::add(k, kg::lookahead(x, /*is_row=*/false, 1));
                        const i32 peeked = kg::peek(idx, k_ahead);
                        kg::prefetch(x, /*is_row=*/false, /*wanted=*/true, i64(peeked));
                    }
                    kg::prefetch(idx, /*is_row=*/false, /*wanted=*/true, kg::add(k, i64(512)));
                }
                const i32 idx_value = idx(k);
                if (KG_UNLIKELY(!idx_range_is_settled && kg::outside(idx_value, N))) {  // line 114: range
                    task.fail(1, idx_value, 0, N);
                    return;
                }
                kg::update(kg::Add(), sum_partial_3, x(i64(idx_value)));
            }
            kg::update(kg::Add(), sum_partial, sum_partial_3.total());
        }
    }
    if (kg::tally(task, args.sum_partial_tally, kg::Add(), sum_partial)) {
        kg::update(kg::Add(), sum, sum_partial);
        *args.sum.data = sum;
    }
}

static void staggered_step_115_2(const staggered_step_115_2_arguments& args, kg::Task& task) {
    const f32 sum = *args.sum.data;
    auto out = args.out.view(kg::dense);
    out() = sum;
}
