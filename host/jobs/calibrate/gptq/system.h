/* A site's least-squares problem, in the triangular form of reconstruct/nearest_plane.h. */
#ifndef QN_JOBS_CALIBRATE_GPTQ_SYSTEM_H
#define QN_JOBS_CALIBRATE_GPTQ_SYSTEM_H

#include "jobs/calibrate/gptq/moments.h"

/* Its rows are the inputs in the order in which they are rounded, backwards. A group's stay together, and a short
 * group comes last. Zero it first, and release it whatever happens. */
typedef struct qn_site_system {
    int64_t *input_of; /* each row's */
    qn_matrix factor;  /* U */
    /* z, with a column for each output. If the site's target is its input, this has a column for each of those instead,
     * and a layer's z is its product with the layer's weights. It may have none, and z is then 0. */
    qn_matrix lack;
} qn_site_system;

qn_status qn_site_system_create(qn_site_system *out, const qn_site *site, const qn_moments *moments,
                                qn_multiplier *multiplier);
/* Makes it the system of inputs that have been multiplied by these. */
void qn_site_system_scale(const qn_site_system *system, const qn_site *site, const float *factors);
void qn_site_system_release(qn_site_system *system);

#endif
