/* One pass through the samples, which all checks share: each batch is loaded once, and the deployed program makes one
 * run on its own results. */
#ifndef QN_JOBS_VERIFY_PASS_H
#define QN_JOBS_VERIFY_PASS_H

#include "jobs/verify/checks.h"

/* The checks have begun. Where it can, it also evaluates the int8 model for the baseline, on the same runs. */
qn_status qn_verify_samples(const qn_verification *verification, qn_checking *const *checks, int count);

#endif
