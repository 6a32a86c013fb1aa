/* Dividing a model into the blocks that are reconstructed one after another.
 *
 * A block ends where one tensor carries all that the layers so far have computed, as at the end of a residual branch,
 * once it has two layers. Where no such place comes, as in a U-Net, it ends after a fixed number of layers. */
#ifndef QN_JOBS_CALIBRATE_RECONSTRUCT_PARTITION_H
#define QN_JOBS_CALIBRATE_RECONSTRUCT_PARTITION_H

#include "ops/ops.h"

typedef struct qn_model_block {
    const qn_node *first;
    qn_node **layers; /* those whose codes can be set, in order */
    int layer_count;
    /* What it computes from the samples for later blocks, or as an output of the model. Those come first that are
     * floats and follow from its layers: they are its targets. */
    qn_value **results;
    int result_count, target_count;
    qn_value **spent; /* inputs and earlier results that no later block reads */
    int spent_count;
    struct qn_model_block *next;
} qn_model_block;

typedef struct qn_partition_rule {
    bool (*is_layer)(const qn_node *node);
    bool cuts_early; /* at the first place between two layers that will do, and not the last */
} qn_partition_rule;

/* Needs shapes. The blocks lie in the graph's memory; *first is NULL if it has no such layer outside a branch. */
qn_status qn_partition_model(qn_model_block **first, qn_graph *model, qn_partition_rule rule);

#endif
