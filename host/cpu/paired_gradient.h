/* conv_grad_weight as a paired product: dw is the transposed dy times a matrix whose rows are the patches of x. */
#ifndef QN_CPU_PAIRED_GRADIENT_H
#define QN_CPU_PAIRED_GRADIENT_H

#include "cpu/large_gemm.h"

/* Leaves *out NULL if the level or the call's shape does not suit it. */
qn_status qn_cpu_plan_paired_gradient(qn_cpu_large_gemm **out, qn_cpu_setup *setup);
void qn_cpu_run_paired_gradient(const qn_cpu_job *job, qn_cpu_large_gemm *plan);

#endif
