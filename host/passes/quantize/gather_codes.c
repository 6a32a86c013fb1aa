/* The spelling of an embedding that dequantizes only the rows that it reads. */
#include "passes/match.h"
#include "passes/quantize/embeddings.h"

enum { MOST_STEPS_TO_MUL = 2 };

static bool is_all_zero(const qn_tensor *tensor) {
    for (int64_t i = 0; tensor && i < qn_tensor_count(tensor); i++)
        if (qn_tensor_get(tensor, i) != 0) return false;
    return tensor != NULL;
}

static bool has_symmetric_rows(const qn_node *dequantize) {
    const qn_quantizer quantizer = qn_quantizer_get(dequantize);
    const qn_value *zero = dequantize->in[QN_IN_ZERO];
    return quantizer.formula == &qn_onnx_formula && quantizer.type == QN_I8 && quantizer.axis == 0 &&
           dequantize->in[QN_IN_SCALE]->shape.rank == 1 && (!zero || is_all_zero(zero->data));
}

/* The names follow from the result's, so that they are the same at every stage. */
static void gather_codes(qn_node *gather, const qn_node *dequantize) {
    static const int64_t last = -1;
    qn_value *y = gather->out[0], *indices = gather->in[QN_IN_INDICES];
    const qn_cursor after = {gather->graph, gather->next, y->name};
    qn_value *codes = qn_graph_add_value(after.graph, y->name, ".row_codes");
    qn_value *scales = QN_EMIT(after, gather, dequantize->in[QN_IN_SCALE], indices);
    qn_value *column = QN_EMIT(after, unsqueeze, scales, qn_emit_ints(after, &last, 1));
    qn_node_set_output(QN_EMIT_NODE(after, mul, qn_emit_cast(after, codes, QN_F32), column), 0, y);
    qn_node_set_input(gather, QN_IN_TABLE, dequantize->in[QN_IN_X]);
    qn_node_set_output(gather, 0, codes);
}

qn_status qn_gather_codes(qn_graph *graph) {
    bool has_changed = false;
    QN_EACH_NODE (node, graph) {
        const qn_node *dequantize = qn_value_made_by(node->in[QN_IN_TABLE], &qn_op_dequantize);
        if (!dequantize || !qn_gathers_rows(node, dequantize->out[0]) || !has_symmetric_rows(dequantize)) continue;
        gather_codes(node, dequantize);
        has_changed = true;
    }
    if (has_changed) qn_graph_drop_dead(graph);
    return graph->status;
}

static bool is_matrix_of_codes(const qn_value *value) { return value->type == QN_I8 && value->shape.rank == 2; }

static bool is_list_of_floats(const qn_value *value) { return value->type == QN_F32 && value->shape.rank == 1; }

static bool is_last_axis(const qn_value *axes) {
    const qn_tensor *list = qn_literal_contents(axes);
    return list && qn_tensor_count(list) == 1 && qn_tensor_get(list, 0) == -1;
}

bool qn_match_gathered_codes(qn_gathered_codes *out, const qn_node *node) {
    qn_value *indices = NULL, *codes = NULL, *scales = NULL;
    const qn_term *rows =
        QN_TERM(.variable = &codes, .op = &qn_op_gather, .in = {QN_TERM(.is = is_matrix_of_codes), QN_ANY(&indices)});
    const qn_term *list =
        QN_TERM(.variable = &scales, .op = &qn_op_gather, .in = {QN_TERM(.is = is_list_of_floats), QN_ANY(&indices)});
    const qn_term *column = QN_MADE_BY(unsqueeze, list, QN_TERM(.is = is_last_axis));
    if (!qn_match(node->out[0], QN_MADE_BY(mul, QN_MADE_BY(cast, rows), column)) || !codes || !scales) return false;
    *out = (qn_gathered_codes){codes->producer, scales->producer};
    const qn_value *table = out->codes->in[QN_IN_TABLE];
    return qn_gathers_rows(out->codes, table) && table->shape.dim[0] == out->scales->in[0]->shape.dim[0];
}

bool qn_dequantizes_rows(const qn_node *node) {
    const qn_node *last = node;
    qn_gathered_codes parts;
    for (int steps = 0; last && last->out[0] && steps <= MOST_STEPS_TO_MUL; steps++) {
        if (qn_match_gathered_codes(&parts, last)) return node != parts.codes;
        last = qn_value_sole_reader(last->out[0]);
    }
    return false;
}

/* That of a tied layer, or else a new one, before all their readers. */
static qn_value *dequantized_table(qn_graph *graph, qn_value *codes, qn_value *scales) {
    QN_EACH_USE (use, codes) {
        qn_node *node = use->node;
        const qn_value *zero = node->in[QN_IN_ZERO];
        if (node->op != &qn_op_dequantize_linear || node->in[QN_IN_SCALE] != scales) continue;
        if (qn_get_int(node, "axis", 1) != 0 || (zero && (zero->producer || !is_all_zero(zero->data)))) continue;
        qn_node_move(node, graph->first);
        return node->out[0];
    }
    qn_value *table = QN_EMIT(((qn_cursor){graph, graph->first, codes->name}), dequantize_linear, codes, scales);
    qn_set_int(table->producer, "axis", 0);
    return table;
}

qn_status qn_gather_dequantized(qn_graph *graph) {
    QN_EACH_NODE (node, graph) {
        qn_gathered_codes parts;
        if (!qn_match_gathered_codes(&parts, node)) continue;
        qn_value *codes = parts.codes->in[QN_IN_TABLE], *scales = parts.scales->in[QN_IN_TABLE];
        if (!qn_value_is_initializer(codes) || !qn_value_is_initializer(scales)) continue;
        qn_value *indices = parts.codes->in[QN_IN_INDICES];
        qn_value *rows = QN_EMIT(qn_before(node), gather, dequantized_table(graph, codes, scales), indices);
        rows->producer->name = parts.codes->name;
        qn_replace_node(node, rows);
    }
    qn_graph_drop_dead(graph);
    return graph->status;
}
