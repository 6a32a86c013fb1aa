/* The probe's kernels, for nvcc. */
#include "probe_kernels.h"
