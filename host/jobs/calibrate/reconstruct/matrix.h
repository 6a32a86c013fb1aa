/* Matrices in the host's memory, whose products the device computes. */
#ifndef QN_JOBS_CALIBRATE_RECONSTRUCT_MATRIX_H
#define QN_JOBS_CALIBRATE_RECONSTRUCT_MATRIX_H

#include "base/tensor.h"
#include "device/device.h"

/* A view. Its rows lie `stride` elements apart. */
typedef struct qn_matrix {
    float *values;
    int64_t rows, columns, stride;
    bool is_transposed; /* only as an operand of a product, which then takes its transpose */
} qn_matrix;

/* Zeros; the caller frees `values`. */
qn_status qn_matrix_create(qn_matrix *out, int64_t rows, int64_t columns);

/* The tensor has two axes, and holds floats. */
static inline qn_matrix qn_matrix_of(const qn_tensor *t) {
    return (qn_matrix){t->values, t->shape.dim[0], t->shape.dim[1], t->shape.dim[1], false};
}

static inline float *qn_matrix_row(qn_matrix m, int64_t row) { return m.values + row * m.stride; }

static inline qn_matrix qn_matrix_rows(qn_matrix m, int64_t first, int64_t end) {
    return (qn_matrix){qn_matrix_row(m, first), end - first, m.columns, m.stride, false};
}

static inline qn_matrix qn_matrix_columns(qn_matrix m, int64_t first, int64_t end) {
    return (qn_matrix){m.values + first, m.rows, end - first, m.stride, false};
}

static inline qn_matrix qn_transposed(qn_matrix m) {
    m.is_transposed = true;
    return m;
}

/* Memory that grows to the largest product. Zero it, set the device, and release it whatever happens. */
typedef struct qn_multiplier {
    qn_device *device;
    qn_buffer *operand[3], *workspace;
    float *staging;
    size_t staging_count;
} qn_multiplier;

void qn_multiplier_release(qn_multiplier *multiplier);
/* y += alpha * a b */
qn_status qn_add_product(qn_multiplier *multiplier, qn_matrix y, float alpha, qn_matrix a, qn_matrix b);

#endif
