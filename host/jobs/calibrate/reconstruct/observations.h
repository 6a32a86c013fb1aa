/* Observations of a layer: at places spread evenly over all samples, the inputs that one sum takes in the quantized
 * model, and the outputs that the float model has there. */
#ifndef QN_JOBS_CALIBRATE_RECONSTRUCT_OBSERVATIONS_H
#define QN_JOBS_CALIBRATE_RECONSTRUCT_OBSERVATIONS_H

#include "jobs/calibrate/reconstruct/matrix.h"
#include "jobs/calibrate/reconstruct/sweep.h"

/* Both have a column for each place. Zero it first, and free both whatever happens. */
typedef struct qn_observations {
    qn_matrix inputs;  /* group by group, each in the order of the runtime's sum: by tap, and within that by channel */
    qn_matrix outputs; /* a row for each channel */
} qn_observations;

/* At about `wanted` places, or at all if there are fewer. */
qn_status qn_observe_layer(qn_observations *out, const qn_sweep *sweep, qn_node *layer, int64_t wanted);

#endif
