// Keeps one long row from holding up the grid. The kernel is launched twice, and no team ever waits for another.
//
// In the first launch a team that meets a long loop lists it in pieces, and goes on to its next iteration. In the
// second a team takes a piece, runs the iteration up to the loop again, and then its piece of the loop. The last to
// finish gathers the results, and runs the rest of the iteration.
#pragma once
#include "kgen/cuda_packs.h"

namespace kg {

struct Piece {
    i64 iteration;  // -1 in a slot that was taken but not used
    u32 number, count;
    u32 first, stride;  // the slots of the loop's pieces
    u64 arrived;        // counted in the first
    u64 result[4];
};

static_assert(sizeof(Piece) == 64, "the host allocates eight words for each");

struct Share {
    i64 start, stop;
    bool is_put_off;
};

// See `Pieces` in kgen/runtime/cuda/launch_shapes.py.
struct PieceList {
    u64* taken;
    Piece* slots;
    i64 capacity, longest_whole, log2_shortest, is_second_launch;
};

struct Pieces {
    PieceList list;
    Piece* piece = nullptr;

    KG_INLINE bool are_due() const { return large && list.is_second_launch; }

    KG_INLINE i64 turns(i64 start, i64 stop, int width) const {
        return are_due() ? kg::min(i64(*list.taken), list.capacity) : (stop - start) / width;
    }

    KG_INLINE i64 iteration(i64 turn, i64 start, int width) {
        if (!are_due()) return start + turn * width;
        piece = list.slots + turn;
        return piece->iteration;
    }

    // Gathering is serial too, so a loop has no more pieces than each has elements.
    KG_INLINE int log2_piece(i64 length) const { return kg::max(int(list.log2_shortest), (64 - __clzll(length)) / 2); }

    KG_INLINE Share share(const Team& team, i64 iteration, i64 length) const {
        if constexpr (large) {
            if (are_due()) {
                const i64 each = i64(1) << log2_piece(length);
                return {piece->number * each, kg::min(length, (piece->number + 1) * each), false};
            }
            if (KG_UNLIKELY(list.capacity && length > list.longest_whole)) return {0, length, put_off(team, iteration, length)};
        }
        return {0, length, false};
    }

    // Returns false if the list is full. Teams of one warp interleave their pieces, and so stay neighbours.
    KG_INLINE bool put_off(const Team& team, i64 iteration, i64 length) const {
        const u32 count = u32((length - 1) >> log2_piece(length)) + 1;
        u64 first = 0;
        u32 stride = 0;
        bool fits = false;
        if (team.rank == 0) {
            const u32 peers = __match_any_sync(__activemask(), count);
            stride = __popc(peers);
            if (place_among(peers) == 0) first = atomicAdd(list.taken, u64(count) * stride);
            first = shuffle(peers, first, __ffs(peers) - 1);
            fits = first + u64(count) * stride <= u64(list.capacity);
            first += place_among(peers);
        }
        const int leader = threadIdx.x % 32 - team.rank;
        first = shuffle(team.mask, first, leader), stride = shuffle(team.mask, stride, leader), fits = shuffle(team.mask, fits, leader);
        _Pragma("unroll 1") for (u32 number = team.rank; number < count; number += team.size) {
            const u64 slot = first + u64(number) * stride;
            if (slot >= u64(list.capacity)) break;
            Piece& listed = list.slots[slot];
            listed.iteration = fits ? iteration : -1;
            listed.number = number, listed.count = count, listed.first = u32(first), listed.stride = stride, listed.arrived = 0;
        }
        return fits;
    }

    // Whether the loop has now ended, and this team goes on with the iteration.
    KG_INLINE bool finish(const Team& team) const {
        if (!are_due()) return true;
        bool is_last = false;
        if (team.rank == 0) {
            __threadfence();
            is_last = atomicAdd(&list.slots[piece->first].arrived, 1ull) == piece->count - 1;
            __threadfence();
        }
        return team.sync_any(is_last);
    }

    // The same for a loop that reduces. `value` becomes that of the whole loop.
    template <class Op, class T> KG_INLINE bool finish(const Team& team, Op op, T& value) const {
        if constexpr (large) {
            if (!are_due()) return true;
            constexpr int words = (sizeof(T) + 7) / 8;
            static_assert(sizeof(T) <= sizeof piece->result);
            u64 bits[words] = {};
            memcpy(bits, &value, sizeof value);
            if (team.rank == 0)
                for (int i = 0; i < words; ++i) piece->result[i] = bits[i];
            if (!finish(team)) return false;
            value = identity<T>(op);
            const Piece* const first = list.slots + piece->first;
            auto carry = kg::carry(value);
            for (u32 number = team.rank, count = piece->count, stride = piece->stride; number < count; number += team.size) {
                for (int i = 0; i < words; ++i) bits[i] = read_fresh(first[number * stride].result[i]);
                T other;
                memcpy(&other, bits, sizeof other);
                if (is<Op, Add> || is<Op, Each<Add>>) carry.make_room(value, 1);
                value = op(value, other);
            }
            carry.finish(value);
            value = team.reduce(op, value);
        }
        return true;
    }
};

}  // namespace kg
