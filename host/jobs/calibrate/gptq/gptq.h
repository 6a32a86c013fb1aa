/* Choosing grouped weights for what their layers compute on unlabelled samples, by GPTQ (Frantar et al., 2023) and by
 * activation-aware scaling.
 *
 * It is a method of the sweep, and so takes a block at a time. Each layer reads what the quantized model gives it, and
 * aims at what the float model has, so that it makes up for earlier errors too. */
#ifndef QN_JOBS_CALIBRATE_GPTQ_GPTQ_H
#define QN_JOBS_CALIBRATE_GPTQ_GPTQ_H

#include "jobs/jobs.h"

qn_status qn_check_gptq(const qn_graph *model, const qn_options *options);
/* Does what the options "gptq" and "scale-inputs" ask for, and sets "gptq" in `result`. A model whose weights have been
 * chosen or trained already gets only what is asked for by name. */
qn_status qn_job_gptq(json_t *result, const qn_job *job, qn_graph *model);

/* Whether it has done so, after which the model without its quantizers no longer shows what rounding costs. */
bool qn_has_had_gptq(const qn_graph *model);
/* Calibrates a model that is fresh from prepare, and leaves its weights as they are. */
qn_status qn_calibrate_without_gptq(const qn_job *job, qn_graph *model);

#endif
