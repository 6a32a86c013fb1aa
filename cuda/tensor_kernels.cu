/* The kernels that need tensor cores, for nvcc. */
#define QN_TENSOR_KERNELS_ONLY
#include "gpu/kernels/tensor_entries.h"
