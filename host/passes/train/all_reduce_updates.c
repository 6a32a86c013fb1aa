/* Keeps the state of data-parallel training equal on all ranks, by making every update read an all-reduced value.
 *
 * Those values are packed into buckets in the order in which they are computed, and a bucket's all-reduce comes right
 * after its last one. The updates move to the first node that reads their state, or to the end. So the backward pass
 * goes on while the gradients of later layers are being reduced. */
#include "ops/all_reduce.h"
#include "passes/train/data_parallel.h"

/* Nothing is left to hide the last bucket behind, so it is kept small. */
enum { BUCKET_BYTES = 32 << 20, LAST_BUCKET_BYTES = 1 << 20 };

typedef struct update_kind {
    const qn_op *op;
    int slot;
    qn_all_reduce_rule rule;
} update_kind;

static const update_kind kinds[] = {{&qn_op_optimizer, 3, QN_ALL_REDUCE_MEAN},
                                    {&qn_op_moving_average, 1, QN_ALL_REDUCE_MEAN},
                                    {&qn_op_update_range, 3, QN_ALL_REDUCE_RANGE},
                                    {&qn_op_update_threshold, 1, QN_ALL_REDUCE_GREATEST}};

/* An update whose operand depends on this rank's shard. */
typedef struct update {
    qn_node *node;
    const update_kind *kind;
    qn_value *operand;
    qn_value *joint; /* the output of its bucket's all-reduce, once there is one */
    int64_t offset;  /* in that */
    struct update *next_of_operand;
} update;

/* The updates of one rule. */
typedef struct channel {
    qn_all_reduce_rule rule;
    update **packed, **waiting; /* those in the open bucket, and those that have been passed and not yet moved */
    int packed_count, waiting_count;
    size_t packed_bytes, bytes_to_come;
    qn_node *complete_after; /* all of the open bucket's operands are known after this node */
} channel;

/* The last three arrays are indexed by the ids of the values that the graph came with. */
typedef struct bucketing {
    qn_graph *graph;
    float weight;
    channel channels[QN_ALL_REDUCE_RULES];
    update *updates; /* in the graph's order */
    size_t update_count;
    qn_value **operands; /* room for those of any bucket */
    bool *is_local;      /* it depends on this rank's shard */
    update **readers;    /* of an operand */
    channel **awaited;   /* of state: where its update is waiting */
} bucketing;

static const update_kind *kind_of(const qn_node *node) {
    for (int i = 0; i < QN_COUNTOF(kinds); i++)
        if (kinds[i].op == node->op) return &kinds[i];
    return NULL;
}

static qn_status list_update(bucketing *s, qn_node *node) {
    const update_kind *kind = kind_of(node);
    if (!kind)
        return qn_fail_at(qn_fail(QN_ERR_UNSUPPORTED, "there is no rule to all-reduce what updates its state"), node);
    qn_value *operand = node->in[kind->slot];
    if (!s->is_local[operand->id]) return QN_OK;
    update *u = &s->updates[s->update_count++];
    *u = (update){node, kind, operand, .next_of_operand = s->readers[operand->id]};
    s->readers[operand->id] = u;
    s->channels[kind->rule].bytes_to_come += qn_value_bytes(operand);
    return QN_OK;
}

static qn_status trace_shard(bucketing *s, qn_node *node) {
    bool is_local = false;
    for (int i = 0; i < node->input_count; i++) is_local |= node->in[i] && s->is_local[node->in[i]->id];
    if (node->op == &qn_op_all_reduce) {
        if (is_local)
            qn_set_float(node, "weight", s->weight);
        else
            qn_node_set_op(node, &qn_op_identity);
        return QN_OK;
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->out[i]) s->is_local[node->out[i]->id] = is_local;
    return is_local && node->op->updates ? list_update(s, node) : QN_OK;
}

/* Shapes and layouts have been assigned, so a new node gets its own. */
static qn_status settle(qn_value *made, qn_all_reduce_rule rule) {
    qn_node *node = made->producer;
    qn_set_int(node, "rule", rule);
    QN_TRY(node->graph->status);
    QN_TRY(node->op->infer(node));
    made->layout = made->shape.rank > 2 ? node->in[0]->layout : QN_PLAIN;
    return QN_OK;
}

static qn_status close_bucket(bucketing *s, channel *c) {
    if (c->packed_count == 0) return QN_OK;
    const qn_cursor at = {s->graph, c->complete_after->next, "bucket"};
    for (int i = 0; i < c->packed_count; i++) s->operands[i] = c->packed[i]->operand;
    qn_value *joint = qn_emit_output(at, qn_emit_node(at, &qn_op_all_reduce, s->operands, c->packed_count));
    if (c->rule == QN_ALL_REDUCE_MEAN) qn_set_float(joint->producer, "weight", s->weight);
    for (int i = 0; i < c->packed_count; i++) c->packed[i]->joint = joint;
    c->packed_count = 0;
    c->packed_bytes = 0;
    return settle(joint, c->rule);
}

static qn_status pack(bucketing *s, update *u) {
    channel *c = &s->channels[u->kind->rule];
    const size_t bytes = qn_value_bytes(u->operand);
    if (c->packed_bytes + bytes > BUCKET_BYTES) QN_TRY(close_bucket(s, c));
    u->offset = (int64_t)(c->packed_bytes / sizeof(float));
    c->packed[c->packed_count++] = u;
    c->packed_bytes += bytes;
    c->bytes_to_come -= bytes;
    /* The host may write an input in the middle of a run. */
    c->complete_after = u->operand->producer ? u->operand->producer : u->node;
    const bool leaves_little = c->bytes_to_come <= LAST_BUCKET_BYTES && c->packed_bytes > LAST_BUCKET_BYTES;
    return leaves_little ? close_bucket(s, c) : QN_OK;
}

static qn_status pack_for_readers(bucketing *s, const qn_value *value) {
    for (update *u = value ? s->readers[value->id] : NULL; u; u = u->next_of_operand) QN_TRY(pack(s, u));
    return QN_OK;
}

static void mark_state(bucketing *s, const qn_node *node, channel *awaited) {
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && qn_slot_in(node->op->updates, i)) s->awaited[node->in[i]->id] = awaited;
}

static qn_status apply_waiting(bucketing *s, channel *c, qn_node *before) {
    for (int i = 0; i < c->waiting_count; i++) {
        const update *u = c->waiting[i];
        if (!u->joint) QN_TRY(close_bucket(s, c));
        qn_value *part = QN_EMIT(((qn_cursor){s->graph, before, u->operand->name}), unpack, u->operand, u->joint);
        qn_set_int(part->producer, "offset", u->offset);
        QN_TRY(settle(part, c->rule));
        qn_node_set_input(u->node, u->kind->slot, part);
    }
    for (int i = 0; i < c->waiting_count; i++) {
        qn_node_move(c->waiting[i]->node, before);
        mark_state(s, c->waiting[i]->node, NULL);
    }
    c->waiting_count = 0;
    return s->graph->status;
}

/* Nodes are added and moved only before the next one, so none is met twice. */
static qn_status rearrange(bucketing *s) {
    update *coming = s->updates;
    for (qn_node *node = s->graph->first, *next = NULL; node; node = next) {
        next = node->next;
        for (int i = 0; i < node->input_count; i++)
            if (node->in[i] && s->awaited[node->in[i]->id]) QN_TRY(apply_waiting(s, s->awaited[node->in[i]->id], node));
        for (int i = 0; i < node->output_count; i++) QN_TRY(pack_for_readers(s, node->out[i]));
        if (coming == s->updates + s->update_count || coming->node != node) continue;
        if (!coming->operand->producer) QN_TRY(pack(s, coming));
        channel *c = &s->channels[coming->kind->rule];
        c->waiting[c->waiting_count++] = coming++;
        mark_state(s, node, c);
    }
    for (int rule = 0; rule < QN_ALL_REDUCE_RULES; rule++) QN_TRY(apply_waiting(s, &s->channels[rule], NULL));
    return QN_OK;
}

qn_status qn_all_reduce_updates(qn_graph *graph, float weight) {
    const size_t values = (size_t)graph->value_count;
    size_t updates = 0;
    QN_EACH_NODE (node, graph) updates += node->op->updates != 0;
    bucketing s = {.graph = graph,
                   .weight = weight,
                   .updates = qn_graph_alloc(graph, updates, sizeof(update)),
                   .operands = qn_graph_alloc(graph, updates, sizeof(qn_value *)),
                   .is_local = qn_graph_alloc(graph, values, sizeof(bool)),
                   .readers = qn_graph_alloc(graph, values, sizeof(update *)),
                   .awaited = qn_graph_alloc(graph, values, sizeof(channel *))};
    for (int rule = 0; rule < QN_ALL_REDUCE_RULES; rule++)
        s.channels[rule] = (channel){.rule = (qn_all_reduce_rule)rule,
                                     .packed = qn_graph_alloc(graph, updates, sizeof(update *)),
                                     .waiting = qn_graph_alloc(graph, updates, sizeof(update *))};
    QN_TRY(graph->status);
    for (size_t i = 0; i < graph->inputs.count; i++) s.is_local[graph->inputs.port[i].value->id] = true;
    QN_EACH_NODE (node, graph) QN_TRY(trace_shard(&s, node));
    return rearrange(&s);
}
