/* Between a job's QN_STAGE_* arguments and the routines that produce codes. */
#ifndef QN_CPU_STAGE_H
#define QN_CPU_STAGE_H

#include "cpu/kernel.h"

static inline float qn_cpu_float_arg(const qn_cpu_job *job, int index) { return *(const float *)job->arg[index]; }

/* 0 for an argument left out. */
static inline int32_t qn_cpu_int_arg(const qn_cpu_job *job, int index) {
    return job->arg[index] ? *(const int32_t *)job->arg[index] : 0;
}

/* The stage of one share, for uint8 codes with the first scale and zero point. */
static inline qn_cpu_stage qn_cpu_stage_of(const qn_cpu_job *job, qn_bounds bounds, qn_cpu_share share) {
    return (qn_cpu_stage){
        .y = job->arg[QN_STAGE_Y],
        .pass = job->arg[QN_STAGE_PASS],
        .extremes = job->arg[QN_STAGE_RANGE] ? share.extremes : NULL,
        .code_type = QN_CODE_U8,
        .scale = qn_cpu_float_arg(job, QN_STAGE_SCALE),
        .zero = (float)qn_cpu_int_arg(job, QN_STAGE_ZERO),
        .bounds = bounds,
    };
}

static inline void qn_cpu_write_range(const qn_cpu_job *job, qn_cpu_extremes steps) {
    float *range = job->arg[QN_STAGE_RANGE];
    if (!range) return;
    range[0] = steps.least * qn_cpu_float_arg(job, QN_STAGE_SCALE);
    range[1] = steps.greatest * qn_cpu_float_arg(job, QN_STAGE_SCALE);
}

#endif
