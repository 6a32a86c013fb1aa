/* Makes half-precision operators compute in float32. Shapes are not known yet, so a value's `type` is set only where
 * it is half precision. A widened result is cast back under its old name. Readers that are widened too bypass that
 * Cast, and it is removed if it has no other reader. What was float16 is marked: see passes/halves/halves.h.
 *
 * Devices do not compute in float64 either, so here it counts as half precision. But arithmetic on shapes stays in
 * float64, as that on constants does: the host does it, and a size must not be off by one. */
#include "ops/default.h"
#include "ops/if.h"
#include "ops/math.h"
#include "passes/canonicalize/spelling.h"
#include "passes/halves/halves.h"

typedef struct widening {
    int old_values; /* later ids are this pass's own */
    bool *is_constant, *is_cast_back;
    bool *varies;     /* it depends on the elements of an input, and not just on shapes */
    bool *is_unknown; /* it depends on an unknown operator, so nothing tells its type */
} widening;

static bool is_half(qn_type type) { return type == QN_F16 || type == QN_BF16 || type == QN_F64; }

static qn_type result_type(const qn_node *node) {
    return node->op->result_type ? node->op->result_type(node) : node->in[0]->type;
}

static void mark(qn_node *node, qn_type type, const char *how) {
    if (type == QN_F16) qn_property_set(node->graph, &node->metadata, QN_KEY_FLOAT16, how);
}

static qn_value *widened(const widening *w, qn_value *value, qn_node *reader) {
    if (w->is_cast_back[value->id] && reader->op == &qn_op_cast) mark(reader, value->type, QN_READS_HALVES);
    if (w->is_cast_back[value->id]) return value->producer->in[0];
    /* A device takes a float64 to any other type through float32, so the model must say that too. */
    const bool casts_at_once = reader->op == &qn_op_cast && (value->type != QN_F64 || result_type(reader) == QN_F32);
    if (casts_at_once || reader->op == &qn_op_shape) return value;
    QN_EACH_USE (use, value)
        if (use->node->op == &qn_op_cast && use->node->out[0]->id >= w->old_values) return use->node->out[0];
    qn_value *wide = qn_emit_cast((qn_cursor){reader->graph, reader, value->name}, value, QN_F32);
    mark(wide->producer, value->type, QN_COMPUTES_HALVES);
    return wide;
}

static void narrow_output(widening *w, qn_node *node, int slot, qn_node *before) {
    qn_value *narrow = node->out[slot], *wide = qn_graph_add_value(node->graph, narrow->name, ".float32");
    qn_node_set_output(node, slot, wide);
    qn_node *cast = QN_EMIT_NODE(((qn_cursor){node->graph, before, ""}), cast, wide);
    qn_set_int(cast, "to", narrow->type);
    mark(cast, narrow->type, QN_READS_HALVES);
    qn_node_set_output(cast, 0, narrow);
    w->is_cast_back[narrow->id] = true;
}

/* Each result of an If has a type of its own, which the file may declare. */
static void type_results_of_if(qn_node *node) {
    const qn_attribute *declared = qn_attribute_find(node, QN_IF_TYPES);
    for (int i = 0; i < node->output_count; i++) {
        const qn_type type = node->in[qn_if_slot(node, true, i)]->type;
        if (!node->out[i] || !is_half(type)) continue;
        node->out[i]->type = type;
        if (declared && (size_t)i < declared->count) ((int64_t *)declared->integers)[i] = QN_F32;
    }
}

static bool follows_unknown(const widening *w, const qn_node *node) {
    bool follows = !node->op;
    for (int i = 0; i < node->input_count; i++) follows |= node->in[i] && w->is_unknown[node->in[i]->id];
    for (int i = 0; i < node->output_count; i++)
        if (node->out[i]) w->is_unknown[node->out[i]->id] = follows;
    return follows;
}

/* Once its second input is widened, a CastLike would no longer round. */
static void settle_cast_like(const widening *w, qn_node *node) {
    if (node->in[1]->type != QN_F16 || node->in[0]->type == QN_F16 || w->is_constant[node->in[0]->id]) return;
    qn_set_int(node, "to", QN_F16);
    qn_node_set_input(node, 1, NULL);
    node->input_count = 1;
    qn_node_set_op(node, &qn_op_cast);
}

static void mark_operator(qn_node *node, qn_type result) {
    const qn_type operand = node->in[0] ? node->in[0]->type : QN_TYPE_NONE;
    if (node->op == &qn_op_cast_like && result != QN_F16)
        mark(node, operand, QN_READS_HALVES);
    else if (node->op != &qn_op_cast && node->op != &qn_op_shape && node->op != &qn_op_if)
        mark(node, result == QN_F16 ? result : operand, QN_COMPUTES_HALVES);
}

static void widen_node(widening *w, qn_node *node, qn_node *next) {
    if (node->op == &qn_op_cast_like) settle_cast_like(w, node);
    const qn_op *op = node->op;
    const qn_type type = result_type(node);
    bool is_constant = true, varies = false, has_float64 = type == QN_F64;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->in[i]) continue;
        is_constant &= w->is_constant[node->in[i]->id];
        varies |= w->varies[node->in[i]->id] && op != &qn_op_shape;
        has_float64 |= node->in[i]->type == QN_F64;
    }
    const bool takes_halves = op->compute || op == &qn_op_default || op == &qn_op_concat || op == &qn_op_transpose ||
                              op->lower == qn_op_identity.lower;
    const bool keeps_types =
        op == &qn_op_constant || op == &qn_op_constant_of_shape || op == &qn_op_eye_like || op == &qn_op_bit_cast;
    const bool stays = keeps_types || (takes_halves && (is_constant || (has_float64 && !varies)));
    if (op == &qn_op_if) type_results_of_if(node);
    if (!stays) mark_operator(node, type);
    for (int i = 0; !stays && i < node->input_count; i++)
        if (node->in[i] && is_half(node->in[i]->type)) qn_node_set_input(node, i, widened(w, node->in[i], node));
    if (op == &qn_op_dequantize_linear && is_half(type)) qn_attribute_remove(node, "output_dtype");
    for (int i = 0; i < node->output_count; i++) {
        if (!node->out[i]) continue;
        w->is_constant[node->out[i]->id] = stays && is_constant;
        w->varies[node->out[i]->id] = varies;
        if (is_half(type) && (i == 0 || op->flags & QN_OP_EQUAL_OUTPUTS)) node->out[i]->type = type;
        if (is_half(node->out[i]->type) && !stays && op != &qn_op_cast) narrow_output(w, node, i, next);
    }
}

qn_status qn_widen_halves(qn_graph *graph) {
    const size_t count = (size_t)graph->value_count;
    widening w = {graph->value_count, qn_graph_alloc(graph, count, sizeof(bool)),
                  qn_graph_alloc(graph, count, sizeof(bool)), qn_graph_alloc(graph, count, sizeof(bool)),
                  qn_graph_alloc(graph, count, sizeof(bool))};
    QN_TRY(graph->status);
    QN_EACH_VALUE (value, graph) {
        w.is_constant[value->id] = qn_value_is_initializer(value);
        w.varies[value->id] = value->is_input;
    }
    for (size_t i = 0; i < graph->inputs.count; i++) graph->inputs.port[i].value->type = graph->inputs.port[i].type;
    for (qn_node *node = graph->first, *next = NULL; node && graph->status == QN_OK; node = next) {
        next = node->next;
        if (!follows_unknown(&w, node)) widen_node(&w, node, next);
    }
    for (qn_value *narrow = graph->first_value; narrow && narrow->id < w.old_values; narrow = narrow->next) {
        if (graph->status != QN_OK || !w.is_cast_back[narrow->id] || narrow->uses || narrow->is_output) continue;
        qn_value *wide = narrow->producer->in[0];
        const char *name = narrow->name;
        qn_node_remove(narrow->producer);
        qn_value_rename(graph, narrow, name, ".unused");
        qn_value_rename(graph, wide, name, "");
    }
    return graph->status;
}
