/* A graph lowered to steps, with a place in memory for each value. Nothing here touches a device. */
#ifndef QN_RUNTIME_SCHEDULE_H
#define QN_RUNTIME_SCHEDULE_H

#include "ops/lowering.h"
#include "runtime/arena.h"
#include "runtime/store.h"

typedef struct qn_placed_value {
    const qn_value *owner; /* whose memory it uses: itself, unless it is a view or a part */
    size_t offset;         /* in that memory */
    bool is_constant;
    bool follows_from_state; /* it is computed from initializers alone, as the codes of weights are */
    /* The rest holds for owners only. */
    bool is_placed, is_lasting, has_parts;
    size_t last_step;
    /* A constant that is in memory only while a node reads it: one that the store has lent, or that `made_by` computes
     * from such, as the last of `chain_length` nodes. */
    bool is_transient;
    int chain_length;
    struct qn_scheduled_node *made_by;
    qn_mem stored;  /* where the store has it; otherwise without a buffer, */
    qn_block block; /* and then it lies here, in the plan's own arenas */
} qn_placed_value;

typedef struct qn_scheduled_node {
    const qn_node *node;
    size_t first_step, end_step;
    bool is_transient;   /* its results are */
    uint64_t last_round; /* in which the plan has computed them */
} qn_scheduled_node;

typedef struct qn_schedule {
    const qn_device *device;
    qn_lowering lowering;
    qn_scheduled_node *nodes; /* first those that compute constants */
    size_t constant_nodes, node_count;
    qn_placed_value *values; /* by id */
    qn_arenas arenas;
    bool has_transients;
} qn_schedule;

/* `schedule` starts zeroed, and is released even after a failure. */
qn_status qn_schedule_build(qn_schedule *schedule, const qn_graph *graph, const qn_device *device,
                            const qn_store *store);
void qn_schedule_release(qn_schedule *schedule);

/* Lets values that are plain copies of a part of another lie within it, so that those copies have nothing to do.
 * Lifetimes must be known, and nothing placed but what lasts. */
qn_status qn_schedule_share_parts(qn_schedule *schedule, const qn_graph *graph);

/* Decides which computed constants are transient, and places them. All nodes must be lowered. */
qn_status qn_schedule_place_transients(qn_schedule *schedule, const qn_graph *graph);
bool qn_schedule_reads_transient(const qn_schedule *schedule, const qn_node *node);

static inline qn_placed_value *qn_schedule_owner(const qn_schedule *schedule, const qn_value *value) {
    return &schedule->values[schedule->values[value->id].owner->id];
}

#endif
