/* Sums over the rows that a site reads in the quantized model. Padding and repeated samples do not count. */
#ifndef QN_JOBS_CALIBRATE_GPTQ_MOMENTS_H
#define QN_JOBS_CALIBRATE_GPTQ_MOMENTS_H

#include "jobs/calibrate/gptq/site.h"
#include "jobs/calibrate/reconstruct/sweep.h"

enum { QN_SAMPLE_HALVES = 2 };

/* Its matrices have a row for each input. Zero it first, and release it whatever happens. */
typedef struct qn_moments {
    int64_t rows;
    qn_matrix hessian; /* X'X, on and above the diagonal */
    /* X'L for each half of the batches, where L is what the site's target lacks of the float model's, as long as the
     * site's own weights are not rounded. */
    qn_matrix lack[QN_SAMPLE_HALVES];
} qn_moments;

/* With `only_diagonal`, the rest of the Hessian is 0, and `lack` has no columns. */
qn_status qn_measure_moments(qn_moments *out, const qn_sweep *sweep, const qn_site *site, bool only_diagonal,
                             qn_multiplier *multiplier);
void qn_moments_release(qn_moments *moments);

#endif
