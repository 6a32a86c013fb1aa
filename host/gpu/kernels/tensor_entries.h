/* The entry points that need tensor cores. A name that ends in a number is for tiles of that width. */
#ifndef QN_GPU_KERNELS_TENSOR_ENTRIES_H
#define QN_GPU_KERNELS_TENSOR_ENTRIES_H

#include "gpu/kernels/tensor_grad_weight.h"
#include "gpu/kernels/tensor_rows.h"
#include "gpu/kernels/tensor_stacks.h"

/* clang-format off */
#define QN_TENSOR_ENTRIES(X)                                                                                           \
    X(qconv_tensor_64) X(qconv_tensor_128) X(grad_input_tensor_64) X(grad_input_tensor_128)                            \
    X(grad_weight_tensor_64) X(grad_weight_tensor_128) X(qmatmul_tensor) X(gemm_tensor)
/* clang-format on */

#endif
