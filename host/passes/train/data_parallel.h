/* Data-parallel training: making a graph compute, on one rank's shard of a batch, what it computes on the whole. */
#ifndef QN_PASSES_TRAIN_DATA_PARALLEL_H
#define QN_PASSES_TRAIN_DATA_PARALLEL_H

#include "passes/passes.h"

/* Makes training-mode batch norm take its statistics over all ranks. Comes before differentiation. */
qn_status qn_sync_batch_norm(qn_graph *graph);
/* Puts an all-reduce before each update of state that depends on the samples: from gradients, losses, ranges and
 * thresholds. It is as early as it can be, and the update as late. `weight` is the fraction of the batch that is this
 * rank's shard. Comes after compiling. */
qn_status qn_all_reduce_updates(qn_graph *graph, float weight);

#endif
