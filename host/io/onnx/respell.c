#include "io/onnx/respell.h"

#include <string.h>

#include "base/parse.h"
#include "io/onnx/carried.h"
#include "io/onnx/nodes.h"
#include "io/onnx/onnx.h"

typedef struct workshop {
    const qn_respelling *how;
    qn_onnx_builder b;
    qn_graph *graph; /* has a value for each name in the attribute, so that new ones differ */
    bool has_changed;
} workshop;

static void declare(char **name, void *state) {
    const workshop *w = state;
    if (!qn_graph_find(w->graph, *name)) qn_graph_add_value(w->graph, *name, "");
}

/* Takes off the note that flattening has put first. */
static int take_opset(workshop *w, QnOnnx__Node *node) {
    int64_t opset = w->how->from;
    if (node->n_metadata > 0 && strcmp(qn_or_empty(node->metadata[0]->key), QN_KEY_OPSET) == 0) {
        qn_parse_int(&opset, qn_or_empty(node->metadata[0]->value));
        node->metadata++;
        node->n_metadata--;
        w->has_changed = true;
    }
    return (int)opset;
}

static qn_status respell_node(workshop *w, QnOnnx__Graph *into, const QnOnnx__Node *proto) {
    qn_graph *graph = w->graph;
    qn_onnx_growth growth = qn_onnx_growth_for(0);
    const qn_value *last_old = graph->last_value;
    QN_TRY(qn_onnx_read_node(&(qn_onnx_reader){graph, &w->b, &growth, NULL}, proto));
    QN_TRY(w->how->respell(graph->first, w->how->to));
    QN_TRY(graph->status);
    QN_EACH_NODE (node, graph) QN_ONNX_PUSH(&w->b, into, nodes, qn_onnx_write_node(&w->b, node));
    for (const qn_value *made = last_old ? last_old->next : graph->first_value; made; made = made->next)
        if (qn_value_is_initializer(made))
            QN_ONNX_PUSH(&w->b, into, initializers, qn_onnx_write_tensor(&w->b, made->name, made->data));
    QN_EACH_NODE (node, graph) qn_node_remove(node);
    w->has_changed = true;
    return w->b.status;
}

static void respell_graph(QnOnnx__Graph *graph, void *state) {
    workshop *w = state;
    const QnOnnx__Graph old = *graph;
    graph->n_nodes = graph->n_initializers = 0;
    for (size_t i = 0; i < old.n_initializers; i++) QN_ONNX_PUSH(&w->b, graph, initializers, old.initializers[i]);
    for (size_t i = 0; i < old.n_nodes && w->b.status == QN_OK; i++) {
        QnOnnx__Node *node = old.nodes[i];
        const int from = w->graph->header.opset = take_opset(w, node);
        if (!qn_or_empty(node->domain)[0] && w->how->concerns(qn_or_empty(node->op_type), from, w->how->to))
            w->b.status = respell_node(w, graph, node);
        else
            QN_ONNX_PUSH(&w->b, graph, nodes, node);
    }
}

static qn_status respell_attribute(workshop *w, qn_node *node, const qn_attribute *attribute) {
    QnOnnx__Attribute *proto = qn_onnx_unpack(&w->b, &qn_onnx__attribute__descriptor, attribute->tensor);
    if (!proto) return w->b.status;
    qn_onnx_walk_attribute(proto, &(qn_onnx_visitor){.name = declare, .state = w});
    qn_onnx_walk_attribute(proto, &(qn_onnx_visitor){.graph = respell_graph, .state = w});
    QN_TRY(w->b.status);
    return w->has_changed ? qn_onnx_carry_attribute(node, proto) : QN_OK;
}

qn_status qn_onnx_respell_subgraphs(qn_node *node, const qn_respelling *how) {
    for (const qn_attribute *attribute = node->attributes; attribute; attribute = attribute->next) {
        if (attribute->type != QN_ATTRIBUTE_OTHER) continue;
        workshop w = {.how = how};
        qn_status status = qn_graph_create(&w.graph, how->from);
        if (status == QN_OK) status = respell_attribute(&w, node, attribute);
        qn_graph_destroy(w.graph);
        qn_pool_release(&w.b.pool);
        QN_TRY(status);
    }
    return node->graph->status;
}
