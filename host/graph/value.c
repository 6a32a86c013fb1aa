/* Values: finding them by name, their contents and their readers. */
#include <stdio.h>
#include <string.h>

#include "base/spill.h"
#include "graph/graph.h"

enum { NUMBER_ROOM = 16, NUMBERS_TRIED_IN_TURN = 64 };

uint64_t qn_hash_name(const char *name) {
    uint64_t hash = 0xCBF29CE484222325U; /* FNV-1a */
    for (; *name; name++) hash = (hash ^ (unsigned char)*name) * 0x100000001B3U;
    return hash;
}

static qn_value **bucket_of(const qn_graph *graph, const char *name) {
    return &graph->buckets[qn_hash_name(name) % graph->bucket_count];
}

static void index_name(qn_graph *graph, qn_value *value) {
    qn_value **bucket = bucket_of(graph, value->name);
    value->next_in_bucket = *bucket;
    *bucket = value;
}

static void forget_name(qn_graph *graph, const qn_value *value) {
    qn_value **link = bucket_of(graph, value->name);
    while (*link != value) link = &(*link)->next_in_bucket;
    *link = value->next_in_bucket;
}

static void grow_index(qn_graph *graph) {
    const size_t count = 4 * graph->bucket_count + 61;
    qn_value **buckets = qn_alloc(count, sizeof(qn_value *));
    if (!buckets) {
        graph->status = QN_ERR_NO_MEMORY;
        return;
    }
    qn_free(graph->buckets);
    graph->buckets = buckets;
    graph->bucket_count = count;
    QN_EACH_VALUE (value, graph) index_name(graph, value);
}

qn_value *qn_graph_find(const qn_graph *graph, const char *name) {
    qn_value *value = graph->buckets ? *bucket_of(graph, name) : NULL;
    while (value && strcmp(value->name, name) != 0) value = value->next_in_bucket;
    return value;
}

/* Writes the number, unless it is 0, after the first `length` characters of the name. */
static bool is_taken(const qn_graph *graph, char *name, size_t length, int number) {
    name[length] = '\0';
    if (number) snprintf(name + length, NUMBER_ROOM, "_%d", number);
    return qn_graph_find(graph, name) != NULL;
}

/* An unrolled recurrence has thousands of values with one stem, so high numbers are found by bisection. */
static const char *unused_name(qn_graph *graph, const char *stem, const char *suffix) {
    const size_t length = strlen(stem) + strlen(suffix);
    char *name = qn_graph_alloc(graph, length + NUMBER_ROOM, 1);
    if (!name) return NULL;
    snprintf(name, length + 1, "%s%s", stem, suffix);
    int taken = -1, vacant = 0;
    for (; is_taken(graph, name, length, vacant); vacant += vacant < NUMBERS_TRIED_IN_TURN ? 1 : vacant) taken = vacant;
    if (vacant == taken + 1) return name;
    while (vacant > taken + 1) {
        const int middle = taken + (vacant - taken) / 2;
        *(is_taken(graph, name, length, middle) ? &taken : &vacant) = middle;
    }
    is_taken(graph, name, length, vacant);
    return name;
}

qn_value *qn_graph_add_value(qn_graph *graph, const char *stem, const char *suffix) {
    if (graph->status == QN_OK && (size_t)graph->value_count >= graph->bucket_count) grow_index(graph);
    const char *name = unused_name(graph, stem, suffix);
    qn_value *value = qn_graph_alloc(graph, 1, sizeof *value);
    if (!name || !value) return graph->placeholder->out[0];
    value->name = name;
    value->id = graph->value_count++;
    *(graph->last_value ? &graph->last_value->next : &graph->first_value) = value;
    graph->last_value = value;
    index_name(graph, value);
    return value;
}

qn_value *qn_graph_add_tensor(qn_graph *graph, const char *stem, const char *suffix, const qn_tensor *tensor) {
    qn_value *value = qn_graph_add_value(graph, stem, suffix);
    qn_value_set_data(value, tensor);
    return value;
}

qn_value *qn_graph_add_array(qn_graph *graph, const char *stem, const char *suffix, qn_type type, qn_shape shape,
                             const void *values) {
    qn_tensor *tensor = NULL;
    if (graph->status == QN_OK) graph->status = qn_tensor_create(&tensor, type, shape.rank, shape.dim, values);
    qn_value *value = qn_graph_add_tensor(graph, stem, suffix, tensor);
    qn_tensor_destroy(tensor);
    return value;
}

void qn_value_set_data(qn_value *value, const qn_tensor *tensor) {
    qn_tensor *old = value->data;
    value->data = tensor ? qn_tensor_share(tensor) : NULL;
    if (tensor) {
        value->type = tensor->type;
        value->shape = tensor->shape;
        qn_spill(tensor->values, qn_tensor_bytes(tensor));
    }
    qn_tensor_destroy(old);
}

void qn_value_rename(qn_graph *graph, qn_value *value, const char *stem, const char *suffix) {
    const char *name = unused_name(graph, stem, suffix);
    if (!name) return;
    forget_name(graph, value);
    value->name = name;
    index_name(graph, value);
}

void qn_value_replace_uses(qn_value *from, qn_value *to) {
    while (from->uses && from->uses->node->graph->status == QN_OK)
        qn_node_set_input(from->uses->node, from->uses->slot, to);
}

qn_node *qn_value_sole_reader(const qn_value *value) {
    return value->use_count == 1 && !value->is_output ? value->uses->node : NULL;
}

qn_node *qn_value_first_reader(const qn_value *value, const qn_op *op) {
    QN_EACH_USE (use, value)
        if (use->node->op == op) return use->node;
    return NULL;
}

static bool is_read(const qn_value *value) { return value && (value->uses || value->is_output || value->is_kept); }

void qn_graph_prune(qn_graph *graph, bool (*is_needed)(const qn_node *node)) {
    if (graph->status != QN_OK) return;
    QN_EACH_NODE_REVERSED (node, graph) {
        bool needed = is_needed(node);
        for (int i = 0; i < node->output_count; i++) needed |= is_read(node->out[i]);
        if (!needed) qn_node_remove(node);
    }
    graph->last_value = NULL;
    for (qn_value **link = &graph->first_value; *link;) {
        qn_value *value = *link;
        if (is_read(value) || value->producer || value->is_input) {
            graph->last_value = value;
            link = &value->next;
        } else {
            forget_name(graph, value);
            qn_value_set_data(value, NULL);
            *link = value->next;
        }
    }
}
