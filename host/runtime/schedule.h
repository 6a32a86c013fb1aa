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
    qn_mem stored;  /* where the store has it; otherwise without a buffer, */
    qn_block block; /* and then it lies here, in the plan's own arenas */
} qn_placed_value;

typedef struct qn_scheduled_node {
    const qn_node *node;
    size_t first_step, end_step;
} qn_scheduled_node;

typedef struct qn_schedule {
    const qn_device *device;
    qn_lowering lowering;
    qn_scheduled_node *nodes; /* first those that compute constants */
    size_t constant_nodes, node_count;
    qn_placed_value *values; /* by id */
    qn_arenas arenas;
} qn_schedule;

/* `schedule` starts zeroed, and is released even after a failure. */
qn_status qn_schedule_build(qn_schedule *schedule, const qn_graph *graph, const qn_device *device,
                            const qn_store *store);
void qn_schedule_release(qn_schedule *schedule);

/* Lets values that are plain copies of a part of another lie within it, so that those copies have nothing to do.
 * Lifetimes must be known, and nothing placed but what lasts. */
qn_status qn_schedule_share_parts(qn_schedule *schedule, const qn_graph *graph);

static inline qn_placed_value *qn_schedule_owner(const qn_schedule *schedule, const qn_value *value) {
    return &schedule->values[schedule->values[value->id].owner->id];
}

#endif
