/* The shared kernels, and those for any CUDA device, for nvcc. */
#include "kernels/merged.h"
