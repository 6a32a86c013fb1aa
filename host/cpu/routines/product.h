/* The one loop behind GEMM, convolution and both its gradients, in float and on codes. A tile of c stays in registers
 * while the steps go by. */
#ifndef QN_CPU_ROUTINES_PRODUCT_H
#define QN_CPU_ROUTINES_PRODUCT_H

#include "cpu/routines/common.h"

enum { MAX_TILE_ROWS = 8 };

typedef enum product_kind { FLOATS, CODES, FLOAT_LANES, CODE_LANES } product_kind;

/* Sums of floats and of codes are kept apart, or the compiler copies them from type to type at every step. */
typedef struct tile {
    vfloat floats[MAX_TILE_ROWS][QN_CPU_PANEL_VECTORS];
    vword words[MAX_TILE_ROWS][QN_CPU_PANEL_VECTORS];
} tile;

INLINE bool on_floats(product_kind kind) { return kind == FLOATS || kind == FLOAT_LANES; }
INLINE ptrdiff_t element_bytes(product_kind kind) { return kind == CODES ? 4 / CODES_PER_WORD : 4; }

INLINE int tile_rows(int vectors) {
    if (vectors == 1 || VECTOR_REGISTERS > 16) return MAX_TILE_ROWS;
    return vectors == 2 ? 6 : 4;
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
#endif
    (void)kind;
    return v_dot_halves(sum, a, b);
}

INLINE void add_step(tile *sums, const char *const *row, ptrdiff_t offset, const char *b, product_kind kind,
                     int vectors) {
    const int rows = tile_rows(vectors);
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

INLINE void store_tile(const qn_cpu_product *p, const tile *sums, int first, product_kind kind, int vectors) {
    const int rows = tile_rows(vectors), last_width = p->width - (vectors - 1) * LANES;
    UNROLLED for (int i = 0; i < rows; i++) {
        if (first + i >= p->rows) break;
        float *c = (float *)p->c + (ptrdiff_t)(p->out_at ? p->out_at[first + i] : first + i) * p->c_stride;
        UNROLLED for (int j = 0; j < vectors; j++, c += LANES) {
            vfloat sum = on_floats(kind) ? sums->floats[i][j] : (vfloat)sums->words[i][j];
            if (on_floats(kind) && p->accumulate) sum += v_load(c);
            store(c, sum, j == vectors - 1 ? last_width : LANES);
        }
    }
}

INLINE void multiply_tiles(const qn_cpu_product *product, const vfloat *initial, product_kind kind, int vectors) {
    const qn_cpu_product p = *product; /* a copy, which the stores cannot change */
    const int rows = tile_rows(vectors);
    for (int first = 0; first < p.rows; first += rows) {
        const char *row[MAX_TILE_ROWS];
        tile sums;
        /* Rows past the end repeat the last one, and are not stored. */
        UNROLLED for (int i = 0; i < rows; i++) {
            row[i] = (const char *)p.a + p.row_at[QN_MIN(first + i, p.rows - 1)] * element_bytes(kind);
            UNROLLED for (int j = 0; j < vectors; j++) {
                if (on_floats(kind))
                    sums.floats[i][j] = initial[j];
                else
                    sums.words[i][j] = (vword)initial[j];
            }
        }
        const char *b = p.b;
        for (int k = 0; k < p.steps; k++, b += vectors * sizeof(vfloat))
            add_step(&sums, row, p.step_at[k] * element_bytes(kind), b, kind, vectors);
        store_tile(&p, &sums, first, kind, vectors);
    }
}

INLINE void multiply(const qn_cpu_product *product, product_kind kind) {
    vfloat initial[QN_CPU_PANEL_VECTORS] = {{0}};
    if (product->initial)
        EACH_VECTOR(product->width, initial[i / LANES] = load((const float *)product->initial + i, n));
    if (product->width <= LANES)
        multiply_tiles(product, initial, kind, 1);
    else if (product->width <= 2 * LANES)
        multiply_tiles(product, initial, kind, 2);
    else
        multiply_tiles(product, initial, kind, 3);
}

static void multiply_floats(const qn_cpu_product *product) { multiply(product, FLOATS); }
static void multiply_codes(const qn_cpu_product *product) { multiply(product, CODES); }
static void multiply_float_lanes(const qn_cpu_product *product) { multiply(product, FLOAT_LANES); }
static void multiply_code_lanes(const qn_cpu_product *product) { multiply(product, CODE_LANES); }

#endif
