/* The gradient of a decomposed operator. A model is differentiated once for all input sizes, but parts suit one size,
 * so PartsGrad stands in until a plan is compiled. It then computes the parts again from the inputs: the forward pass
 * keeps no intermediate result, and between quantizers it can still become a table.
 *
 * Its inputs are the forward node's, and then the gradient of each of that node's outputs. It has that node's
 * attributes, and those below. */
#include "ops/decomposition.h"
#include "ops/rules.h"

#define OPERATOR "forward.operator"
#define DOMAIN "forward.domain"
#define INPUT_COUNT "forward.inputs"
#define SLOTS "forward.slots" /* for each output, the input whose gradient it is */

extern const qn_op qn_op_parts_grad;

static bool wants_gradient(const qn_gradients *g, const qn_node *node, int slot) {
    if (!qn_slot_in(node->op->differentiable, slot) || !qn_gradient_needed(g, node->in[slot])) return false;
    for (int i = 0; i < slot; i++)
        if (node->in[i] == node->in[slot] && qn_slot_in(node->op->differentiable, i)) return false;
    return true;
}

void qn_gradient_from_parts(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_graph *graph = g->at.graph;
    int64_t *slots = qn_graph_alloc(graph, (size_t)node->input_count, sizeof *slots);
    int count = 0;
    if (!slots) return;
    for (int i = 0; i < node->input_count; i++)
        if (wants_gradient(g, node, i)) slots[count++] = i;
    qn_node *backward = qn_graph_add_node(graph, g->at.before, node->input_count + node->output_count, count);
    qn_node_set_op(backward, &qn_op_parts_grad);
    qn_attributes_copy(backward, node);
    qn_set_text(backward, OPERATOR, node->op_type);
    qn_set_text(backward, DOMAIN, node->domain);
    qn_set_int(backward, INPUT_COUNT, node->input_count);
    qn_set_ints(backward, SLOTS, slots, count);
    for (int i = 0; i < node->input_count; i++) qn_node_set_input(backward, i, node->in[i]);
    qn_node_set_input(backward, node->input_count, dy);
    for (int i = 1; i < node->output_count; i++)
        if (node->out[i]) qn_node_set_input(backward, node->input_count + i, g->of[node->out[i]->id]);
    for (int k = 0; k < count; k++) {
        qn_value *dx = qn_graph_add_value(graph, g->at.stem, ".PartsGrad");
        qn_node_set_output(backward, k, dx);
        qn_gradient_add(g, node->in[slots[k]], dx);
    }
}

static qn_status infer_parts_grad(qn_node *node) {
    const qn_op *op = qn_op_find(qn_get_text(node, DOMAIN, ""), qn_get_text(node, OPERATOR, ""));
    const qn_attribute *slots = qn_attribute_find(node, SLOTS);
    const int64_t inputs = qn_get_int(node, INPUT_COUNT, 0);
    if (!op || !op->decompose || !slots || slots->type != QN_ATTRIBUTE_INTS ||
        slots->count != (size_t)node->output_count || inputs < 0 || inputs >= node->input_count)
        return qn_fail(QN_ERR_INVALID, "its attributes describe no forward node");
    for (int k = 0; k < node->output_count; k++) {
        const int64_t slot = slots->integers[k];
        if (slot < 0 || slot >= inputs || !node->in[slot])
            return qn_fail(QN_ERR_INVALID, "its forward node has no input %lld", (long long)slot);
        qn_infer_set(node->out[k], QN_F32, node->in[slot]->shape);
    }
    return QN_OK;
}

/* The forward node again, just before its gradient, with its shapes. */
static qn_status restate_forward(qn_node **out, qn_node *node) {
    const int inputs = (int)qn_get_int(node, INPUT_COUNT, 0), outputs = node->input_count - inputs;
    qn_node *forward = *out = qn_graph_add_node(node->graph, node, inputs, outputs);
    qn_node_set_op(forward, qn_op_find(qn_get_text(node, DOMAIN, ""), qn_get_text(node, OPERATOR, "")));
    qn_attributes_copy(forward, node);
    static const char *const own[] = {OPERATOR, DOMAIN, INPUT_COUNT, SLOTS};
    for (int i = 0; i < QN_COUNTOF(own); i++) qn_attribute_remove(forward, own[i]);
    for (int i = 0; i < inputs; i++) qn_node_set_input(forward, i, node->in[i]);
    for (int i = 0; i < outputs; i++)
        if (i == 0 || node->in[inputs + i])
            qn_node_set_output(forward, i, qn_graph_add_value(node->graph, qn_node_label(node), ".again"));
    QN_TRY(node->graph->status);
    QN_TRY(qn_node_check(forward));
    qn_inferred(forward->out[0]);
    return node->graph->status;
}

/* `dx` receives the gradients that the node's outputs stand for. The parts lie between it and `forward`. */
static void differentiate_parts(qn_value **dx, qn_gradients *g, const qn_node *node, const qn_node *forward,
                                qn_value *const *y) {
    const int64_t *slots = qn_attribute_find(node, SLOTS)->integers;
    for (int k = 0; k < node->output_count; k++) g->needed[node->in[slots[k]]->id] = true;
    for (const qn_node *part = forward->next; part != node; part = part->next) qn_gradient_mark_needed(g, part);
    qn_node *last_part = node->previous;
    for (int i = 0; i < forward->output_count; i++)
        if (node->in[forward->input_count + i]) qn_gradient_add(g, y[i], node->in[forward->input_count + i]);
    for (qn_node *part = last_part; part != forward && node->graph->status == QN_OK; part = part->previous)
        qn_gradient_pass_back(g, part);
    for (qn_node *made = last_part->next; made != node; made = made->next)
        qn_properties_copy(node->graph, &made->metadata, node->metadata);
    for (int k = 0; k < node->output_count; k++) {
        const qn_value *x = node->in[slots[k]];
        dx[k] = g->of[x->id] ? g->of[x->id] : qn_emit_broadcast(g->at, qn_emit_scalar(g->at, QN_F32, 0), x->shape);
    }
}

static qn_status spell_out(qn_node *node) {
    qn_graph *graph = node->graph;
    qn_node *forward = NULL;
    QN_TRY(restate_forward(&forward, node));
    qn_value **y = qn_graph_alloc(graph, (size_t)QN_MAX(forward->output_count, QN_OUTPUT_SLOTS), sizeof(qn_value *));
    qn_value **dx = qn_graph_alloc(graph, (size_t)node->output_count, sizeof(qn_value *));
    QN_TRY(graph->status);
    QN_TRY(qn_decompose(y, qn_before(node), forward));
    qn_gradients g = {qn_before(node), qn_alloc((size_t)graph->value_count, sizeof(bool)),
                      qn_alloc((size_t)graph->value_count, sizeof(qn_value *))};
    const qn_status status = g.needed && g.of ? QN_OK : QN_ERR_NO_MEMORY;
    if (status == QN_OK) differentiate_parts(dx, &g, node, forward, y);
    qn_free(g.needed);
    qn_free(g.of);
    QN_TRY(status);
    /* The gradient rules' nodes get their shapes with the whole graph's, so nothing may take them for parts. */
    for (int k = 0; k < node->output_count; k++) dx[k] = QN_EMIT(g.at, identity, dx[k]);
    qn_node_remove(forward);
    qn_replace_by_parts(node, dx);
    return graph->status;
}

static bool expand_parts_grad(qn_node *node) {
    const qn_status status = spell_out(node);
    if (status != QN_OK) node->graph->status = qn_fail_at(status, node);
    return true;
}

QN_FILE_OP(parts_grad) = {
    .name = "PartsGrad",
    .domain = QN_DOMAIN,
    .max_inputs = INT32_MAX,
    .max_outputs = INT32_MAX,
    .attributes = QN_ANY_ATTRIBUTES,
    .infer = infer_parts_grad,
    .expand = expand_parts_grad,
};
