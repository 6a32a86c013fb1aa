/* An integer layer that ends in float differs from its simulation by the rounding of a float sum. Float operators after
 * it can enlarge that without limit, as a sum does that cancels. So the two are compared at the layer itself. */
#ifndef QN_JOBS_VERIFY_SUM_UNITS_H
#define QN_JOBS_VERIFY_SUM_UNITS_H

#include "session/program.h"

/* Gives, by the id of each such result that reaches an output without being quantized, what a unit of its int32 sums is
 * worth at most; and 0 for other values. The memory is that of the program's graph. */
qn_status qn_find_sum_units(const double **out, const qn_program *program);

#endif
