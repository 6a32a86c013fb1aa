/* The routines of cpu/fixed_point.h. */
#ifndef QN_CPU_ROUTINES_FIXED_POINT_H
#define QN_CPU_ROUTINES_FIXED_POINT_H

#include "cpu/fixed_point.h"
#include "cpu/routines/functions.h"

enum { DY_WIDTH = 3 * LANES, X_WIDTH = 2 * LANES, FIXED_TILE_ROWS = 6, FIXED_VECTORS = QN_CPU_FIXED_COLUMNS / LANES };

/* The two rows of a step. A last row that is alone stands in for the second too, with a weight of 0. */
typedef struct row_pair {
    ptrdiff_t at[2];
    int shift[2];
    bool is_whole;
} row_pair;

INLINE row_pair pair_at(const qn_cpu_fixed_block *block, ptrdiff_t row) {
    const qn_cpu_fixed_rows *rows = block->rows;
    const ptrdiff_t next = QN_MIN(row + 1, rows->count - 1);
    return (row_pair){{rows->index[row] * block->stride, rows->index[next] * block->stride},
                      {rows->shift[row], rows->shift[next]},
                      next > row};
}

INLINE vfloat row_factor(const row_pair *pair, int which) {
    return v_splat(which == 0 || pair->is_whole ? 1.0F / (float)(1 << pair->shift[which]) : 0);
}

INLINE void store_step(uint32_t *panels, int width, ptrdiff_t step, size_t column, vword first, vword second) {
    uint32_t *panel = panels + column / width * width * QN_CPU_FIXED_STEPS;
    v_store(panel + step * width + column % width, (vfloat)((first & 0xFFFF) | second << 16));
}

typedef struct column_sizes {
    vfloat greatest, total, sum; /* the first of the shifted rows; the second of magnitudes */
} column_sizes;

INLINE void add_sizes(column_sizes *sizes, vfloat first, vfloat second, const vfloat factor[2]) {
    const vfloat shifted = v_max(magnitude(first) * factor[0], magnitude(second) * factor[1]);
    sizes->greatest = v_max(shifted, sizes->greatest);
    sizes->total += magnitude(first) + magnitude(second);
    sizes->sum += first + second;
}

/* The least power of two that keeps a column within 16 bits, and its products with any codes within 32. */
INLINE vfloat fixed_scale(const column_sizes *sizes) {
    const vfloat least = v_max(sizes->greatest * (1.0F / INT16_MAX), sizes->total * (UINT8_MAX / 2.1e9F));
    const vint bits = (vint)clamp(least, v_splat(0x1p-126F), v_splat(0x1p126F));
    return (vfloat)(((vword)bits + 0x7FFFFF) & 0x7F800000) + sizes->total * 0;
}

/* Adding 1.5 * 2^23 rounds to a whole number, which is then the low bits. */
INLINE vword round_to_word(vfloat x, vfloat factor) { return (vword)v_fma(x, factor, v_splat(0x1.8p23F)); }

static void pack_gradients(const qn_cpu_fixed_block *block, float *scales, float *sums, const float *dy) {
    const ptrdiff_t rows = block->rows->count, columns = block->columns;
    const ptrdiff_t padded = (ptrdiff_t)qn_round_up((size_t)columns, DY_WIDTH);
    uint32_t *const panels = block->panels;
    column_sizes sizes[FIXED_VECTORS] = {0};
    vfloat inverse[FIXED_VECTORS] = {0};
    for (ptrdiff_t row = 0; row < rows; row += 2) {
        const row_pair p = pair_at(block, row);
        const vfloat factor[2] = {row_factor(&p, 0), row_factor(&p, 1)};
        const vint has_second = v_splat_int(-(int32_t)p.is_whole);
        EACH_VECTOR(columns, add_sizes(&sizes[i / LANES], load(dy + p.at[0] + i, n),
                                       v_keep(has_second, load(dy + p.at[1] + i, n)), factor));
    }
    for (ptrdiff_t i = 0; i < padded; i += LANES) {
        const vfloat scale = fixed_scale(&sizes[i / LANES]);
        inverse[i / LANES] = 1 / scale;
        v_store(scales + i, scale);
        v_store(sums + i, sizes[i / LANES].sum);
    }
    for (ptrdiff_t row = 0; row < rows; row += 2) {
        const row_pair p = pair_at(block, row);
        const vfloat factor[2] = {row_factor(&p, 0), row_factor(&p, 1)};
        EACH_VECTOR(columns, store_step(panels, DY_WIDTH, row / 2, (size_t)i,
                                        round_to_word(load(dy + p.at[0] + i, n) * factor[0], inverse[i / LANES]),
                                        round_to_word(load(dy + p.at[1] + i, n) * factor[1], inverse[i / LANES])));
    }
}

/* The second of a lone row meets zeros in dy. */
static void pack_codes(const qn_cpu_fixed_block *block, const uint8_t *x, int32_t zero) {
    const ptrdiff_t rows = block->rows->count, columns = block->columns;
    uint32_t *const panels = block->panels;
    for (ptrdiff_t row = 0; row < rows; row += 2) {
        const row_pair p = pair_at(block, row);
        for (ptrdiff_t i = 0; i < columns; i += LANES)
            store_step(panels, X_WIDTH, row / 2, (size_t)i, (vword)(v_load_u8(x + p.at[0] + i) - zero) << p.shift[0],
                       (vword)(v_load_u8(x + p.at[1] + i) - zero) << p.shift[1]);
    }
}

INLINE void add_row(vword sums[2], vword gradient, const vword codes[2]) {
#if CODES_PER_WORD == 2
    /* In the compiler's order, additions take the multipliers' turns more often. */
    vword product;
    __asm__("vpmaddwd %4, %2, %3\n\tvpmaddwd %5, %2, %2\n\tvpaddd %3, %0, %0\n\tvpaddd %2, %1, %1"
            : "+x"(sums[0]), "+x"(sums[1]), "+&x"(gradient), "=&x"(product)
            : "x"(codes[0]), "x"(codes[1]));
#else
    UNROLLED for (int j = 0; j < 2; j++) sums[j] = v_dot_halves(sums[j], gradient, codes[j]);
#endif
}

/* Rows of a panel of dy past the end of c hold anything, and their sums are dropped. Fetches a word of `ahead` for each
 * step. */
INLINE void multiply_fixed_tile(const qn_cpu_fixed_product *p, ptrdiff_t row, ptrdiff_t column, const uint32_t *ahead) {
    const uint32_t *dy = p->dy + row, *x = p->x + column * QN_CPU_FIXED_STEPS;
    float *const c = p->c + row * p->matrix.stride + column;
    vword sums[FIXED_TILE_ROWS][2] = {0};
    UNROLLED for (ptrdiff_t i = 0; i < FIXED_TILE_ROWS; i++) {
        if (row + i < p->matrix.rows) __builtin_prefetch(c + i * p->matrix.stride, 1);
    }
    qn_cpu_fetch(ahead, sizeof *ahead * p->steps);
    _Pragma("GCC unroll 4") for (int step = 0; step < p->steps; step++, dy += DY_WIDTH, x += X_WIDTH) {
        const vword codes[2] = {(vword)v_load(x), (vword)v_load(x + LANES)};
        UNROLLED for (int i = 0; i < FIXED_TILE_ROWS; i++) add_row(sums[i], (vword)v_splat_int((int32_t)dy[i]), codes);
    }
    UNROLLED for (ptrdiff_t i = 0; i < FIXED_TILE_ROWS; i++) {
        if (row + i >= p->matrix.rows) break;
        const vfloat scale = v_splat(p->scales[row + i] * p->factor);
        UNROLLED for (ptrdiff_t j = 0; j < 2; j++) {
            float *to = c + i * p->matrix.stride + j * LANES;
            v_store(to, v_fma(v_to_float((vint)sums[i][j]), scale, p->accumulate ? v_load(to) : v_splat(0)));
        }
    }
}

static void multiply_fixed(const qn_cpu_fixed_product *product) {
    const qn_cpu_fixed_product p = *product;
    ptrdiff_t tiles = 0;
    for (ptrdiff_t column = 0; column < p.matrix.columns; column += X_WIDTH)
        for (ptrdiff_t row = 0; row < p.matrix.rows; row += FIXED_TILE_ROWS)
            multiply_fixed_tile(&p, row, column, p.next_dy + tiles++ % DY_WIDTH * p.steps);
}

static const qn_cpu_fixed_routines fixed_routines = {pack_gradients, pack_codes, multiply_fixed};

#endif
