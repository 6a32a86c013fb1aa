/* Finding where a quantized model loses accuracy, winning it back, and showing both. */
#ifndef QN_JOBS_ANALYSIS_ANALYSIS_H
#define QN_JOBS_ANALYSIS_ANALYSIS_H

#include "jobs/analysis/owners.h"
#include "jobs/reference.h"

/* Fills in the owners' errors and ranking, on as many of the job's first samples as is affordable. */
qn_status qn_rank_layers(qn_owners *owners, const qn_job *job, const qn_graph *prepared);
/* The same, which also leaves the caller the model's results in float. `budget` has the option "sensitivity-runs", or
 * is NULL for its default; each layer that is tried alone counts as `runs_for_each` of those. */
qn_status qn_rank_layers_against(qn_owners *owners, qn_reference *reference, const qn_job *job,
                                 const qn_graph *prepared, const qn_options *budget, int runs_for_each);
/* Compares what qn_make_variant makes with the reference. */
qn_status qn_try_variant(qn_score *out, qn_reference *reference, const qn_owners *owners, qn_variant variant,
                         qn_layer_span layers);
/* The result "sensitivity", for a calibrated model. */
qn_status qn_job_sensitivity(json_t **out, const qn_job *job, const qn_graph *prepared);
/* Adds each activation's histogram to `tensors`, and gives each owner's entry in `clipped` the greatest fraction of
 * values that one of its quantizers clips. */
qn_status qn_list_histograms(json_t *tensors, double *clipped, const qn_job *job, const qn_owners *owners);

/* One way to quantize a model, and what it gives. */
typedef struct qn_candidate {
    qn_options *options; /* with which `quantize` makes the same without searching */
    qn_graph *prepared, *teacher;
    json_t *calibration, *training; /* those jobs' results; the latter may be NULL */
} qn_candidate;

void qn_candidate_release(qn_candidate *candidate);
/* Tries ways to quantize `model` until one passes the gate on the job's own samples. The caller releases *chosen, which
 * is that one, or else the closest. */
qn_status qn_job_search(json_t **out, qn_candidate *chosen, const qn_job *job, const qn_graph *model);

/* Adds "sensitivity" to the result of `quantize` or `verify`, and writes the report that the options name, if they do.
 * `prepared` may be NULL. */
qn_status qn_report_quantization(json_t *result, const qn_job *job, const qn_graph *model, const qn_graph *prepared);
qn_status qn_report_verification(json_t *result, const qn_job *job, const qn_graph *prepared, const qn_graph *int8);

#endif
