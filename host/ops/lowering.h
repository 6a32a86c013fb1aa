/* What operators lower to: kernel calls whose arguments are still values, not memory. */
#ifndef QN_OPS_LOWERING_H
#define QN_OPS_LOWERING_H

#include "device/device.h"
#include "graph/graph.h"

typedef struct qn_step {
    qn_call call;
    qn_value *arg[QN_MAX_ARGS]; /* call.arg[i].offset counts from the start of arg[i] */
    qn_value *may_overwrite;    /* an input whose memory argument 0 may take, if nothing reads it later */
} qn_step;

/* Like a graph, it remembers its first failure. A zeroed one is empty. */
typedef struct qn_lowering {
    qn_status status;
    qn_step *steps;
    size_t count, capacity;
    const qn_value *view_of; /* set by a node that needs no step, because its output is this value's memory */
    qn_step placeholder;
} qn_lowering;

/* The step is valid until the next one is added. */
qn_step *qn_lower_step(qn_lowering *lowering, qn_kernel kernel, qn_params params, qn_value *const *args);
/* Appends the node's steps, and sets or clears view_of. */
qn_status qn_lower_node(qn_lowering *lowering, const qn_node *node);

/* QN_LOWER(lowering, KERNEL, .member = params, arguments in slot order or as [SLOT] = value) */
#define QN_LOWER(lowering, kernel, params, ...)                                                                        \
    qn_lower_step(lowering, QN_KERNEL_##kernel, (qn_params){params}, (qn_value *const[QN_MAX_ARGS]){__VA_ARGS__})

/* Lowering has checked that it fits. */
static inline int qn_value_count(const qn_value *value) { return (int)qn_shape_count(&value->shape); }

/* What the node's products may round their operands to, as a gradient's or a teacher's. */
qn_precision qn_precision_of(const qn_node *node);

#endif
