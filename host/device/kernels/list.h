/* Every kernel. notation.h tells how one is declared. */
#ifndef QN_DEVICE_KERNELS_LIST_H
#define QN_DEVICE_KERNELS_LIST_H

#include "device/kernels/accumulate.h"
#include "device/kernels/batch.h"
#include "device/kernels/codes.h"
#include "device/kernels/elementwise.h"
#include "device/kernels/groups.h"
#include "device/kernels/nnpi.h"
#include "device/kernels/norms.h"
#include "device/kernels/order.h"
#include "device/kernels/pools.h"
#include "device/kernels/products.h"
#include "device/kernels/ranges.h"
#include "device/kernels/regions.h"
#include "device/kernels/training.h"
#include "device/kernels/typed.h"

/* A row (ID, name, member) is the kernel QN_KERNEL_ID, with the arguments QN_ARGUMENTS_name and the parameters
 * qn_member_params. It is a BORROWS row if an earlier kernel has the same parameters. Each kernel needs a plain form in
 * ref/ and cases in device/cases/, or the library does not link. Fast forms are optional. */
/* clang-format off */
#define QN_KERNEL_LIST(X, BORROWS) \
    X(COPY, copy, copy) \
    X(MAP, map, map) \
    X(MASK, mask, mask) \
    X(REDUCE, reduce, reduce) \
    X(GEMM, gemm, gemm) \
    X(CONV, conv, conv) \
    BORROWS(CONV_GRAD_INPUT, conv_grad_input, conv) \
    BORROWS(CONV_GRAD_WEIGHT, conv_grad_weight, conv) \
    X(QCONV, qconv, qconv) \
    X(QMATMUL, qmatmul, qmatmul) \
    X(POOL, pool, pool) \
    BORROWS(POOL_GRAD, pool_grad, pool) \
    X(QPOOL, qpool, qpool) \
    X(POOL_REGIONS, pool_regions, regions) \
    BORROWS(POOL_REGIONS_GRAD, pool_regions_grad, regions) \
    X(QBINARY, qbinary, qbinary) \
    X(QUANTIZE, quantize, quantize) \
    BORROWS(DEQUANTIZE, dequantize, quantize) \
    X(LOOKUP, lookup, lookup) \
    BORROWS(LOOKUP_GRAD, lookup_grad, lookup) \
    X(OBSERVE, observe, observe) \
    X(HISTOGRAM, histogram, histogram) \
    X(SCALE_GRAD, scale_grad, scale_grad) \
    X(UPDATE_RANGE, update_range, update_range) \
    X(DYNAMIC_RANGE, dynamic_range, dynamic_range) \
    X(UPDATE_THRESHOLD, update_threshold, update_threshold) \
    X(WEIGHT_SCALE, weight_scale, weight_scale) \
    QN_GROUPS_KERNELS(X, BORROWS) \
    QN_NNPI_KERNELS(X, BORROWS) \
    X(BATCH_NORM, batch_norm, batch_norm) \
    BORROWS(BATCH_NORM_GRAD, batch_norm_grad, batch_norm) \
    X(SOFTMAX, softmax, softmax) \
    X(CROSS_ENTROPY, cross_entropy, cross_entropy) \
    X(OPTIMIZER, optimizer, optimizer) \
    X(TYPED_MAP, typed_map, typed_map) \
    X(GATHER, gather_slices, gather) \
    BORROWS(GATHER_GRAD, gather_grad, gather) \
    X(GATHER_BATCH, gather_batch, gather_batch) \
    X(GEMM_STACK, gemm_stack, gemm_stack) \
    X(LAYER_NORM, layer_norm, layer_norm) \
    BORROWS(LAYER_NORM_GRAD, layer_norm_grad, layer_norm) \
    X(EXTREME, extreme, extreme) \
    X(TOP_K, top_k, top_k) \
    X(SCAN, scan, scan) \
    X(SCATTER, scatter, scatter)
/* clang-format on */

#define QN_KERNELS(X) QN_KERNEL_LIST(X, X)

#endif
