// The arrays that a kernel makes: in shared memory, spread over a team's registers, or one thread's own.
#pragma once
#include "kgen/cuda_teams.h"

namespace kg {

// Hands out the launch's shared memory. kgen/runtime/cuda/call.py sizes it by the same rule.
struct SharedMemory {
    i64 used = 0;

    template <class T> KG_INLINE T* take(i64 elements) {
#ifdef __CUDACC__
        extern __shared__ __align__(16) char shared_bytes[];
#endif
        const i64 start = (used + 15) / 16 * 16;
        used = start + elements * i64(sizeof(T));
        return reinterpret_cast<T*>(shared_bytes + start);
    }
    // One array for each team of the block.
    template <class T> KG_INLINE T* take(i64 elements, const Team& team) {
        const i64 each = (elements * i64(sizeof(T)) + 15) / 16 * 16;
        return reinterpret_cast<T*>(take<char>(each * team.teams_in_block()) + each * team.place_in_block());
    }
};

// An array in shared memory or registers. With offsets of full width the compiler can split off their constant
// parts, and merge neighbouring loads.
template <class T, int Rank> struct NearView : View<T, Rank> {
    template <class... Indices> KG_INLINE T& operator()(Indices... indices) const {
        return this->template at<i64>({{i64(indices)...}});
    }
};
template <class T, int Rank> KG_INLINE NearView<T, Rank> near_view(View<T, Rank> view) { return {view}; }

// An array whose columns are dealt out to a team's lanes, `Width` at a time. A lane holds and reaches only its own.
template <int Lanes, int Width, class T, int Rank> struct SpreadView : View<T, Rank> {
    template <class... Indices> KG_INLINE T& operator()(Indices... indices) const {
        Coordinates<Rank> own{{i64(indices)...}};
        const u64 column = own[Rank - 1];
        own.of[Rank - 1] = column / (Lanes * Width) * Width + column % Width;
        return this->template at<i64>(own);
    }
};
template <int Lanes, int Width, class T, int Rank> KG_INLINE SpreadView<Lanes, Width, T, Rank> spread_view(View<T, Rank> own) { return {own}; }
KG_INLINE constexpr i64 lane_share(i64 row, i64 lanes, i64 width) { return (row + lanes * width - 1) / (lanes * width) * width; }

// An array of one thread.
template <class T, i64 Elements> struct Local {
    alignas(16) T data[Elements > 0 ? Elements : 1];
    KG_INLINE Local() {}

    // A loop that is left to the compiler's judgement may keep the array out of registers.
    KG_INLINE void fill(T value) {
        constexpr int copies = Elements > 0 && Elements <= 128 ? Elements : 1;
        _Pragma("unroll copies") for (i64 i = 0; i < Elements; ++i) data[i] = value;
    }
};

}  // namespace kg
