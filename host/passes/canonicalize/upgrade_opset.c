/* Bringing a model up to a later operator set. Each operator knows how its own spelling changed. */
#include <string.h>

#include "base/parse.h"
#include "io/onnx/onnx.h"
#include "io/onnx/respell.h"
#include "ops/retired.h"
#include "passes/canonicalize/spelling.h"

enum { UPGRADED_OPSET = 13, UPGRADED_IR_VERSION = 7, FIRST_OPSET_WITH_LAYER_NORM = 17, FIRST_OPSET_WITH_4_BIT = 21 };

/* The operators without an `upgrade` rule that a later set dropped, or gave another spelling or meaning. Every other
 * change since set 7 only added types, or attributes and inputs whose defaults keep the meaning. */
static const struct {
    const char *op_type;
    int opset;
} changes[] = {{"BatchNormalization", 9}, {"Scan", 9},     {"Upsample", 10},
               {"Scatter", 11},           {"Dropout", 12}, {"GroupNormalization", 21}};

/* The set after `from`, up to `to`, in which the operator changed; or 0. */
static int changed_in(const char *op_type, int from, int to) {
    for (int i = 0; i < QN_COUNTOF(changes); i++)
        if (strcmp(changes[i].op_type, op_type) == 0 && from < changes[i].opset && changes[i].opset <= to)
            return changes[i].opset;
    return 0;
}

static bool may_change(const char *op_type, int from, int to) {
    const qn_op *op = qn_op_find("", op_type);
    return from < to && ((op && op->upgrade) || qn_find_retired_op(op_type) || changed_in(op_type, from, to));
}

static qn_status upgrade_node(qn_node *node, int to);

/* Nothing else visits the nodes of a subgraph, so this one also spells out an operator that only abbreviates others. */
static qn_status upgrade_inner_node(qn_node *node, int to) {
    return node->op && !node->op->upgrade ? qn_node_rewrite(node) : upgrade_node(node, to);
}

static qn_status upgrade_unknown(qn_node *node, int to) {
    const int from = node->graph->header.opset, change = node->domain[0] ? 0 : changed_in(node->op_type, from, to);
    if (!change) return qn_onnx_respell_subgraphs(node, &(qn_respelling){from, to, may_change, upgrade_inner_node});
    return qn_fail(QN_ERR_UNSUPPORTED,
                   "the model must move from operator set %d to %d, but set %d changed this operator, which quench "
                   "does not know: export the model with set %d or later",
                   from, to, change, to);
}

/* The graph's operator set is the one that the node comes from. */
static qn_status upgrade_node(qn_node *node, int to) {
    if (node->op && node->op->upgrade && node->graph->header.opset < to) node->op->upgrade(node, to);
    const qn_status status = node->op ? QN_OK : upgrade_unknown(node, to);
    return status == QN_OK ? node->graph->status : qn_fail_at(status, node);
}

/* A node from a function may have an operator set of its own. */
static int opset_of(const qn_node *node, int usual) {
    const char *own = qn_property_get(node->metadata, QN_KEY_OPSET);
    int64_t opset = 0;
    return own && qn_parse_int(&opset, own) && opset >= QN_OLDEST_OPSET && opset <= QN_NEWEST_OPSET ? (int)opset
                                                                                                    : usual;
}

static qn_status upgrade_to(qn_graph *graph, int least) {
    const int usual = graph->header.opset;
    int to = QN_MAX(usual, least);
    QN_EACH_NODE (node, graph) {
        to = QN_MAX(to, opset_of(node, usual));
        /* ONNX Runtime had it before ONNX, and its optimizer puts it into older models. */
        if (node->op == &qn_op_layer_norm) to = QN_MAX(to, FIRST_OPSET_WITH_LAYER_NORM);
    }
    for (qn_node *node = graph->first, *next = NULL; node; node = next) {
        next = node->next;
        graph->header.opset = opset_of(node, usual);
        qn_property_set(graph, &node->metadata, QN_KEY_OPSET, NULL);
        QN_TRY(upgrade_node(node, to));
    }
    graph->header.opset = to;
    return graph->status;
}

qn_status qn_upgrade_opset(qn_graph *graph) {
    if (graph->header.opset < UPGRADED_OPSET)
        graph->header.ir_version = QN_MAX(graph->header.ir_version, UPGRADED_IR_VERSION);
    QN_TRY(qn_graph_blame(graph, upgrade_to(graph, UPGRADED_OPSET)));
    QN_TRY(qn_dissolve_sequences(graph));
    QN_EACH_NODE (node, graph) QN_TRY(qn_graph_blame(graph, qn_node_rewrite(node)));
    return qn_widen_halves(graph);
}

qn_status qn_raise_opset(qn_graph *graph, int least) {
    if (graph->tail) QN_TRY(qn_raise_opset(graph->tail, least));
    return graph->header.opset < least ? upgrade_to(graph, least) : graph->status;
}

/* Passes ask for each tensor that they write, so only the first call may visit the nodes. */
qn_status qn_upgrade_opset_for_4_bit(qn_graph *graph) {
    return graph->header.opset < FIRST_OPSET_WITH_4_BIT ? upgrade_to(graph, FIRST_OPSET_WITH_4_BIT) : graph->status;
}
