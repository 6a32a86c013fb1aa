/* Finding where a quantized model loses accuracy, winning it back, and showing both. */
#ifndef QN_JOBS_ANALYSIS_ANALYSIS_H
#define QN_JOBS_ANALYSIS_ANALYSIS_H

#include "jobs/analysis/owners.h"

/* Fills in the owners' errors and ranking, on as many of the job's first samples as is affordable. */
qn_status qn_rank_layers(qn_owners *owners, const qn_job *job, const qn_graph *prepared);
/* The result "sensitivity", for a calibrated model. */
qn_status qn_job_sensitivity(json_t **out, const qn_job *job, const qn_graph *prepared);
/* Adds each activation's histogram to `tensors`, and gives each owner's entry in `clipped` the greatest share of
 * values that one of its quantizers clips. */
qn_status qn_list_histograms(json_t *tensors, double *clipped, const qn_job *job, const qn_owners *owners);

/* Tries ways to quantize `model` until it loses at most `limit` on the job's first samples. The caller destroys
 * *chosen: the job's options, changed to those that came closest. */
qn_status qn_job_search(json_t **out, qn_options **chosen, const qn_job *job, const qn_graph *model, double limit);
/* False for an option that only says how to search, or what else to write. */
bool qn_option_shapes_result(const char *key);
/* Writes a configuration file with which `quantize` does the same again. `eval_data` may be NULL. */
qn_status qn_write_config(const char *path, const qn_job *job, const qn_graph *model, const qn_data *eval_data);

/* Adds "sensitivity" to the result of `quantize` or `verify`, and writes the report that the options name, if they do.
 * `prepared` may be NULL. */
qn_status qn_report_quantization(json_t *result, const qn_job *job, const qn_graph *model, const qn_graph *prepared);
qn_status qn_report_verification(json_t *result, const qn_job *job, const qn_graph *prepared, const qn_graph *int8);

#endif
