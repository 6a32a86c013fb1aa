/* A graph as a whole: its memory, ports and properties; copying and pruning it. */
#include "graph/graph.h"

#include <stdarg.h>
#include <string.h>

#include "graph/attribute.h"

qn_status qn_graph_create(qn_graph **out, int opset) {
    *out = NULL;
    qn_graph *graph = qn_alloc(1, sizeof *graph);
    if (!graph) return QN_ERR_NO_MEMORY;
    graph->header.opset = opset;
    qn_node *node = qn_graph_add_node(graph, NULL, 0, 1);
    qn_value *value = qn_graph_alloc(graph, 1, sizeof *value);
    if (!node || !value) {
        qn_graph_destroy(graph);
        return QN_ERR_NO_MEMORY;
    }
    *value = (qn_value){.name = "", .producer = node};
    node->out[0] = value;
    graph->placeholder = node;
    graph->first = graph->last = NULL;
    *out = graph;
    return QN_OK;
}

void qn_graph_destroy(qn_graph *graph) {
    if (!graph) return;
    qn_graph_destroy(graph->tail);
    QN_EACH_VALUE (value, graph) qn_tensor_destroy(value->data);
    if (graph->placeholder) qn_tensor_destroy(graph->placeholder->out[0]->data);
    for (size_t i = 0; i < graph->held_count; i++) qn_tensor_destroy(graph->held[i]);
    qn_free(graph->held);
    qn_free(graph->buckets);
    qn_free(graph->inputs.port);
    qn_free(graph->outputs.port);
    qn_pool_release(&graph->pool);
    qn_free(graph);
}

static void adopt_nodes(qn_graph *graph) {
    graph->placeholder->graph = graph;
    QN_EACH_NODE (node, graph) node->graph = graph;
}

void qn_graph_swap(qn_graph *a, qn_graph *b) {
    const qn_graph former = *a;
    *a = *b;
    *b = former;
    adopt_nodes(a);
    adopt_nodes(b);
}

void *qn_graph_alloc(qn_graph *graph, size_t count, size_t item_size) {
    void *block = graph->status == QN_OK ? qn_pool_alloc(&graph->pool, count, item_size) : NULL;
    if (!block && graph->status == QN_OK) graph->status = QN_ERR_NO_MEMORY;
    return block;
}

const char *qn_graph_text(qn_graph *graph, const char *text) {
    if (!text) return NULL;
    const size_t size = strlen(text) + 1;
    char *copy = qn_graph_alloc(graph, size, 1);
    if (!copy) return "";
    memcpy(copy, text, size);
    return copy;
}

const char *qn_graph_format(qn_graph *graph, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *text = qn_pool_format(&graph->pool, &graph->status, format, args);
    va_end(args);
    return text;
}

void qn_graph_hold(qn_graph *graph, const qn_tensor *tensor) {
    if (graph->status == QN_OK)
        graph->status = qn_reserve(&graph->held, &graph->held_capacity, graph->held_count + 1, sizeof(qn_tensor *));
    if (graph->status == QN_OK) graph->held[graph->held_count++] = qn_tensor_share(tensor);
}

qn_status qn_graph_blame(const qn_graph *graph, qn_status status) {
    const bool is_models_fault = status == QN_ERR_INVALID || status == QN_ERR_UNSUPPORTED;
    return is_models_fault && graph->header.source ? qn_fail_in(status, "%s", graph->header.source) : status;
}

const char *qn_property_get(const qn_property *list, const char *key) {
    for (; list; list = list->next)
        if (strcmp(list->key, key) == 0) return list->value;
    return NULL;
}

void qn_property_set(qn_graph *graph, qn_property **list, const char *key, const char *value) {
    while (*list && strcmp((*list)->key, key) != 0) list = &(*list)->next;
    qn_property *rest = *list ? (*list)->next : NULL;
    qn_property *entry = value ? qn_graph_alloc(graph, 1, sizeof *entry) : NULL;
    if (entry) *entry = (qn_property){qn_graph_text(graph, key), qn_graph_text(graph, value), rest};
    *list = entry ? entry : rest;
}

void qn_properties_copy(qn_graph *graph, qn_property **to, const qn_property *from) {
    *to = NULL;
    for (; from; from = from->next) qn_property_set(graph, to, from->key, from->value);
}

static void add_port(qn_graph *graph, qn_ports *ports, qn_port port) {
    if (graph->status == QN_OK)
        graph->status = qn_reserve(&ports->port, &ports->capacity, ports->count + 1, sizeof port);
    if (graph->status != QN_OK) return;
    for (int d = 0; d < QN_MAX_RANK; d++) port.dim_name[d] = qn_graph_text(graph, port.dim_name[d]);
    port.doc = qn_graph_text(graph, port.doc);
    if (port.other_type) qn_graph_hold(graph, port.other_type);
    ports->port[ports->count++] = port;
}

void qn_graph_add_input(qn_graph *graph, qn_port port) {
    port.value->is_input = true;
    add_port(graph, &graph->inputs, port);
}

void qn_graph_add_output(qn_graph *graph, qn_port port) {
    port.value->is_output = true;
    add_port(graph, &graph->outputs, port);
}

void qn_graph_clear_outputs(qn_graph *graph) {
    for (size_t i = 0; i < graph->outputs.count; i++) graph->outputs.port[i].value->is_output = false;
    graph->outputs.count = 0;
}

static void copy_header(qn_graph *graph, const qn_header *from) {
    qn_header *to = &graph->header;
    *to = *from;
    const char **texts[] = {&to->graph_name, &to->graph_doc, &to->doc, &to->domain, &to->source};
    for (int i = 0; i < QN_COUNTOF(texts); i++) *texts[i] = qn_graph_text(graph, *texts[i]);
    qn_properties_copy(graph, &to->metadata, from->metadata);
    qn_properties_copy(graph, &to->graph_metadata, from->graph_metadata);
    qn_properties_copy(graph, &to->imports, from->imports);
}

/* `twin` maps the ids of the original's values to the copies. */
static void copy_contents(qn_graph *copy, const qn_graph *graph, qn_value **twin) {
    copy_header(copy, &graph->header);
    QN_EACH_VALUE (value, graph) {
        twin[value->id] = qn_graph_add_value(copy, value->name, "");
        qn_properties_copy(copy, &twin[value->id]->metadata, value->metadata);
        if (qn_value_is_initializer(value)) qn_value_set_data(twin[value->id], value->data);
    }
    QN_EACH_NODE (node, graph) qn_graph_append_twin(copy, node, twin);
    for (size_t i = 0; i < graph->inputs.count + graph->outputs.count; i++) {
        const bool is_input = i < graph->inputs.count;
        qn_port port = is_input ? graph->inputs.port[i] : graph->outputs.port[i - graph->inputs.count];
        port.value = twin[port.value->id];
        (is_input ? qn_graph_add_input : qn_graph_add_output)(copy, port);
    }
}

qn_status qn_graph_clone(qn_graph **out, const qn_graph *graph) {
    qn_graph *copy = NULL;
    *out = NULL;
    if (graph->status != QN_OK) return qn_fail(graph->status, "the model is incomplete: memory ran out building it");
    QN_TRY(qn_graph_create(&copy, graph->header.opset));
    qn_value **twin = qn_alloc((size_t)graph->value_count, sizeof(qn_value *));
    if (twin) copy_contents(copy, graph, twin);
    qn_status status = twin ? copy->status : QN_ERR_NO_MEMORY;
    qn_free(twin);
    if (status == QN_OK && graph->tail) status = qn_graph_clone(&copy->tail, graph->tail);
    if (status == QN_OK)
        *out = copy;
    else
        qn_graph_destroy(copy);
    return status;
}
