/* Verification as the main job asks for it. */
#ifndef QN_JOBS_VERIFY_VERIFY_H
#define QN_JOBS_VERIFY_VERIFY_H

#include "jobs/reference.h"
#include "quant/target.h"

/* The model that was quantized, and the samples that the gate takes. */
typedef struct qn_baseline {
    const qn_job *job;
    const qn_graph *model;
    qn_reference *results; /* on those; if it is still zeroed, it is filled in when needed */
    /* If this is a zeroed score, verification may leave there what comparing the int8 model with `results` gives, and
     * so save its caller a pass. It then counts samples. The verified samples must be the first of the job's, and
     * `results` be filled in. */
    qn_score *int8;
} qn_baseline;

/* As qn_job_verify. With a baseline, the runtime's own outputs and speed are held against that. */
qn_status qn_job_verify_against(json_t **out, const qn_job *job, const qn_graph *prepared, const qn_graph *int8,
                                const qn_baseline *baseline);
/* Refuses a "runtime-library" that cannot be loaded, before long work is spent. */
qn_status qn_check_runtime_library(const qn_target *target, const qn_options *options);

#endif
