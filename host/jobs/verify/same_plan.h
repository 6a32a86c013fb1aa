/* A proof that two programs give the same bits for any batch. A device does when it is given the same calls. */
#ifndef QN_JOBS_VERIFY_SAME_PLAN_H
#define QN_JOBS_VERIFY_SAME_PLAN_H

#include "session/program.h"

/* Whether two programs for inference take the same inputs, make the same kernel calls in the same order, with the same
 * parameters, constant bytes and wiring, and take their outputs and kept values from the same calls. They may differ
 * only in how they came by their constants, in the names of their inner values, in where values lie, and in bounds that
 * clamp to the same codes. */
qn_status qn_have_same_plan(bool *same, const qn_program *first, const qn_program *second);

#endif
