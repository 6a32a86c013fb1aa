/* The inverse of canonicalize/widen_halves.c. */
#include "ops/branches.h"
#include "ops/if.h"
#include "passes/halves/halves.h"
#include "passes/passes.h"
#include "quant/stage.h"

typedef struct narrowing {
    qn_graph *graph;
    qn_halves halves;
    qn_value **in_other_type; /* by id */
} narrowing;

static bool is_read_only_as_half(const narrowing *n, const qn_value *value) {
    QN_EACH_USE (use, value)
        if (!qn_reads_half(&n->halves, use->node, use->slot)) return false;
    return !value->is_output && !value->is_input;
}

/* The constant keeps its name unless it is needed in both types. */
static qn_status narrow_constant(qn_value **out, const narrowing *n, qn_value *value) {
    qn_tensor *narrow = NULL;
    QN_TRY(qn_tensor_convert(&narrow, qn_literal_contents(value), QN_F16));
    *out = value;
    if (qn_value_is_initializer(value) && is_read_only_as_half(n, value))
        qn_value_set_data(value, narrow);
    else
        *out = qn_graph_add_tensor(n->graph, value->name, ".float16", narrow);
    qn_tensor_destroy(narrow);
    return n->graph->status;
}

static qn_status retype_input(const narrowing *n, qn_node *node, int slot) {
    qn_value *x = node->in[slot];
    if (!x || x->id >= n->halves.value_count || !n->halves.is_float32[x->id] || qn_takes_any_float(node, slot))
        return QN_OK;
    const qn_type type = qn_reads_half(&n->halves, node, slot) ? QN_F16 : QN_F32;
    qn_value **other = &n->in_other_type[x->id];
    if (x->type == type) return QN_OK;
    if (!*other && qn_literal_contents(x)) QN_TRY(narrow_constant(other, n, x));
    if (!*other) *other = qn_emit_cast((qn_cursor){n->graph, node, x->name}, x, type);
    (*other)->type = type;
    qn_node_set_input(node, slot, *other);
    return n->graph->status;
}

static void retype_results(const narrowing *n, qn_node *node) {
    const qn_attribute *declared = node->op == &qn_op_if ? qn_attribute_find(node, QN_IF_TYPES) : NULL;
    const bool computes_halves = qn_computes_halves(&n->halves, node) && node->op != &qn_op_constant;
    for (int i = 0; i < node->output_count; i++) {
        qn_value *y = node->out[i];
        if (!y || y->type != QN_F32 || !(node->op == &qn_op_if ? n->halves.is_wanted[y->id] : computes_halves))
            continue;
        y->type = QN_F16;
        if (declared && (size_t)i < declared->count) ((int64_t *)declared->integers)[i] = QN_F16;
        if (node->op == &qn_op_cast) qn_set_int(node, "to", QN_F16);
    }
}

/* An output takes the place of the value that was cast to it. */
static void remove_cast(qn_node *cast) {
    qn_value *x = cast->in[0], *y = cast->out[0];
    qn_node *producer = x->producer;
    if (y->is_output && (!producer || x->is_output)) return;
    qn_node_remove(cast);
    if (!y->is_output) {
        qn_value_replace_uses(y, x);
        return;
    }
    qn_value_replace_uses(x, y);
    for (int i = 0; i < producer->output_count; i++)
        if (producer->out[i] == x) qn_node_set_output(producer, i, y);
}

static qn_status narrow(qn_graph *graph) {
    narrowing n = {graph, .in_other_type = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof(qn_value *))};
    QN_TRY(qn_find_halves(&n.halves, graph));
    QN_EACH_NODE (node, graph) {
        for (int i = 0; i < node->input_count; i++) QN_TRY(retype_input(&n, node, i));
        retype_results(&n, node);
    }
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_cast && node->in[0]->type == QN_F16 && node->out[0]->type == QN_F16) remove_cast(node);
    qn_graph_drop_dead(graph);
    return qn_gather_branches(graph);
}

qn_status qn_narrow_halves(qn_graph *graph) {
    const bool is_export = qn_stage_of(graph) == QN_STAGE_QDQ;
    if (!is_export && qn_rounds_half_constants(graph)) return QN_OK;
    if (is_export && qn_keeps_halves(graph)) QN_TRY(narrow(graph));
    if (is_export && qn_halves_form_of(graph) == QN_HALVES_STORED) QN_TRY(qn_store_halves(graph));
    QN_EACH_NODE (node, graph) qn_property_set(graph, &node->metadata, QN_KEY_FLOAT16, NULL);
    return graph->status;
}
