/* Lowering: turning a call of a kernel into a script of launches. */
#ifndef QN_GPU_LOWER_H
#define QN_GPU_LOWER_H

#include "gpu/script.h"

typedef void qn_gpu_lower_fn(qn_script *script, const qn_call *call);
/* To give a kernel a fast form, define qn_gpu_lower_name. Without one, it runs as host_call.h describes. */
#define QN_GPU_DECLARE_LOWER(id, name, member) qn_gpu_lower_fn qn_gpu_lower_##name QN_IF_DEFINED;
QN_KERNELS(QN_GPU_DECLARE_LOWER)
/* Whichever of those the call needs, which must exist. */
qn_gpu_lower_fn qn_gpu_lower;

/* ---- Dividing work (shapes.c) ---- */

/* The same walk over its first `operands` operands, with as few dimensions as possible. */
qn_walk qn_gpu_simplify_walk(const qn_walk *walk, int operands);
/* The same of a walk with two operands, after sorting its dimensions so that one of them goes through memory in order.
 */
qn_walk qn_gpu_sort_walk(const qn_walk *walk, int operand);
qn_index qn_gpu_walk_count(const qn_walk *walk);

enum {
    QN_COLUMNS_ADJACENT = 1, /* neighbouring columns, not the items of a column, are neighbours in memory */
    QN_COLUMNS_MAY_SPLIT = 2
};
qn_columns qn_gpu_columns(const qn_script *script, size_t count, size_t length, int flags);
static inline qn_index qn_groups_for_columns(const qn_script *script, const qn_columns *columns) {
    return qn_groups_for_tasks(script, (size_t)columns->blocks * columns->splits);
}

/* Splits the depth into at most `splits` parts. */
qn_tiles qn_gpu_tiles(size_t rows, size_t columns, size_t depth, size_t products, size_t splits);
/* Fewer columns than this waste too much of a tile. */
enum { QN_FEWEST_TILED_COLUMNS = 8 };

qn_conv_shape qn_gpu_conv_shape(const qn_conv_params *conv);
/* How many pixels to unfold at a time, at that many bytes each. */
qn_index qn_gpu_chunk_pixels(const qn_script *script, size_t pixels, size_t pixel_bytes);

qn_divisor qn_gpu_divisor(qn_index value);
/* The patches of a convolution, from an image with that many quads in a pixel. */
qn_gather qn_gpu_gather(const qn_conv_shape *conv, qn_index pixel_quads);

/* ---- Implicit GEMM (tiling.c) ---- */

/* In the tiles of the script's path. A transposed form's depth is split, so that its tasks fill the device. */
qn_product qn_gpu_product(const qn_script *script, qn_gather gather, qn_index columns, int form);
/* For a product that is not transposed: other rows, by the same columns. */
qn_product qn_gpu_in_same_tiles(qn_product product, qn_gather gather);
/* Launches that entry point for narrow tiles, or the one after it for wide ones. */
void qn_gpu_launch_tiles(qn_script *script, qn_entry narrow, const qn_product *product, int form, const void *args);

/* ---- Integer products off the portable path (lower_qconv.c, lower_stacks.c) ---- */

/* Whether to unfold the image into a matrix of patches (im2col) and call the library. That pays on a device where
 * our own kernels cannot use tensor cores, and may pay on others. */
bool qn_gpu_is_worth_unfolding(const qn_gpu *gpu, const qn_conv_params *conv);
/* Whether a product with an epilogue can write four columns of each result at a time. */
bool qn_gpu_gives_words(const qn_call *call, size_t columns, qn_mem sums);

/* An image whose pixels are whole quads, the first `channels` items of which are real. */
typedef struct qn_image {
    qn_mem quads;
    qn_index channels;
    qn_gather gather;
} qn_image;

/* x itself, or a padded copy. A pixel of that may hold several of a filter's taps. */
qn_image qn_gpu_image_of_codes(qn_script *script, const qn_conv_shape *conv, qn_mem x, qn_mem zero);

typedef struct qn_fused_addition {
    const qn_call *call; /* a qbinary that adds the convolution's codes to others, all dense and aligned to words */
    int other;           /* the slot of those others */
    bool needs_own_codes;
} qn_fused_addition;

/* `addition` may be NULL. */
void qn_gpu_gathered_qconv(qn_script *script, const qn_call *call, const qn_fused_addition *addition);
void qn_gpu_qmatmul_on_tensor_cores(qn_script *script, const qn_call *call);

/* ---- Products in bf16 (lower_narrow.c, lower_grad_input.c, lower_grad_weight.c, lower_stacks.c) ---- */

enum { QN_BF16_PER_QUAD = 8 };
static inline qn_index qn_bf16_quads(size_t items) { return (qn_index)qn_parts(items, QN_BF16_PER_QUAD); }

/* Floats, masked by [mask], or with [zero] codes less that. */
typedef struct qn_matrix {
    size_t rows, columns;
    qn_mem items, mask, zero;
} qn_matrix;

/* These round a matrix to bf16, with its rows padded to whole quads. */
void qn_gpu_narrow(qn_script *script, qn_mem y, qn_matrix x);
qn_mem qn_gpu_narrow_to_scratch(qn_script *script, qn_matrix x);
qn_matrix qn_gpu_gradient_matrix(const qn_conv_params *conv, qn_mem dy);
/* script->narrowed, if there is one, and else a copy of its own. */
qn_mem qn_gpu_narrowed_gradient(qn_script *script, const qn_conv_params *conv, qn_mem dy);
bool qn_gpu_suits_bf16_library(const qn_script *script, const qn_conv_params *conv);

void qn_gpu_grad_input_on_tensor_cores(qn_script *script, const qn_call *call);
/* On our own kernel, with these arguments in place of the call's dx and dy. */
void qn_gpu_grad_input_by_phases(qn_script *script, const qn_call *call, qn_grad_input_tensor_64_args args);
void qn_gpu_grad_weight_on_tensor_cores(qn_script *script, const qn_call *call);

/* Floats or, with a scale, the uint8 codes that dequantize would make them of. */
typedef struct qn_operand {
    qn_mem items, scale, zero;
} qn_operand;

void qn_gpu_gemm_on_tensor_cores(qn_script *script, const qn_gemm_stack_params *p, qn_mem y, qn_operand a,
                                 qn_operand b);

/* ---- Steps that several kernels use ---- */

/* y[count] = factor * the sum of the rows of x[rows, count]. */
void qn_gpu_sum_rows(qn_script *script, qn_mem y, qn_mem x, size_t rows, size_t count, float factor);
/* Returns where the order of each row's first k elements will be, or no place for rows of one element. */
qn_mem qn_gpu_sort_rows(qn_script *script, const qn_top_k_params *p, qn_mem x);
/* y[rows, count] += [bias[count]]. */
void qn_gpu_add_bias(qn_script *script, qn_mem y, qn_mem bias, size_t rows, size_t count);
/* For the library's GEMM on a call's floats. */
qn_gemm_type qn_gpu_float_type(const qn_script *script, const qn_call *call);
/* What the library's GEMM computes, on our own kernels; never accumulates. */
void qn_gpu_portable_gemm(qn_script *script, const qn_gpu_gemm *gemm, qn_mem bias);
/* Likewise for int8, except that each byte of `a` has its top bit flipped. */
void qn_gpu_portable_int8_gemm(qn_script *script, const qn_gpu_gemm *gemm);

/* QN_LAUNCH_CALL for a kernel with an epilogue. If the call wants a range, each group of threads writes that of its own
 * values, and a second launch joins them. */
#define QN_LAUNCH_WITH_EPILOGUE(script, name, groups, call, ...)                                                       \
    qn_gpu_launch_with_epilogue(script, QN_ENTRY_##name, groups, call, QN_ENTRY_PARAMS_OF(name, __VA_ARGS__))
void qn_gpu_launch_with_epilogue(qn_script *script, qn_entry entry, qn_index groups, const qn_call *call,
                                 const void *params);

/* The same in parts, for an entry point with other arguments: take room for the groups' ranges, launch with
 * QN_EPILOGUE_OF among the arguments, and join the ranges. */
qn_mem qn_gpu_group_ranges(qn_script *script, const qn_call *call, size_t groups);
#define QN_EPILOGUE_OF(call, group_ranges)                                                                             \
    .y = (call)->arg[QN_EPILOGUE_Y], .mask = (call)->arg[QN_EPILOGUE_MASK], .ranges = (group_ranges),                  \
    .scale = (call)->arg[QN_EPILOGUE_SCALE], .zero = (call)->arg[QN_EPILOGUE_ZERO]
void qn_gpu_join_ranges(qn_script *script, const qn_call *call, qn_mem group_ranges, size_t groups);

#endif
