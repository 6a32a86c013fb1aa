/* What an operator is: one definition with all that passes need to know of it, such as its shape rule, its gradient,
 * its kind in quantization, and either a lowering to kernels or a decomposition. */
#ifndef QN_OPS_OP_H
#define QN_OPS_OP_H

#include "base/registry.h"
#include "graph/attribute.h"
#include "graph/graph.h"
#include "quant/op_kind.h"

#define QN_DOMAIN "ai.quench"

/* The operator set version of QN_DOMAIN is the format version of every file that uses the domain. */
enum { QN_FORMAT_VERSION = 2 };

/* For `attributes`: the shape rule checks them. */
#define QN_ANY_ATTRIBUTES "*"

#define QN_SLOT(index) (1U << (index))
#define QN_ALL_SLOTS (~0U)

typedef enum qn_layout_rule {
    QN_NEEDS_PLAIN,
    QN_NEEDS_IMAGES, /* operands of rank 3 and up are channels-last */
    QN_NEEDS_SAME,   /* operands shaped like input 0 are laid out like it */
    QN_TAKES_ANY     /* works by strides */
} qn_layout_rule;

enum {
    QN_OP_ELEMENTWISE = 1 << 0,    /* exact, element by element, so that on codes a chain of them is a table */
    QN_OP_MOVES_CODES = 1 << 1,    /* gives the same result on codes as on the values they stand for */
    QN_OP_QUANTIZATION = 1 << 2,   /* part of a quantizer, which constant folding leaves alone */
    QN_OP_EXACT = 1 << 3,          /* works on codes, and gives the same bits on every device */
    QN_OP_RUNS_LATE = 1 << 4,      /* cheap, and its input outlives or is smaller than its output */
    QN_OP_TAKES_EMPTY = 1 << 5,    /* its lowering can make elements from an input that has none */
    QN_OP_EQUAL_OUTPUTS = 1 << 6,  /* its later outputs are results like the first, and have gradients too */
    QN_OP_COMMUTES = 1 << 7,       /* a pattern matches its two operands in either order */
    QN_OP_NEVER_NEGATIVE = 1 << 8, /* no element of its result is below 0 */
    QN_OP_ENDS_MASK = 1 << 9,      /* takes a huge negative value, such as an attention mask adds, to 0 */
    /* No 8-bit range suits its inputs, which may hold an attention mask or the outliers that a normalization meets. */
    QN_OP_NEEDS_FLOATS = 1 << 10,
    QN_OP_HOMOGENEOUS = 1 << 11, /* a positive factor on input 0 is one on its result */
    QN_OP_EACH_RUN = 1 << 12 /* its result is far larger than its inputs, so it is not kept even if they are constant */
};

typedef struct qn_gradients qn_gradients;
typedef struct qn_lowering qn_lowering;
typedef struct qn_sample_axis qn_sample_axis;
typedef struct qn_sample_trace qn_sample_trace;
typedef qn_sample_axis qn_sample_rule(const qn_sample_trace *trace, const qn_node *node);

/* Where new nodes go, and what their outputs are named after. */
typedef struct qn_cursor {
    qn_graph *graph;
    qn_node *before; /* NULL appends */
    const char *stem;
} qn_cursor;

struct qn_op {
    const char *name, *domain;
    int min_inputs, max_inputs, max_outputs;
    const char *attributes; /* "name:type ...", with the letters of qn_attribute_type */
    unsigned flags;
    qn_op_kind kind; /* which decides its role in quantization */
    qn_layout_rule layout;
    /* Sets of input slots; the last bit also stands for all later slots. */
    unsigned differentiable; /* gradients flow to these */
    unsigned on_host;        /* shapes and the like: known before planning, and never on the device */
    unsigned best_known;     /* worked out before planning where that is possible */
    unsigned updates;        /* state, overwritten in place */
    int variant;             /* tells apart operators that share their rules */
    /* Checks the operands, and sets type and shape of each output that is present. */
    qn_status (*infer)(qn_node *node);
    /* Adds the nodes that compute its inputs' gradients from `dy`, the gradient of output 0. */
    void (*gradient)(qn_gradients *gradients, qn_node *node, qn_value *dy);
    /* NULL for an operator that is always rewritten or folded before planning. */
    qn_status (*lower)(qn_lowering *lowering, const qn_node *node);
    /* Sets the data of output 0 from that of the inputs, in the types that devices lack. NULL for most operators. */
    qn_status (*compute)(qn_node *node);
    /* Replaces the node by others as it enters a model, without shapes. If it always does, it needs no other rule. */
    qn_status (*rewrite)(qn_node *node);
    /* The same when compiling, with shapes, for operands that `lower` does not take. Tells whether it did. */
    bool (*expand)(qn_node *node);
    /* For an operator without a kernel: emits other operators that compute its results, and sets y[i] for each output
     * that the node has. The inputs have their shapes. See ops/decomposition.h. */
    qn_status (*decompose)(qn_value **y, qn_cursor at, const qn_node *node);

    /* The rest are optional. */

    /* Whether `kind` holds for this node, where that depends on its settings. If not, it is of QN_KIND_OTHER. */
    bool (*has_kind)(const qn_node *node);
    /* The operator on codes that fusion puts in its place between quantizers. Elementwise chains become tables, and
     * movers run on codes, without one. */
    const qn_op *integer_form;
    /* For a gradient whose input 1 is a dequantized activation: makes it read the codes behind that instead. */
    void (*read_codes)(qn_node *node, const qn_node *dequantize);
    /* See ops/sample_axis.h. QN_OP_ELEMENTWISE and QN_OP_QUANTIZATION each imply a rule. */
    qn_sample_rule *follow_samples;
    /* Spells the node as `opset` does, before its graph moves up to that operator set. */
    void (*upgrade)(qn_node *node, int opset);
    /* For finding half-precision values before shapes are known: its result's type, if not that of input 0. */
    qn_type (*result_type)(const qn_node *node);
    /* How many terms go into each element of the result, where that can far exceed what the inputs hold. */
    double (*count_terms)(const qn_node *node);
};

/* Begins the definition of qn_op_<id>, an operator that a file may hold: QN_FILE_OP(relu) = {.name = "Relu", ...};
 * One that only compiling makes is a plain `const qn_op`, which no file can name. */
#define QN_FILE_OP(id)                                                                                                 \
    extern const qn_op qn_op_##id;                                                                                     \
    QN_REGISTER(file_ops, qn_op_##id);                                                                                 \
    const qn_op qn_op_##id

static inline qn_op_kind qn_kind_of(const qn_node *node) {
    return node->op && (!node->op->has_kind || node->op->has_kind(node)) ? node->op->kind : QN_KIND_OTHER;
}

static inline bool qn_slot_in(unsigned slots, int slot) { return slots >> QN_MIN(slot, 31) & 1; }

/* Whether some node overwrites it in place. */
static inline bool qn_value_is_updated(const qn_value *value) {
    QN_EACH_USE (use, value)
        if (use->node->op && qn_slot_in(use->node->op->updates, use->slot)) return true;
    return false;
}

/* The operators that a file may hold. NULL if there is none of that name. */
const qn_op *qn_op_find(const char *domain, const char *name);
/* The same, in whichever domain has it; the standard one comes first. */
const qn_op *qn_op_find_in_any_domain(const char *name);
/* The type that the operator declares for an attribute, or QN_ATTRIBUTE_OTHER. */
qn_attribute_type qn_op_attribute_type(const qn_op *op, const char *name);
/* Checks the numbers of operands and the attributes of a node that comes from outside. */
qn_status qn_node_check(const qn_node *node);
/* Applies the `rewrite` rule of a checked node, if it has one. */
qn_status qn_node_rewrite(qn_node *node);
void qn_node_set_op(qn_node *node, const qn_op *op);
/* Fails with every unsupported operator of the graph, each named once. */
qn_status qn_graph_check_supported(const qn_graph *graph);
/* Drops whatever no output, kept value or update of state depends on. */
void qn_graph_drop_dead(qn_graph *graph);
/* A gradient node's metadata names the output of the node that it is the gradient of. */
#define QN_KEY_GRADIENT_OF "quench.gradient_of"
/* This marks the nodes of a teacher. */
#define QN_KEY_TEACHER "quench.teacher"
/* Puts the node's operator and name before the message of its failure. */
#define qn_fail_at(status, node) qn_fail_in(status, "%s '%s'", (node)->op_type, qn_node_label(node))

static inline qn_cursor qn_before(qn_node *node) { return (qn_cursor){node->graph, node, qn_node_label(node)}; }

/* Adds a node without outputs. A NULL input is an optional one left out. */
qn_node *qn_emit_node(qn_cursor at, const qn_op *op, qn_value *const *inputs, int count);
/* Gives the node a new output 0, and returns that. */
qn_value *qn_emit_output(qn_cursor at, qn_node *node);
#define QN_INPUTS(...) (qn_value *const[]){__VA_ARGS__}, (int)(sizeof((qn_value *[]){__VA_ARGS__}) / sizeof(qn_value *))
#define QN_EMIT_NODE(at, op, ...) qn_emit_node(at, &qn_op_##op, QN_INPUTS(__VA_ARGS__))
#define QN_EMIT(at, op, ...) qn_emit_output(at, QN_EMIT_NODE(at, op, __VA_ARGS__))

/* An int64 initializer of rank 1. */
qn_value *qn_emit_ints(qn_cursor at, const int64_t *values, int count);
qn_value *qn_emit_scalar(qn_cursor at, qn_type type, double value);
/* alpha * x + beta */
qn_value *qn_emit_affine(qn_cursor at, qn_value *x, float alpha, float beta);
qn_value *qn_emit_reshape(qn_cursor at, qn_value *x, qn_shape shape);
/* A list, shaped so that it runs along that axis of a tensor of that rank. */
qn_value *qn_emit_along_axis(qn_cursor at, qn_value *list, int axis, int rank);
/* ReduceSum or ReduceMean that keeps its dimensions, spelled as the graph's operator set spells it. */
qn_value *qn_emit_reduce(qn_cursor at, const qn_op *op, qn_value *x, const int64_t *axes, int count);
/* Makes the producer of `made` compute the output 0 of `node` instead, and removes `node`. */
void qn_replace_node(qn_node *node, qn_value *made);

/* The state of differentiation, indexed by the ids of the values that existed when it began. */
struct qn_gradients {
    qn_cursor at;
    bool *needed;
    qn_value **of;
};

/* `value` may be NULL. */
bool qn_gradient_needed(const qn_gradients *gradients, const qn_value *value);
/* Adds a term to the gradient of `value`, if that is needed. */
void qn_gradient_add(qn_gradients *gradients, const qn_value *value, qn_value *term);
/* The same for a term that has the shape which `value` was broadcast to. */
void qn_gradient_add_broadcast(qn_gradients *gradients, qn_value *value, qn_value *term);
/* Going forward: the node's results need gradients if an input that it passes them on to does. */
void qn_gradient_mark_needed(qn_gradients *gradients, const qn_node *node);
/* Going backward: applies the node's gradient rule if a result of it has a gradient, and tells whether one has. */
bool qn_gradient_pass_back(qn_gradients *gradients, qn_node *node);

#endif
