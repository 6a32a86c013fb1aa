/* What the checks do for weights in groups. */
#ifndef QN_JOBS_VERIFY_GROUPED_WEIGHTS_H
#define QN_JOBS_VERIFY_GROUPED_WEIGHTS_H

#include "jobs/verify/checks.h"

/* Each such matrix of the prepared model must be the same in the other, weight for weight, however it is stored. This
 * runs single nodes of both plans. */
qn_status qn_compare_grouped_weights(qn_finding *finding, qn_program *prepared, qn_program *deployed);

/* Each such matrix must be a constant with finite values. Counts the products that have one, and those of them that
 * run on integers. */
qn_status qn_check_grouped_layers(qn_finding *finding, int *layers, int *on_integers, const qn_program *deployed);

#endif
