/* Float products that pass over the zeros of a. One row at a time meets several panels, so that there are enough sums
 * in registers, and the steps that it takes are the bits of a word. */
#ifndef QN_CPU_ROUTINES_SPARSE_H
#define QN_CPU_ROUTINES_SPARSE_H

#include "cpu/conv_routines.h"
#include "cpu/routines/common.h"

#ifdef HAS_LANE_BITS

enum { SPARSE_VECTORS = 2 * QN_CPU_SPARSE_PANELS };

INLINE uint64_t mark_row(const float *a, int steps) {
    uint64_t marks = 0;
    UNROLLED for (int k = 0; k < QN_CPU_SPARSE_STEPS; k += LANES) {
        if (k < steps) marks |= (uint64_t)v_lane_bits(v_load(a + k) != 0) << k;
    }
    return marks;
}

static int mark_nonzeros(uint64_t *marks, const qn_cpu_product *product) {
    const qn_cpu_product p = *product;
    const float *a = (const float *)p.a + p.step_at[0];
    int count = 0;
    for (int i = 0; i < p.rows; i++) {
        marks[i] = mark_row(a + p.row_at[i], p.steps);
        count += __builtin_popcountll(marks[i]);
    }
    return count;
}

INLINE void multiply_marked_row(float *c, const float *start, const float *a, const float *const *panel,
                                uint64_t marks) {
    vfloat sums[SPARSE_VECTORS];
    UNROLLED for (ptrdiff_t j = 0; j < SPARSE_VECTORS; j++) sums[j] = v_load(start + j * LANES);
    for (; marks; marks &= marks - 1) {
        const ptrdiff_t k = __builtin_ctzll(marks);
        const vfloat x = v_splat(a[k]);
        UNROLLED for (ptrdiff_t j = 0; j < SPARSE_VECTORS; j++) {
            sums[j] = v_multiply_add(x, v_load(panel[j / 2] + (2 * k + j % 2) * LANES), sums[j]);
        }
    }
    UNROLLED for (ptrdiff_t j = 0; j < SPARSE_VECTORS; j++) v_store(c + j * LANES, sums[j]);
}

static void multiply_marked(const qn_cpu_product *product, const uint64_t *marks, ptrdiff_t panel_pitch) {
    static const float zeros[SPARSE_VECTORS * LANES];
    const qn_cpu_product p = *product;
    const float *a = (const float *)p.a + p.step_at[0], *initial = p.initial ? p.initial : zeros;
    const float *panel[QN_CPU_SPARSE_PANELS];
    UNROLLED for (ptrdiff_t j = 0; j < QN_CPU_SPARSE_PANELS; j++) panel[j] = (const float *)p.b + j * panel_pitch;
    for (int i = 0; i < p.rows; i++) {
        float *c = (float *)p.c + (ptrdiff_t)(p.out_at ? p.out_at[i] : i) * p.c_stride;
        multiply_marked_row(c, p.accumulate ? c : initial, a + p.row_at[i], panel, marks[i]);
    }
}

#endif
#endif
