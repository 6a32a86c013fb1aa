/* A matrix product whose operands are worth copying: they are laid out in the order in which the product reads them. */
#ifndef QN_CPU_LARGE_GEMM_H
#define QN_CPU_LARGE_GEMM_H

#include "cpu/kernel.h"

typedef struct qn_cpu_large_gemm qn_cpu_large_gemm;

/* Writes columns [first, first + count) of one row of b. */
typedef void qn_cpu_make_row(const qn_cpu_job *job, float *values, int row, int first, int count);

typedef struct qn_cpu_gemm_operands {
    float *y;
    const float *a, *b, *bias;
    qn_cpu_make_row *make_b; /* in place of a b that is not transposed; or NULL */
    float *row_sums;         /* of a transposed a; may be NULL */
} qn_cpu_gemm_operands;

/* Whether the level has a paired product that takes this shape. */
bool qn_cpu_suits_paired(const qn_cpu_level *level, const qn_gemm_params *shape);
/* `b_slot` is the call's argument for b. A paired product has no bias. Leaves *out NULL for a product that is too
 * small, has a factor, or has rows of y that are not whole vectors. */
qn_status qn_cpu_plan_large_gemm(qn_cpu_large_gemm **out, qn_cpu_setup *setup, const qn_gemm_params *shape, int b_slot,
                                 bool paired);
void qn_cpu_run_large_gemm(const qn_cpu_job *job, qn_cpu_large_gemm *plan, qn_cpu_gemm_operands operands);

#endif
