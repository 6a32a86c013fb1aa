/* Stacks of small products on tensor cores, such as attention's, in tiles of 64 x 64. Operands may have any size and
 * alignment, and are floats or codes: each thread turns its share into bf16 on the way to local memory. Such products
 * wait for memory, not for the tensor cores, so the tiles are small and many groups share a multiprocessor. */
#ifndef QN_GPU_KERNELS_TENSOR_STACKS_H
#define QN_GPU_KERNELS_TENSOR_STACKS_H

#include "gpu/kernels/bf16.h"
#include "gpu/kernels/qconv_tile.h"
#include "gpu/kernels/tensor_tiles.h"

/* Dense matrices of `lines` x `length`, which lie `step` elements apart. */
typedef struct qn_stack {
    qn_index lines, length, step;
    int transposed; /* its lines run across the depth */
    int aligned;    /* four elements can be read at once */
} qn_stack;

typedef struct qn_stacks_job {
    qn_stack a, b;
    qn_index rows, columns, depth, tasks;
    qn_divisor row_tiles, column_tiles;
    qn_bounds bounds;
    float alpha;
    int in_words; /* four elements of each result can be written at once */
} qn_stacks_job;

enum { QN_STACK_GROUPS = 4 };

/* clang-format off */
#define QN_STACK_ARGS(IN, LOCAL, PARAMS)                                                                               \
    IN(qn_u8, a) IN(float, a_scale) IN(int, a_zero) IN(qn_u8, b) IN(float, b_scale) IN(int, b_zero)                    \
    LOCAL(qn_quad, lines, QN_SLAB * QN_SUMS_PITCH(QN_OF_BF16, QN_SLAB)) PARAMS(qn_stacks_job)
/* clang-format on */
/* As the kernel qmatmul. */
#define QN_ARGS_qmatmul_tensor(OUT, IN, LOCAL, PARAMS)                                                                 \
    QN_EPILOGUE_LIST(OUT, IN, QN_SKIP_LOCAL) OUT(qn_u32, sums) QN_STACK_ARGS(IN, LOCAL, PARAMS)
/* y = alpha * a b. An operand with a scale and a zero point is codes, and counts as what dequantize makes of them. */
#define QN_ARGS_gemm_tensor(OUT, IN, LOCAL, PARAMS) OUT(float, y) QN_STACK_ARGS(IN, LOCAL, PARAMS)

#if defined(QN_DEVICE_CODE) && defined(QN_LARGE_KERNEL)

typedef struct qn_factor {
    const qn_u8 *items;
    int is_codes;
    qn_u32 zero;
    float scale;
} qn_factor;

/* Sixteen threads take a line, four elements each. */
enum { QN_STACK_LINES_AT_ONCE = QN_GROUP / 16, QN_STACK_LOADS = QN_SLAB / QN_STACK_LINES_AT_ONCE };

/* These two read the first `count` of four elements. The rest stand for 0. */
QN_FUNCTION qn_quad qn_read_floats(const qn_u8 *items, qn_index at, qn_index count, int aligned) {
    if (aligned) return count ? ((const qn_quad *)items)[at / 4] : qn_quad_of(0);
    qn_quad floats;
    QN_REPEAT (n, 4) floats.word[n] = n < count ? ((const qn_u32 *)items + at)[n] : 0;
    return floats;
}

/* Each code as the float 2^23 + code. */
QN_FUNCTION qn_quad qn_read_codes(const qn_factor *from, qn_index at, qn_index count, int aligned) {
    const qn_u32 word = aligned && count ? ((const qn_u32 *)from->items)[at / 4] : from->zero * QN_EACH_BYTE;
    qn_quad codes;
    QN_REPEAT (n, 4)
        codes.word[n] = 0x4B000000U | (!aligned && n < count ? (from->items + at)[n] : word >> 8 * n & 0xFF);
    return codes;
}

/* The block of 64 x 64 whose corner is at that line and element of a matrix. The last two must be constants. */
QN_FUNCTION void qn_narrow_block_as(qn_quad *block, const qn_factor *from, const qn_stack *stack, qn_index product,
                                    qn_index line, qn_index element, int is_codes, int aligned) {
    const qn_index own_line = qn_thread() / 16, four = qn_thread() % 16, first = element + 4 * four;
    const qn_index count = first < stack->length ? stack->length - first : 0;
    const qn_index start = product * stack->step + (line + own_line) * stack->length + first;
    qn_quad values[QN_STACK_LOADS];
    QN_REPEAT (k, QN_STACK_LOADS) {
        const qn_index at = start + k * QN_STACK_LINES_AT_ONCE * stack->length;
        const qn_index real = line + own_line + k * QN_STACK_LINES_AT_ONCE < stack->lines ? count : 0;
        values[k] = is_codes ? qn_read_codes(from, at, real, aligned) : qn_read_floats(from->items, at, real, aligned);
    }
    const float biased_zero = qn_float_of(0x4B000000U | from->zero);
    QN_REPEAT (k, QN_STACK_LOADS) {
        const qn_index to = 2 * qn_swizzled(k * QN_STACK_LINES_AT_ONCE, own_line, four / 2) + four % 2;
        QN_REPEAT (n, is_codes ? 4 : 0)
            values[k].word[n] = qn_bits_of((qn_float_of(values[k].word[n]) - biased_zero) * from->scale);
        ((qn_u64 *)block)[to] = qn_four_bf16(values[k]);
    }
}

/* `across` is the first of the tile's rows, for a, or of its columns, for b. */
QN_FUNCTION void qn_narrow_block(qn_quad *block, const qn_factor *from, const qn_stack *stack, qn_index product,
                                 qn_index across, qn_index depth) {
    const qn_index line = stack->transposed ? depth : across, element = stack->transposed ? across : depth;
    if (from->is_codes && stack->aligned)
        qn_narrow_block_as(block, from, stack, product, line, element, 1, 1);
    else if (from->is_codes)
        qn_narrow_block_as(block, from, stack, product, line, element, 1, 0);
    else if (stack->aligned)
        qn_narrow_block_as(block, from, stack, product, line, element, 0, 1);
    else
        qn_narrow_block_as(block, from, stack, product, line, element, 0, 0);
}

/* A warp takes 16 rows. What lies wholly past the last row, column or depth is passed over. */
QN_FUNCTION void qn_multiply_blocks(qn_u32 *sums, const qn_quad *lines, const qn_stacks_job *p, qn_staged tile,
                                    qn_index depth) {
    if (qn_thread() / QN_WARP * 16 >= tile.rows) return;
    for (qn_index step = 0; step < qn_lesser(QN_STEPS, (depth + 15) / 16); step++) {
        qn_u32 a[4], b[4];
        qn_load_sixteen(a, lines, p->a.transposed, 0, qn_thread() / QN_WARP, step, 1);
        QN_REPEAT (sixteen, QN_SLAB / 16) {
            const qn_index first = 8 * sixteen;
            if (tile.column + 16 * sixteen >= tile.columns) continue;
            qn_load_sixteen(b, lines, p->b.transposed, QN_SLAB, sixteen, step, 0);
            qn_mma_bf16(sums + first, a, b);
            qn_mma_bf16(sums + first + 4, a, b + 2);
        }
    }
}

/* Leaves a tile's sums in `lines`: as floats or, if they must be exact, as integers. Codes less their zero points are
 * exact in bf16, and a float holds the sum of any 256 of their products. */
QN_FUNCTION qn_staged qn_multiply_stack_tile(qn_quad *lines, const qn_factor *a, const qn_factor *b,
                                             const qn_stacks_job *p, qn_index task, int is_exact) {
    enum { WORDS = QN_SLAB / 2, EXACT_DEPTH = 256, SECOND_BLOCK = QN_SLAB * QN_SLICE_QUADS };
    const qn_index band = qn_quotient(task, p->column_tiles), product = qn_quotient(band, p->row_tiles);
    const qn_index row = (band - product * p->row_tiles.value) * QN_SLAB,
                   column = (task - band * p->column_tiles.value) * QN_SLAB;
    const qn_staged tile = {lines,
                            QN_SUMS_PITCH(QN_OF_BF16, QN_SLAB),
                            qn_lesser(QN_SLAB, p->rows - row),
                            QN_SLAB,
                            product * p->rows + row,
                            column,
                            p->columns};
    qn_u32 sums[WORDS] = {0}, whole[WORDS] = {0};
    for (qn_index depth = 0; depth < p->depth; depth += QN_SLAB) {
        qn_narrow_block(lines, a, &p->a, product, row, depth);
        qn_narrow_block(lines + SECOND_BLOCK, b, &p->b, product, column, depth);
        qn_barrier();
        qn_multiply_blocks(sums, lines, p, tile, p->depth - depth);
        qn_barrier();
        if (!is_exact || ((depth + QN_SLAB) % EXACT_DEPTH != 0 && depth + QN_SLAB < p->depth)) continue;
        QN_REPEAT (n, WORDS) {
            whole[n] += (qn_u32)(int)qn_float_of(sums[n]);
            sums[n] = 0;
        }
    }
    qn_stage_sums(lines, is_exact ? whole : sums, QN_OF_BF16, QN_SLAB, 1);
    qn_barrier();
    return tile;
}

QN_LARGE_KERNEL(qmatmul_tensor, QN_STACK_GROUPS) {
    qn_requantizer out = qn_requantizer_of(p.bounds, 0, y, mask, scale, zero, sums, a_scale, b_scale);
    qn_residual none = {0, 0, 0, out.epilogue, {0.0F, 0.0F, 0.0F}, {0.0F, 0.0F}, 0};
    const qn_factor left = {a, 1, (qn_u32)*a_zero & 0xFF, 1.0F}, right = {b, 1, (qn_u32)*b_zero & 0xFF, 1.0F};
    QN_FOR_EACH_TASK (task, p.tasks) {
        qn_emit_tile(&out, &none, 0, qn_multiply_stack_tile(lines, &left, &right, &p, task, 1), p.in_words,
                     ranges != 0);
        qn_barrier();
    }
    qn_store_range(ranges, (qn_u32 *)lines, out.range, 1.0F);
}

QN_FUNCTION qn_factor qn_factor_of(const qn_u8 *items, const float *scale, const int *zero) {
    const qn_factor factor = {items, scale != 0, zero ? (qn_u32)*zero & 0xFF : 0, scale ? *scale : 1.0F};
    return factor;
}

QN_FUNCTION void qn_store_float_quads(qn_quad *y, qn_staged tile, float alpha) {
    for (qn_strip strip = qn_strip_of(tile); strip.line < tile.rows;
         strip.line += strip.step, strip.word += strip.word_step) {
        const qn_index at = strip.line * tile.pitch + strip.quad;
        qn_quad sums = tile.sums[at];
        QN_REPEAT (n, 4) sums.word[n] = qn_bits_of(alpha * qn_float_of(sums.word[n]));
        y[strip.word] = sums;
    }
}

QN_FUNCTION void qn_store_floats(float *y, qn_staged tile, float alpha) {
    const qn_index lane = qn_thread() % tile.width, column = tile.column + lane;
    for (qn_index line = qn_thread() / tile.width; line < tile.rows && column < tile.columns;
         line += QN_GROUP / tile.width) {
        const qn_index at = line * tile.pitch + lane / 4, to = (tile.row + line) * tile.columns + column;
        y[to] = alpha * qn_float_of(tile.sums[at].word[lane % 4]);
    }
}

QN_LARGE_KERNEL(gemm_tensor, QN_STACK_GROUPS) {
    const qn_factor left = qn_factor_of(a, a_scale, a_zero), right = qn_factor_of(b, b_scale, b_zero);
    QN_FOR_EACH_TASK (task, p.tasks) {
        const qn_staged tile = qn_multiply_stack_tile(lines, &left, &right, &p, task, 0);
        if (p.in_words)
            qn_store_float_quads((qn_quad *)y, tile, p.alpha);
        else
            qn_store_floats(y, tile, p.alpha);
        qn_barrier();
    }
}

#endif
#endif
