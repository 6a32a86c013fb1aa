#include "passes/train/recompute.h"

#include "ops/all_reduce.h"
#include "ops/loss.h"
#include "passes/train/segments.h"

/* A scale or an observed range is not worth a second pass over its tensor. */
enum { MOST_ELEMENTS_ALWAYS_KEPT = 2 };

/* Nodes are counted from 0, in the order that the graph came with. */
typedef struct value_facts {
    bool is_activation; /* it depends on an input */
    bool is_saved;      /* the backward pass reads it */
    bool must_stay;
    int made_at, last_forward_reader;
    int updated_before; /* of state: the node after the latest one, so far, that has overwritten it */
    bool is_dropped, is_wanted;
    qn_value *again; /* its second computation; of batch norm's statistics, the spare ones */
} value_facts;

typedef struct segment {
    int first, end;
    bool is_repeated;
} segment;

typedef struct recomputing {
    qn_graph *graph;
    value_facts *facts; /* by id */
    qn_node **nodes;
    int count, forward_count;
    segment **segment_of; /* each node of the forward pass */
} recomputing;

static value_facts *facts_of(const recomputing *r, const qn_value *value) { return &r->facts[value->id]; }

static bool reads_activation(const recomputing *r, const qn_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && facts_of(r, node->in[i])->is_activation) return true;
    return false;
}

/* The backward pass starts at the first gradient that depends on the batch. */
static void survey_node(recomputing *r, qn_node *node) {
    const int index = r->count++;
    const bool is_active = reads_activation(r, node);
    const bool is_forward =
        r->forward_count == index && !(is_active && qn_property_get(node->metadata, QN_KEY_GRADIENT_OF));
    r->nodes[index] = node;
    r->forward_count += is_forward;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->in[i]) continue;
        value_facts *x = facts_of(r, node->in[i]);
        if (is_forward) x->last_forward_reader = index;
        x->is_saved |= !is_forward;
        x->must_stay |= !is_forward && node->op->updates;
    }
    for (int i = 0; i < node->output_count; i++) {
        const qn_value *y = node->out[i];
        if (!y) continue;
        const bool must_stay = y->is_output || y->is_kept || qn_shape_count(&y->shape) <= MOST_ELEMENTS_ALWAYS_KEPT;
        *facts_of(r, y) = (value_facts){
            .is_activation = is_active, .must_stay = must_stay, .made_at = index, .last_forward_reader = index};
    }
}

/* Nothing may be updated or sent twice, and a teacher leaves only its results. */
static bool can_repeat(const qn_node *node) {
    if (node->op == &qn_op_all_reduce || node->op == &qn_op_host_loss) return false;
    return (!node->op->updates || node->op == &qn_op_live_batch_norm) &&
           !qn_property_get(node->metadata, QN_KEY_TEACHER);
}

static void weigh_cuts(qn_cut *cuts, const recomputing *r) {
    for (int n = 0; n < r->forward_count; n++) {
        const qn_node *node = r->nodes[n];
        cuts[n + 1].saved_before = cuts[n].saved_before;
        cuts[n + 1].crossing += cuts[n].crossing;
        for (int i = 0; i < node->output_count; i++) {
            const value_facts *y = node->out[i] ? facts_of(r, node->out[i]) : NULL;
            if (!y || !y->is_activation || y->must_stay) continue;
            const double bytes = (double)qn_value_bytes(node->out[i]);
            if (y->is_saved) cuts[n + 1].saved_before += bytes;
            cuts[n + 1].crossing += bytes;
            cuts[y->last_forward_reader + 1].crossing -= bytes;
        }
    }
}

/* The last segment's activations are needed at once, and so stay. */
static void drop_within_segment(const recomputing *r, const qn_node *node, const segment *s) {
    if (s->end == r->forward_count || !can_repeat(node)) return;
    for (int i = 0; i < node->output_count; i++) {
        value_facts *y = node->out[i] ? facts_of(r, node->out[i]) : NULL;
        if (y) y->is_dropped = y->is_activation && !y->must_stay && y->last_forward_reader < s->end;
        if (y) y->is_wanted = y->is_dropped && y->is_saved;
    }
}

static qn_status cut_into_segments(recomputing *r) {
    const size_t places = (size_t)r->forward_count + 1;
    qn_cut *cuts = qn_graph_alloc(r->graph, places, sizeof *cuts);
    segment *segments = qn_graph_alloc(r->graph, places, sizeof *segments);
    r->segment_of = qn_graph_alloc(r->graph, places, sizeof(segment *));
    QN_TRY(r->graph->status);
    weigh_cuts(cuts, r);
    QN_TRY(qn_choose_cuts(cuts, r->forward_count));
    for (int n = 0, first = 0; n < r->forward_count; n++) {
        if (cuts[n].is_chosen) first = n;
        segments[first] = (segment){first, n + 1, false};
        r->segment_of[n] = &segments[first];
    }
    for (int n = 0; n < r->forward_count; n++) drop_within_segment(r, r->nodes[n], r->segment_of[n]);
    return QN_OK;
}

/* A second run of batch norm moves statistics that nothing reads. Every such node gets them, since the plans for all
 * input shapes must have the same state, and may be cut otherwise. */
static void add_spare_state(const recomputing *r, const qn_node *node) {
    for (int i = 0; can_repeat(node) && i < node->input_count; i++) {
        const qn_value *state = qn_slot_in(node->op->updates, i) ? node->in[i] : NULL;
        if (state) facts_of(r, state)->again = qn_graph_add_tensor(r->graph, state->name, ".spare", state->data);
    }
}

/* What the value may be a view of. */
static const qn_value *storage_of(const qn_value *value) {
    while (value->producer && value->producer->in[0] && qn_value_bytes(value->producer->in[0]) == qn_value_bytes(value))
        value = value->producer->in[0];
    return value;
}

static bool reads_what_has_changed(const recomputing *r, int index) {
    const qn_node *node = r->nodes[index];
    for (int i = 0; i < node->input_count; i++) {
        const qn_value *x = node->in[i];
        if (!x || qn_slot_in(node->op->updates, i) || facts_of(r, x)->is_activation) continue;
        if (facts_of(r, storage_of(x))->updated_before > index) return true;
    }
    return false;
}

static bool is_wanted(const recomputing *r, const qn_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->out[i] && facts_of(r, node->out[i])->is_wanted) return true;
    return false;
}

/* Going backward through a segment. A node whose weights or ranges have moved on must keep its first results. */
static void pass_wish_back(const recomputing *r, int index) {
    const qn_node *node = r->nodes[index];
    const bool is_stale = reads_what_has_changed(r, index);
    for (int i = 0; is_stale && i < node->output_count; i++)
        if (node->out[i]) facts_of(r, node->out[i])->is_wanted = false;
    for (int i = 0; is_wanted(r, node) && i < node->input_count; i++)
        if (node->in[i]) facts_of(r, node->in[i])->is_wanted = facts_of(r, node->in[i])->is_dropped;
}

static void repeat_node(const recomputing *r, const qn_node *node, qn_node *before) {
    qn_node *copy = qn_graph_copy_node(r->graph, before, node);
    for (int i = 0; i < node->input_count; i++) {
        if (!node->in[i]) continue;
        const value_facts *x = facts_of(r, node->in[i]);
        qn_node_set_input(copy, i, x->is_wanted || qn_slot_in(node->op->updates, i) ? x->again : node->in[i]);
    }
    for (int i = 0; i < node->output_count; i++) {
        const qn_value *y = node->out[i];
        if (!y) continue;
        qn_value *again = facts_of(r, y)->again = qn_graph_add_value(r->graph, y->name, ".again");
        again->type = y->type;
        again->shape = y->shape;
        again->layout = y->layout;
        qn_node_set_output(copy, i, again);
    }
}

static void repeat_segment(const recomputing *r, segment *s, qn_node *before) {
    s->is_repeated = true;
    for (int n = s->end - 1; n >= s->first; n--) pass_wish_back(r, n);
    for (int n = s->first; n < s->end; n++)
        if (is_wanted(r, r->nodes[n])) repeat_node(r, r->nodes[n], before);
}

static void read_repeated_values(const recomputing *r, qn_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const value_facts *x = node->in[i] ? facts_of(r, node->in[i]) : NULL;
        if (!x || !x->is_dropped) continue;
        if (!r->segment_of[x->made_at]->is_repeated) repeat_segment(r, r->segment_of[x->made_at], node);
        if (x->is_wanted) qn_node_set_input(node, i, x->again);
    }
}

static void note_updates(const recomputing *r, int index) {
    const qn_node *node = r->nodes[index];
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && qn_slot_in(node->op->updates, i)) facts_of(r, node->in[i])->updated_before = index + 1;
}

qn_status qn_recompute_activations(qn_graph *graph) {
    size_t nodes = 0;
    QN_EACH_NODE (node, graph) nodes++;
    recomputing r = {.graph = graph,
                     .facts = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof(value_facts)),
                     .nodes = qn_graph_alloc(graph, nodes, sizeof(qn_node *))};
    QN_TRY(graph->status);
    for (size_t i = 0; i < graph->inputs.count; i++) facts_of(&r, graph->inputs.port[i].value)->is_activation = true;
    QN_EACH_NODE (node, graph) survey_node(&r, node);
    QN_TRY(cut_into_segments(&r));
    for (int n = 0; n < r.count; n++) {
        if (n < r.forward_count)
            add_spare_state(&r, r.nodes[n]);
        else
            read_repeated_values(&r, r.nodes[n]);
        note_updates(&r, n);
    }
    return graph->status;
}
