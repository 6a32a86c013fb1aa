/* Sums, and work by column. Callers keep the runs short, and add their results in double. */
#ifndef QN_CPU_ROUTINES_COLUMNS_H
#define QN_CPU_ROUTINES_COLUMNS_H

#include "cpu/routines/common.h"

static float sum(const float *x, int count) {
    vfloat even = {0}, odd = {0};
    ptrdiff_t done = 0;
    for (; count - done >= (ptrdiff_t)2 * LANES; done += (ptrdiff_t)2 * LANES) {
        even += v_load(x + done);
        odd += v_load(x + done + LANES);
    }
    EACH_VECTOR(count - done, even += load(x + done + i, n));
    even += odd;
    float total = 0;
    for (int i = 0; i < LANES; i++) total += even[i];
    return total;
}

/* Rows alternate between two sums, so that an addition need not wait for the last one. */
INLINE vfloat sum_down(const float *x, qn_cpu_matrix matrix, int n) {
    vfloat total = {0}, other = {0};
    ptrdiff_t row = 0;
    for (; row + 1 < matrix.rows; row += 2) {
        total += load(x + row * matrix.stride, n);
        other += load(x + (row + 1) * matrix.stride, n);
    }
    return total + (row < matrix.rows ? other + load(x + row * matrix.stride, n) : other);
}

static void sum_columns(float *sums, const float *x, qn_cpu_matrix matrix) {
    EACH_VECTOR(matrix.columns, store(sums + i, sum_down(x + i, matrix, n), n));
}

INLINE void pack_vectors(float *packed, float *sums, const float *x, qn_cpu_matrix matrix, int vectors) {
    const int last_width = matrix.columns - (vectors - 1) * LANES;
    vfloat total[QN_CPU_PANEL_VECTORS] = {{0}};
    for (ptrdiff_t row = 0; row < matrix.rows; row++) {
        UNROLLED for (ptrdiff_t j = 0; j < vectors; j++, packed += LANES) {
            const vfloat value = load(x + row * matrix.stride + j * LANES, j == vectors - 1 ? last_width : LANES);
            v_store(packed, value);
            total[j] += value;
        }
    }
    UNROLLED for (ptrdiff_t j = 0; j < vectors; j++) v_store(sums + j * LANES, total[j]);
}

static void pack_rows(float *packed, float *sums, const float *x, qn_cpu_matrix matrix) {
    if (matrix.columns <= LANES)
        pack_vectors(packed, sums, x, matrix, 1);
    else if (matrix.columns <= 2 * LANES)
        pack_vectors(packed, sums, x, matrix, 2);
    else
        pack_vectors(packed, sums, x, matrix, 3);
}

INLINE void moments_down(float *sums, float *products, const float *x, vfloat center, const float *dy,
                         qn_cpu_matrix matrix, int n) {
    vfloat total = {0}, product = {0}, other_product = {0};
    for (ptrdiff_t row = 0; row < matrix.rows; row++) {
        const vfloat d = load(x + row * matrix.stride, n) - center, e = dy ? load(dy + row * matrix.stride, n) : d;
        const vfloat next = v_multiply_add(e, d, other_product);
        total += e;
        other_product = product;
        product = next;
    }
    store(sums, total, n);
    store(products, product + other_product, n);
}

static void column_moments(float *sums, float *products, const float *x, const float *center, const float *dy,
                           qn_cpu_matrix matrix) {
    EACH_VECTOR(matrix.columns,
                moments_down(sums + i, products + i, x + i, load(center + i, n), dy ? dy + i : NULL, matrix, n));
}

INLINE vfloat normalize_vector(const float *x, const float *dy, const qn_cpu_affine *f, ptrdiff_t i, int n) {
    const vfloat y =
        v_multiply_add(load(x + i, n) - load(f->center + i, n), load(f->slope + i, n), load(f->offset + i, n));
    return dy ? v_multiply_add(load(dy + i, n), load(f->gain + i, n), y) : y;
}

static void normalize(float *y, const float *x, const float *dy, const qn_cpu_affine *affine, qn_cpu_matrix matrix) {
    const qn_cpu_affine f = *affine;
    for (ptrdiff_t row = 0, at = 0; row < matrix.rows; row++, at += matrix.stride)
        EACH_VECTOR(matrix.columns, store(y + at + i, normalize_vector(x + at, dy ? dy + at : NULL, &f, i, n), n));
}

INLINE vfloat abs_max_down(const float *x, qn_cpu_matrix matrix, int n) {
    vfloat greatest = v_splat(0);
    for (int row = 0; row < matrix.rows; row++) {
        const vfloat size = (vfloat)((vint)load(x + row * matrix.stride, n) & INT32_MAX);
        greatest = v_max(v_keep(size < INFINITY, size), greatest);
    }
    return greatest;
}

static void abs_max_columns(float *greatest, const float *x, qn_cpu_matrix matrix) {
    EACH_VECTOR(matrix.columns, store(greatest + i, abs_max_down(x + i, matrix, n), n));
}

#endif
