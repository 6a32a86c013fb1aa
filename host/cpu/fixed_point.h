/* The gradient for the weights of a pointwise layer whose input is codes, as a product of 16-bit integers. The codes
 * are exact there, and dy is rounded, with a scale for each channel in each stretch of rows.
 *
 * One row, such as that of a class token, often has a far greater gradient than the rest, and would take their digits.
 * So each row of dy is divided by a power of two, and the same row of x, which has bits to spare, multiplied. */
#ifndef QN_CPU_FIXED_POINT_H
#define QN_CPU_FIXED_POINT_H

#include "cpu/kernel.h"

/* A panel is [step][column], and a step holds two rows in each word. Panels of dy are 3 vectors wide, those of x 2. */
enum {
    QN_CPU_FIXED_ROWS = 256, /* of a stretch, at most */
    QN_CPU_FIXED_STEPS = QN_CPU_FIXED_ROWS / 2,
    QN_CPU_FIXED_COLUMNS = 384, /* that are packed at a time, at most */
    /* A shifted row is rounded more coarsely. At the root of the stretch, it errs as much as all the others together.
     */
    QN_CPU_FIXED_GREATEST_SHIFT = 4,
};

/* The rows of a stretch that have a gradient. Padding has none, nor have tokens that the loss does not depend on. */
typedef struct qn_cpu_fixed_rows {
    int count;
    uint8_t index[QN_CPU_FIXED_ROWS], shift[QN_CPU_FIXED_ROWS];
} qn_cpu_fixed_rows;

/* Some columns of one stretch, to be packed into whole panels. */
typedef struct qn_cpu_fixed_block {
    uint32_t *panels;
    const qn_cpu_fixed_rows *rows;
    ptrdiff_t columns, stride;
} qn_cpu_fixed_block;

/* c[i][j] = factor * scales[i] * the sum over the steps of dy[i] . x[j], for a panel of dy and some panels of x. */
typedef struct qn_cpu_fixed_product {
    const uint32_t *dy, *x;
    const uint32_t *next_dy; /* a panel that is fetched into the cache meanwhile */
    const float *scales;
    float factor, *c;
    qn_cpu_matrix matrix; /* c, whose columns are whole panels */
    int steps;
    bool accumulate;
} qn_cpu_fixed_product;

typedef struct qn_cpu_fixed_routines {
    /* Also gives each column's scale, which is NaN if the column is not finite, and its sum; both for whole panels. */
    void (*pack_gradients)(const qn_cpu_fixed_block *block, float *scales, float *sums, const float *dy);
    void (*pack_codes)(const qn_cpu_fixed_block *block, const uint8_t *x, int32_t zero);
    void (*multiply)(const qn_cpu_fixed_product *product);
} qn_cpu_fixed_routines;

typedef struct qn_cpu_fixed_gradient qn_cpu_fixed_gradient;

/* For a call of conv_grad_weight. *out is NULL unless the call may round, and this way suits it. */
qn_status qn_cpu_plan_fixed_gradient(qn_cpu_fixed_gradient **out, qn_cpu_setup *setup);
void qn_cpu_run_fixed_gradient(const qn_cpu_job *job, const qn_cpu_fixed_gradient *plan);

#endif
