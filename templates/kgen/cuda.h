// Everything that a generated .cu file needs.
#pragma once
#include "kgen/cuda_atomics.h"
#include "kgen/cuda_primitives.h"
#include "kgen/cuda_teams.h"

// Follows each kernel. The simulator defines it as the way in.
#ifndef KG_KERNEL
#define KG_KERNEL(kernel)
#endif
