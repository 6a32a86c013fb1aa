/* Activation-aware scaling. An input whose errors cost much is made smaller, and its weights larger, so that the steps
 * of their groups are finer for them. The factors go into the norm or the layer that makes the input, and so are free.
 */
#ifndef QN_JOBS_CALIBRATE_GPTQ_INPUT_SCALING_H
#define QN_JOBS_CALIBRATE_GPTQ_INPUT_SCALING_H

#include "jobs/calibrate/gptq/system.h"
#include "passes/equalize/equalize.h"

/* Traces the model's channels, once for all sites. The caller releases `channels` whatever happens. */
qn_status qn_prepare_input_scaling(qn_equalization *channels, qn_graph *model);
/* Changes the model and the system, if the site alone reads channels that its block makes. */
qn_status qn_scale_inputs(bool *is_scaled, qn_equalization *channels, const qn_model_block *block, const qn_site *site,
                          const qn_site_system *system);

#endif
