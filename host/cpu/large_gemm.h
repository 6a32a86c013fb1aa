/* gemm where a is worth copying: a piece of it at a time is staged in the order that the product reads it. */
#ifndef QN_CPU_LARGE_GEMM_H
#define QN_CPU_LARGE_GEMM_H

#include "cpu/kernel.h"

typedef struct qn_cpu_large_gemm qn_cpu_large_gemm;

/* Leaves *out NULL for a call that is too small, or whose rows of y are not whole vectors. */
qn_status qn_cpu_plan_large_gemm(qn_cpu_large_gemm **out, qn_cpu_setup *setup);
void qn_cpu_run_large_gemm(const qn_cpu_job *job, qn_cpu_large_gemm *plan);

#endif
