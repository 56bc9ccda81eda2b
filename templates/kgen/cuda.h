// Everything that a generated .cu file needs.
#pragma once
#include "kgen/cuda_contention.h"
#include "kgen/cuda_diagnosis.h"
#include "kgen/cuda_pieces.h"
#include "kgen/cuda_primitives.h"

// Follows each kernel. The simulator defines it as the way in.
#ifndef KG_KERNEL
#define KG_KERNEL(kernel)
#endif
