/* Transient constants: a large model's weights, and what is computed from them alone, such as their codes. They are
 * brought into memory for each node that reads them, so a run holds those of one layer at a time. */
#include "base/spill.h"
#include "runtime/schedule.h"

/* Each reader computes the value again, through a chain of calls. */
enum { MOST_READERS = 2, LONGEST_CHAIN = 16 };

bool qn_schedule_reads_transient(const qn_schedule *schedule, const qn_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && qn_schedule_owner(schedule, node->in[i])->is_transient) return true;
    return false;
}

static bool is_computed_transient(const qn_schedule *schedule, const qn_value *value) {
    return value && qn_schedule_owner(schedule, value)->chain_length > 0;
}

/* That of the node's results if they are transient, or else 0. Small ones, such as scales, are kept. */
static int chain_length_of(const qn_schedule *schedule, const qn_node *node) {
    size_t bytes = 0;
    int length = 1;
    if (!qn_schedule_reads_transient(schedule, node)) return 0;
    for (int i = 0; i < node->output_count; i++) {
        const qn_value *y = node->out[i];
        if (!y) continue;
        if (schedule->values[y->id].owner != y || y->is_output || y->is_kept || y->use_count > MOST_READERS) return 0;
        bytes += qn_value_bytes(y);
    }
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i]) length = QN_MAX(length, qn_schedule_owner(schedule, node->in[i])->chain_length + 1);
    return bytes >= QN_LEAST_SPILLED_BYTES && length <= LONGEST_CHAIN ? length : 0;
}

static void mark(qn_schedule *schedule, qn_scheduled_node *scheduled) {
    const qn_node *node = scheduled->node;
    const int length = chain_length_of(schedule, node);
    scheduled->is_transient = length > 0;
    for (int i = 0; length > 0 && i < node->output_count; i++) {
        if (!node->out[i]) continue;
        qn_placed_value *y = &schedule->values[node->out[i]->id];
        y->is_transient = y->is_placed = true;
        y->chain_length = length;
        y->made_by = scheduled;
    }
}

/* Values that must be in memory together. By the ids of values; the sets are trees. */
typedef struct member {
    struct member *parent;
    size_t bytes; /* of the set, at its root */
} member;

static member *root_of(member *m) {
    for (; m->parent; m = m->parent)
        if (m->parent->parent) m->parent = m->parent->parent;
    return m;
}

static void join_operands(member *members, const qn_schedule *schedule, const qn_node *node) {
    member *first = NULL;
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const qn_value *value = i < node->input_count ? node->in[i] : node->out[i - node->input_count];
        if (!is_computed_transient(schedule, value)) continue;
        member *root = root_of(&members[schedule->values[value->id].owner->id]);
        if (!first) first = root;
        if (root != first) root->parent = first;
    }
}

/* All sets start at the same place, in a block that nothing else uses. So a value can be computed at any time. */
static qn_status overlay(qn_schedule *schedule, const qn_graph *graph, member *members) {
    size_t most = 0;
    for (size_t n = 0; n < schedule->node_count; n++) join_operands(members, schedule, schedule->nodes[n].node);
    QN_EACH_VALUE (value, graph) {
        if (schedule->values[value->id].chain_length == 0) continue;
        member *set = root_of(&members[value->id]);
        const size_t bytes = qn_round_up(QN_MAX(qn_value_bytes(value), 1), QN_DEVICE_ALIGNMENT);
        schedule->values[value->id].block = (qn_block){0, set->bytes, bytes};
        set->bytes += bytes;
        most = QN_MAX(most, set->bytes);
    }
    qn_block shared;
    QN_TRY(qn_arenas_take(&shared, &schedule->arenas, most));
    QN_EACH_VALUE (value, graph) {
        qn_placed_value *placed = &schedule->values[value->id];
        if (placed->chain_length > 0)
            placed->block = (qn_block){shared.arena, shared.offset + placed->block.offset, placed->block.bytes};
    }
    return QN_OK;
}

qn_status qn_schedule_place_transients(qn_schedule *schedule, const qn_graph *graph) {
    bool has_any = false;
    for (size_t n = 0; n < schedule->constant_nodes; n++) {
        mark(schedule, &schedule->nodes[n]);
        has_any |= schedule->nodes[n].is_transient;
    }
    if (!has_any) return QN_OK;
    member *members = qn_alloc((size_t)graph->value_count, sizeof *members);
    const qn_status status = members ? overlay(schedule, graph, members) : QN_ERR_NO_MEMORY;
    qn_free(members);
    return status;
}
