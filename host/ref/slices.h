#ifndef QN_REF_SLICES_H
#define QN_REF_SLICES_H

#include "device/device.h"

/* Runs the call on the team's threads if it is of a kind and a size for that, and says whether it did. */
bool qn_ref_run_in_slices(qn_team *team, const qn_call *call);

#endif
