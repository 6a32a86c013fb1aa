/* Reconstruction: choosing the codes of a calibrated model's weights, and its biases, for what its layers compute on
 * unlabelled samples. A method is a function that changes one block, and a row in reconstruct.c. */
#ifndef QN_JOBS_CALIBRATE_RECONSTRUCT_RECONSTRUCT_H
#define QN_JOBS_CALIBRATE_RECONSTRUCT_RECONSTRUCT_H

#include "jobs/calibrate/reconstruct/sweep.h"

qn_block_reconstruction qn_compensate_rounding, qn_learn_rounding;

/* Whether a prepared model has a layer whose codes it could set. */
bool qn_can_reconstruct(const qn_graph *model);
qn_status qn_check_reconstruction(const qn_options *options);
/* Does what the option "reconstruct" asks for, if anything, and sets "reconstruction" in `result`. */
qn_status qn_job_reconstruct(json_t *result, const qn_job *job, qn_graph *model);

#endif
