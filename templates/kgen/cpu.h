// Everything that a generated .cpp file needs.
#pragma once

// GCC would otherwise merge turns of a loop around lanes, and then fail to vectorise the lanes.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-loop-unroll-and-jam")
#endif

#include "kgen/cpu_call.h"
#include "kgen/cpu_compaction.h"
#include "kgen/cpu_contractions.h"
#include "kgen/cpu_division.h"
#include "kgen/cpu_halves.h"
#include "kgen/cpu_loops.h"
#include "kgen/cpu_primitives.h"
#include "kgen/cpu_sharing.h"
#include "kgen/cpu_stencils.h"
#include "kgen/simd_loops.h"
