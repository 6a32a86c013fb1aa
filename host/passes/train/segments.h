/* Where to cut a forward pass, so that its checkpoints and its largest segment together take least memory. For equal
 * layers that gives about the square root of their number. */
#ifndef QN_PASSES_TRAIN_SEGMENTS_H
#define QN_PASSES_TRAIN_SEGMENTS_H

#include "base/status.h"

/* The place before a node. */
typedef struct qn_cut {
    double saved_before; /* the bytes that the nodes before it leave for the backward pass */
    double crossing;     /* the bytes that those leave for later nodes of the forward pass */
    bool is_chosen;
} qn_cut;

/* `cuts` has count + 1 places, for the nodes and the end. The first place is always chosen, and the last is not. */
qn_status qn_choose_cuts(qn_cut *cuts, int count);

#endif
