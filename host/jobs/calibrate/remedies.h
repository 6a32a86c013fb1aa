/* The cheap remedies, which calibration applies where they help unless their options say otherwise.
 *
 * A remedy is fitted to a part of the calibration samples and tried on another part. The parts are small enough that
 * all of this takes less time than finding the ranges does. */
#ifndef QN_JOBS_CALIBRATE_REMEDIES_H
#define QN_JOBS_CALIBRATE_REMEDIES_H

#include "jobs/jobs.h"

typedef enum qn_remedy_time { QN_BEFORE_RANGES, QN_AFTER_RANGES } qn_remedy_time;

/* Each remedy of that time sets its key in `result` to whether it was applied, and if it was considered, adds what was
 * found to the list "remedies". The model's nodes and values may all be replaced. Unless it `is_fresh` from prepare, a
 * model without its quantizers may be no fit reference, as after training or for a QDQ file, and gets only the remedies
 * that are asked for. */
qn_status qn_apply_remedies(json_t *result, const qn_job *job, qn_graph *model, qn_remedy_time time, bool is_fresh);

/* Whether the model holds no ranges of activations: not yet, or because each run finds its own. */
bool qn_has_no_ranges(const qn_graph *model);

#endif
