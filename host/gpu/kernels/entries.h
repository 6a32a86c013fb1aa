/* Every entry point. A kernel of device/kernels/ becomes one or more launches of these. */
#ifndef QN_GPU_KERNELS_ENTRIES_H
#define QN_GPU_KERNELS_ENTRIES_H

#include "gpu/kernels/accumulate.h"
#include "gpu/kernels/batch_norm.h"
#include "gpu/kernels/chain.h"
#include "gpu/kernels/codes.h"
#include "gpu/kernels/elementwise.h"
#include "gpu/kernels/gather.h"
#include "gpu/kernels/groups.h"
#include "gpu/kernels/layer_norm.h"
#include "gpu/kernels/nnpi.h"
#include "gpu/kernels/order.h"
#include "gpu/kernels/pool.h"
#include "gpu/kernels/pool_codes.h"
#include "gpu/kernels/products.h"
#include "gpu/kernels/ranges.h"
#include "gpu/kernels/reduce.h"
#include "gpu/kernels/regions.h"
#include "gpu/kernels/softmax.h"
#include "gpu/kernels/statistics.h"
#include "gpu/kernels/transpose.h"
#include "gpu/kernels/typed.h"

/* clang-format off */
#define QN_ENTRIES(X)                                                                                                  \
    X(copy) X(map) X(mask) X(optimizer) X(reduce)                                                                      \
    X(quantize) X(dequantize) X(lookup) X(lookup_grad) X(qbinary)                                                      \
    X(observe) X(update_range) X(dynamic_range) X(update_threshold) X(slide_window) X(weight_scale)                    \
    QN_GROUPS_ENTRIES(X) QN_NNPI_ENTRIES(X)                                                                            \
    X(pool) X(pool_grad) X(qpool) X(pool_regions) X(pool_regions_grad)                                                 \
    X(norm_sums) X(norm_statistics) X(norm_apply) X(norm_grad)                                                         \
    X(layer_norm) X(layer_norm_grad) X(layer_norm_sums)                                                                \
    X(typed_map) X(gather) X(gather_grad) X(gather_batch)                                                              \
    X(extreme) X(merge_runs) X(top_k) X(scan) X(scatter_targets) X(scatter)                                            \
    X(softmax) X(cross_entropy)                                                                                        \
    X(histogram) X(join_counts) X(scale_grad)                                                                          \
    QN_CHAIN_ENTRIES(X) X(tiled_copy) X(max_pool) X(max_pool_grad) X(global_qpool)                                     \
    X(quantize_runs) X(dequantize_wide) X(gather_quads) X(picked_slices)                                               \
    QN_PRODUCT_ENTRIES(X)
/* clang-format on */

#endif
