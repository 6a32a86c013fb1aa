/* Paddle's names for operators, by which users choose what to quantize. */
#ifndef QN_QUANT_OP_TYPES_H
#define QN_QUANT_OP_TYPES_H

#include "graph/graph.h"

/* Kinds of operator: those that can have weights, and those whose inputs can be quantized without. */
enum { QN_WITH_WEIGHTS = 1, QN_WITHOUT_WEIGHTS = 2 };

typedef struct qn_op_type {
    const char *name, *op; /* Paddle's and ONNX's */
    unsigned kinds;
    int data_inputs;         /* how many of its first inputs are data; 0 for all */
    const char *output_slot; /* what Paddle calls its output */
} qn_op_type;

/* NULL if Paddle's passes do not know the node. */
const qn_op_type *qn_op_type_of(const qn_node *node);
/* Whether a list names the node's type, by either name. */
bool qn_op_type_is_listed(const qn_node *node, const char *list);
/* Fails unless each name in the list is of one of these kinds. */
qn_status qn_op_types_check(const char *list, unsigned kinds);

#endif
