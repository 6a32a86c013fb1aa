/* Where the time of one run of a plan goes. */
#ifndef QN_JOBS_TOOLS_PROFILE_H
#define QN_JOBS_TOOLS_PROFILE_H

#include "base/median.h"
#include "io/json.h"
#include "runtime/plan.h"

/* Runs the plan `runs` times on the inputs that it holds, waiting for the device after each call. Gives the median
 * time, bytes and operations of each call, and their sums by kernel, the slowest kernel first. */
qn_status qn_profile(json_t **out, qn_plan *plan, qn_device *device, size_t runs);

#endif
