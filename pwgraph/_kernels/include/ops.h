// The op library: one function for each mode, the same for CUDA, HIP and the CPU. A prelude comes first.

#include "convert.h"
#include "arithmetic.h"
#include "division.h"
#include "functions.h"
#include "activations.h"
