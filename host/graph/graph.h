/* The IR: values, and the nodes that compute them, listed in the order in which they run.
 *
 * Editing a graph can fail only for lack of memory. The first failure stays in graph->status; from then on every edit
 * does nothing and returns a harmless placeholder, so a pass edits freely and returns graph->status at its end. */
#ifndef QN_GRAPH_GRAPH_H
#define QN_GRAPH_GRAPH_H

#include "base/memory.h"
#include "base/tensor.h"

/* Slots below these can always be read, and are NULL when absent. */
enum { QN_INPUT_SLOTS = 10, QN_OUTPUT_SLOTS = 4 };

typedef struct qn_graph qn_graph;
typedef struct qn_node qn_node;
typedef struct qn_value qn_value;
typedef struct qn_op qn_op;

/* How a value lies in memory. Its shape is always in ONNX order; channels-last stores axis 1 innermost. */
typedef enum qn_layout { QN_PLAIN, QN_CHANNELS_LAST } qn_layout;

typedef struct qn_use {
    qn_node *node;
    int slot;
    struct qn_use *previous, *next;
} qn_use;

struct qn_value {
    const char *name;
    int id; /* below graph->value_count */
    qn_node *producer;
    qn_use *uses;
    int use_count;
    /* An initializer's contents, or those of a computed value that shape inference worked out. */
    qn_tensor *data;
    bool is_input, is_output;
    bool is_kept;  /* must stay readable after a run, but unlike an output it does not stand in the way of fusion */
    bool is_fixed; /* an initializer that differentiation takes for a constant */
    qn_type type;  /* type and shape come from shape inference */
    qn_shape shape;
    qn_layout layout;
    struct qn_property *metadata; /* of an initializer */
    qn_value *next, *next_in_bucket;
};

typedef struct qn_property {
    const char *key, *value;
    struct qn_property *next;
} qn_property;

struct qn_node {
    qn_graph *graph;
    const qn_op *op; /* NULL if the operator is not supported */
    const char *op_type, *domain, *name, *doc;
    int input_count, output_count;
    qn_value **in, **out;
    qn_use *use; /* one for each input slot */
    struct qn_attribute *attributes;
    qn_property *metadata;
    qn_node *previous, *next;
};

/* A graph input or output, as the file declares it. */
typedef struct qn_port {
    qn_value *value;
    qn_type type;
    bool has_shape;
    qn_shape shape; /* -1 where symbolic */
    const char *dim_name[QN_MAX_RANK];
    const char *doc;
    const qn_tensor *other_type; /* of a sequence, a map or the like: its type, as the bytes of ONNX's message */
    bool has_example;
    qn_shape example; /* of an input: the shape that a job feeds it; not saved */
} qn_port;

typedef struct qn_ports {
    qn_port *port;
    size_t count, capacity;
} qn_ports;

/* What a file says about the model, which every pass keeps. Strings may be NULL. */
typedef struct qn_header {
    int64_t ir_version, model_version;
    int opset;
    const char *graph_name, *graph_doc, *doc, *domain;
    const char *source; /* the path it was read from, for messages */
    qn_property *metadata, *graph_metadata;
    qn_property *imports; /* the version of each other operator set, by its domain */
} qn_header;

struct qn_graph {
    qn_status status;
    qn_header header;
    qn_ports inputs, outputs;
    qn_node *first, *last;
    qn_value *first_value, *last_value;
    int value_count;
    qn_graph *tail; /* the end of the model, while a job has cut it off; see passes/tail/tail.h */

    qn_value **buckets;
    size_t bucket_count;
    qn_tensor **held;
    size_t held_count, held_capacity;
    qn_node *placeholder;
    qn_pool pool;
};

/* The current node may be removed inside the loop, and nodes may be added; those added after it are visited. */
#define QN_EACH_NODE(node, graph) for (qn_node * (node) = (graph)->first; (node); (node) = (node)->next)
#define QN_EACH_NODE_REVERSED(node, graph) for (qn_node * (node) = (graph)->last; (node); (node) = (node)->previous)
#define QN_EACH_VALUE(value, graph) for (qn_value * (value) = (graph)->first_value; (value); (value) = (value)->next)
#define QN_EACH_USE(use, value) for (const qn_use *(use) = (value)->uses; (use); (use) = (use)->next)

qn_status qn_graph_create(qn_graph **out, int opset);
/* The copy shares the initializers' tensors. */
qn_status qn_graph_clone(qn_graph **out, const qn_graph *graph);
void qn_graph_destroy(qn_graph *graph);
/* Gives each graph the contents of the other. */
void qn_graph_swap(qn_graph *a, qn_graph *b);
/* Drops the nodes that no output, kept value or `is_needed` node depends on, and the values left over. */
void qn_graph_prune(qn_graph *graph, bool (*is_needed)(const qn_node *node));

/* Memory and text that live as long as the graph. On failure these give NULL and "". */
void *qn_graph_alloc(qn_graph *graph, size_t count, size_t item_size);
const char *qn_graph_text(qn_graph *graph, const char *text);
const char *qn_graph_format(qn_graph *graph, const char *format, ...) QN_PRINTF(2);
/* Takes a reference to `tensor` for as long as the graph lives. */
void qn_graph_hold(qn_graph *graph, const qn_tensor *tensor);

/* Puts the model's file, if it has one, before the message of a failure that is the model's fault. */
qn_status qn_graph_blame(const qn_graph *graph, qn_status status);

const char *qn_property_get(const qn_property *list, const char *key);
/* A NULL value removes the key. */
void qn_property_set(qn_graph *graph, qn_property **list, const char *key, const char *value);
void qn_properties_copy(qn_graph *graph, qn_property **to, const qn_property *from);

uint64_t qn_hash_name(const char *name);
qn_value *qn_graph_find(const qn_graph *graph, const char *name);
/* A new value named stem + suffix, with a number added that makes it unique if that name is taken. */
qn_value *qn_graph_add_value(qn_graph *graph, const char *stem, const char *suffix);
qn_value *qn_graph_add_tensor(qn_graph *graph, const char *stem, const char *suffix, const qn_tensor *tensor);
/* The same from an array; NULL `values` gives zeros. */
qn_value *qn_graph_add_array(qn_graph *graph, const char *stem, const char *suffix, qn_type type, qn_shape shape,
                             const void *values);
/* Copies the port's strings. */
void qn_graph_add_input(qn_graph *graph, qn_port port);
void qn_graph_add_output(qn_graph *graph, qn_port port);
/* Leaves the graph without outputs. Their values stay. */
void qn_graph_clear_outputs(qn_graph *graph);

/* Shares `tensor`, and takes its type and shape. NULL only drops the contents. */
void qn_value_set_data(qn_value *value, const qn_tensor *tensor);
void qn_value_rename(qn_graph *graph, qn_value *value, const char *stem, const char *suffix);
/* Makes every node that reads `from` read `to`. */
void qn_value_replace_uses(qn_value *from, qn_value *to);
/* The only node that reads the value, if nothing else does and it is not a graph output; else NULL. */
qn_node *qn_value_sole_reader(const qn_value *value);
/* Some `op` node that reads the value, or NULL. */
qn_node *qn_value_first_reader(const qn_value *value, const qn_op *op);
static inline bool qn_value_is_initializer(const qn_value *value) { return value->data && !value->producer; }
static inline size_t qn_value_bytes(const qn_value *value) {
    return (size_t)qn_shape_count(&value->shape) * qn_type_size(value->type);
}
/* Its producer, if that is an `op`; else NULL. `value` may be NULL. */
static inline qn_node *qn_value_made_by(const qn_value *value, const qn_op *op) {
    return value && value->producer && value->producer->op == op ? value->producer : NULL;
}

/* A node without operator or operands, placed before `before`, or last for NULL. */
qn_node *qn_graph_add_node(qn_graph *graph, qn_node *before, int input_count, int output_count);
/* A copy of a node of any graph, without operands. */
qn_node *qn_graph_copy_node(qn_graph *graph, qn_node *before, const qn_node *node);
/* Appends a copy of a node of another graph, whose values `twin` maps by id to those of this one. */
void qn_graph_append_twin(qn_graph *graph, const qn_node *node, qn_value *const *twin);
void qn_node_move(qn_node *node, qn_node *before);
/* Its outputs are left without a producer. */
void qn_node_remove(qn_node *node);
void qn_node_set_input(qn_node *node, int slot, qn_value *value);
/* Takes `value` from its former producer, if it has one. */
void qn_node_set_output(qn_node *node, int slot, qn_value *value);
/* An optional output, made on first request and named after output 0. */
qn_value *qn_node_need_output(qn_node *node, int slot, const char *suffix);
/* What messages call the node: its name, else its first output's. */
const char *qn_node_label(const qn_node *node);

#endif
