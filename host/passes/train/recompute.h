/* Activation checkpointing: less memory for training, at the cost of one more forward pass. */
#ifndef QN_PASSES_TRAIN_RECOMPUTE_H
#define QN_PASSES_TRAIN_RECOMPUTE_H

#include "ops/ops.h"

/* Cuts the forward pass into segments, and makes the backward pass compute each one again when it gets there. So only
 * what crosses a cut is kept for it. Every result keeps its bits. Needs shapes and layouts, and keeps them. */
qn_status qn_recompute_activations(qn_graph *graph);

#endif
