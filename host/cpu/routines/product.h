/* The one loop behind GEMM, convolution and both its gradients, in float and on codes. A tile of c stays in registers
 * while the steps go by. */
#ifndef QN_CPU_ROUTINES_PRODUCT_H
#define QN_CPU_ROUTINES_PRODUCT_H

#include "cpu/routines/common.h"

enum { MAX_TILE_ROWS = 8 };

typedef enum product_kind { FLOATS, CODES, NARROW_CODES, FLOAT_LANES, CODE_LANES } product_kind;

/* Sums of floats and of codes are kept apart, or the compiler copies them from type to type at every step. */
typedef struct tile {
    vfloat floats[MAX_TILE_ROWS][QN_CPU_PANEL_VECTORS];
    vword words[MAX_TILE_ROWS][QN_CPU_PANEL_VECTORS];
} tile;

INLINE bool on_floats(product_kind kind) { return kind == FLOATS || kind == FLOAT_LANES; }
INLINE ptrdiff_t element_bytes(product_kind kind) {
    return kind == NARROW_CODES ? 1 : kind == CODES ? 4 / CODES_PER_WORD : 4;
}

INLINE int tile_rows(product_kind kind, int vectors) {
    if (vectors == 1 || VECTOR_REGISTERS > 16) return MAX_TILE_ROWS;
    /* Without VNNI, a product of codes needs a register of its own, and a narrow one needs two. */
    if (vectors == 2) return kind == NARROW_CODES ? 4 : 6;
    return (kind == CODES || kind == NARROW_CODES) && CODES_PER_WORD == 2 ? 3 : 4;
}

INLINE vfloat load_factor(const char *a, int vector, product_kind kind) {
    if (kind == FLOAT_LANES || kind == CODE_LANES) return v_load(a + vector * sizeof(vfloat));
    if (kind == FLOATS) return v_splat(*(const float *)a);
    int32_t word;
    memcpy(&word, a, sizeof word);
    return (vfloat)v_splat_int(word);
}

INLINE vword add_code_products(vword sum, vword a, vword b, product_kind kind) {
#if CODES_PER_WORD == 4
    if (kind == CODES) return v_dot_bytes(sum, a, b);
#elif defined(HAS_NARROW_PRODUCTS)
    if (kind == NARROW_CODES) return v_dot_narrow(sum, a, b);
#endif
    (void)kind;
    return v_dot_halves(sum, a, b);
}

INLINE void add_step(tile *sums, const char *const *row, ptrdiff_t offset, const char *b, product_kind kind,
                     int vectors) {
    const int rows = tile_rows(kind, vectors);
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++) {
            const vfloat x = load_factor(row[i] + offset, j, kind), w = v_load(b + j * sizeof(vfloat));
            if (on_floats(kind))
                sums->floats[i][j] = v_multiply_add(x, w, sums->floats[i][j]);
            else
                sums->words[i][j] = add_code_products(sums->words[i][j], (vword)x, (vword)w, kind);
        }
    }
}

/* Where the rows of one tile are read and written. */
typedef struct tile_place {
    const int *row_at, *out_at;
    float *c;
} tile_place;

/* Rows past the end repeat the last one, in `spare`: they compute the same sums and store them in the same place. */
INLINE tile_place place_tile(const qn_cpu_product *p, int first, int rows, int spare[2][MAX_TILE_ROWS]) {
    static const int in_order[MAX_TILE_ROWS] = {0, 1, 2, 3, 4, 5, 6, 7};
    const int *row_at = p->row_at + first, *out_at = p->out_at ? p->out_at + first : in_order;
    float *c = (float *)p->c + (p->out_at ? 0 : (ptrdiff_t)first * p->c_stride);
    const int last = p->rows - 1 - first;
    if (last >= rows - 1) return (tile_place){row_at, out_at, c};
    for (int i = 0; i < rows; i++) {
        spare[0][i] = row_at[QN_MIN(i, last)];
        spare[1][i] = out_at[QN_MIN(i, last)];
    }
    return (tile_place){spare[0], spare[1], c};
}

/* All of c is read before any is written, because of the repeated rows. */
INLINE void add_old_tile(tile *sums, tile_place place, ptrdiff_t stride, product_kind kind, int vectors) {
    const int rows = tile_rows(kind, vectors);
    UNROLLED for (int i = 0; i < rows; i++) {
        const float *c = place.c + place.out_at[i] * stride;
        UNROLLED for (int j = 0; j < vectors; j++, c += LANES) sums->floats[i][j] += v_load(c);
    }
}

INLINE void store_tile(const tile *sums, tile_place place, ptrdiff_t stride, int last_width, product_kind kind,
                       int vectors) {
    const int rows = tile_rows(kind, vectors);
    UNROLLED for (int i = 0; i < rows; i++) {
        float *c = place.c + place.out_at[i] * stride;
        UNROLLED for (int j = 0; j < vectors; j++, c += LANES) {
            const vfloat sum = on_floats(kind) ? sums->floats[i][j] : (vfloat)sums->words[i][j];
            store(c, sum, j == vectors - 1 ? last_width : LANES);
        }
    }
}

INLINE void multiply_tiles(const qn_cpu_product *p, product_kind kind, int vectors) {
    const int rows = tile_rows(kind, vectors), last_width = p->width - (vectors - 1) * LANES;
    vfloat initial[QN_CPU_PANEL_VECTORS];
    UNROLLED for (ptrdiff_t j = 0; j < vectors; j++) {
        const int n = j == vectors - 1 ? last_width : LANES;
        initial[j] = p->initial ? load((const float *)p->initial + j * LANES, n) : v_splat(0);
    }
    for (int first = 0; first < p->rows; first += rows) {
        int spare[2][MAX_TILE_ROWS];
        const tile_place place = place_tile(p, first, rows, spare);
        const char *row[MAX_TILE_ROWS], *b = p->b;
        tile sums;
        UNROLLED for (int i = 0; i < rows; i++) {
            row[i] = (const char *)p->a + place.row_at[i] * element_bytes(kind);
            UNROLLED for (int j = 0; j < vectors; j++) {
                if (on_floats(kind))
                    sums.floats[i][j] = initial[j];
                else
                    sums.words[i][j] = (vword)initial[j];
            }
        }
        for (int k = 0; k < p->steps; k++, b += vectors * sizeof(vfloat))
            add_step(&sums, row, p->step_at[k] * element_bytes(kind), b, kind, vectors);
        if (on_floats(kind) && p->accumulate) add_old_tile(&sums, place, p->c_stride, kind, vectors);
        if (last_width == LANES)
            store_tile(&sums, place, p->c_stride, LANES, kind, vectors);
        else
            store_tile(&sums, place, p->c_stride, last_width % LANES, kind, vectors);
    }
}

INLINE void multiply(const qn_cpu_product *product, product_kind kind) {
    if (product->width <= LANES)
        multiply_tiles(product, kind, 1);
    else if (product->width <= 2 * LANES)
        multiply_tiles(product, kind, 2);
    else
        multiply_tiles(product, kind, 3);
}

static void multiply_floats(const qn_cpu_product *product) { multiply(product, FLOATS); }
static void multiply_codes(const qn_cpu_product *product) { multiply(product, CODES); }
static void multiply_float_lanes(const qn_cpu_product *product) { multiply(product, FLOAT_LANES); }
static void multiply_code_lanes(const qn_cpu_product *product) { multiply(product, CODE_LANES); }

#endif
