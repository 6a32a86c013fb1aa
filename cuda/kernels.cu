/* The shared kernels, for nvcc. */
#include "kernels/entries.h"
