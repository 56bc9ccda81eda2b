// Everything that a generated .cpp file needs.
#pragma once
#include "kgen/cpu_call.h"
#include "kgen/cpu_halves.h"
#include "kgen/cpu_loops.h"
#include "kgen/cpu_primitives.h"
#include "kgen/cpu_sharing.h"
