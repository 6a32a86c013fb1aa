#include "ops/if.h"
#include "passes/canonicalize/canonicalize.h"
#include "passes/canonicalize/ties.h"
#include "passes/halves/halves.h"
#include "passes/layer.h"

void qn_name_nodes(qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (!node->name || !node->name[0]) node->name = qn_node_label(node);
}

/* Some exporters write weights as Constant nodes. */
static void adopt_constant(const qn_value *value) {
    qn_node *constant = qn_value_made_by(value, &qn_op_constant);
    if (constant && !value->is_output) qn_node_remove(constant);
}

static void adopt_constant_parameters(const qn_node *node) {
    for (int i = 1; i < node->input_count; i++) adopt_constant(node->in[i]);
}

/* Exporters merge initializers that happen to be equal, but each batch norm updates its own. */
static void untie_parameters(qn_node *norm) {
    for (int i = 1; i < norm->input_count; i++)
        if (qn_value_is_initializer(norm->in[i]) && norm->in[i]->use_count > 1)
            qn_node_set_input(norm, i, qn_graph_add_tensor(norm->graph, norm->in[i]->name, "", norm->in[i]->data));
}

void qn_bypass_identity(qn_node *node) {
    qn_value *x = node->in[0], *y = node->out[0];
    if (!y->is_output) {
        qn_value_replace_uses(y, x);
        qn_node_remove(node);
    } else if (x->producer && x->producer->out[0] == x && qn_value_sole_reader(x)) {
        qn_replace_node(node, x);
    }
}

/* The tables of a float16 model are read through Casts, which hide their ties. */
static qn_status widen_constants(qn_graph *graph) {
    if (!qn_has_half_marks(graph)) return QN_OK;
    qn_graph_drop_dead(graph);
    QN_TRY(qn_infer_shapes(graph));
    return qn_fold_constants(graph, false);
}

qn_status qn_simplify(qn_graph *graph) {
    QN_TRY(widen_constants(graph));
    QN_TRY(qn_tie_tables(graph));
    qn_graph_drop_dead(graph);
    QN_TRY(qn_infer_shapes(graph));
    qn_declare_ports(graph, graph, NULL);
    QN_TRY(qn_fold_constants(graph, false));
    QN_TRY(qn_tie_tables(graph)); /* again, for tables that were Casts of half-precision ones */
    qn_graph_drop_dead(graph);
    QN_TRY(qn_fold_norms_of_constants(graph));
    QN_EACH_NODE (node, graph) {
        const bool has_parameters =
            qn_is_layer(node) || qn_kind_of(node) == QN_KIND_TRANSPOSED_CONVOLUTION || node->op == &qn_op_batch_norm;
        if (has_parameters || node->op->lower == qn_op_matmul.lower) adopt_constant_parameters(node);
        if (qn_transposed_table(node->out[0])) adopt_constant(node->in[0]);
        if (node->op == &qn_op_batch_norm) untie_parameters(node);
        if (node->op == &qn_op_cast && !qn_is_dormant(node) && node->in[0]->type == node->out[0]->type &&
            !qn_leaves_halves(node)) {
            qn_node_set_op(node, &qn_op_identity);
            node->attributes = NULL;
        }
        if (node->op == &qn_op_identity) qn_bypass_identity(node);
    }
    qn_name_nodes(graph);
    return qn_infer_shapes(graph);
}
