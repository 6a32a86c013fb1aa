/* A compiled graph on a device: planned once, then replayed without allocating or waiting.
 *
 * Initializers are uploaded, and whatever depends only on those that never change is computed, when the plan is made.
 * Inputs, outputs, initializers, kept values and constants can be read at any time; other values only between the node
 * that computes them and the next. */
#ifndef QN_RUNTIME_PLAN_H
#define QN_RUNTIME_PLAN_H

#include "device/device.h"
#include "graph/graph.h"

typedef struct qn_plan qn_plan;

/* `graph` has shapes and layouts, and must outlive the plan. */
qn_status qn_plan_create(qn_plan **out, qn_device *device, const qn_graph *graph);
/* The same. If the device has no room, *needed is the least that it must hold, other plans included; else 0. */
qn_status qn_plan_create_sized(qn_plan **out, size_t *needed, qn_device *device, const qn_graph *graph);
void qn_plan_destroy(qn_plan *plan);

/* Called after each Exchange node has been queued, with its output. A graph that has any needs one. */
typedef qn_status qn_exchanger(const qn_node *node, qn_mem bucket, void *user);
void qn_plan_set_exchanger(qn_plan *plan, qn_exchanger *exchanger, void *user);

/* Queues one run. Where the device has recorded sequences it is one of those, or one up to each Exchange node. */
qn_status qn_plan_run(qn_plan *plan);
/* The first of them, or NULL. */
const qn_sequence *qn_plan_sequence(const qn_plan *plan);
/* A run can also go node by node, from 0 to the count. Nodes that compute constants are not among these. */
size_t qn_plan_node_count(const qn_plan *plan);
const qn_node *qn_plan_node(const qn_plan *plan, size_t index);
qn_status qn_plan_run_node(qn_plan *plan, size_t index);
/* Or call by call: the kernels of that node, from 0 to their count, which may be 0. */
size_t qn_plan_call_count(const qn_plan *plan, size_t node);
const qn_call *qn_plan_call(const qn_plan *plan, size_t node, size_t index);
qn_status qn_plan_run_call(qn_plan *plan, size_t node, size_t index);
bool qn_plan_is_constant(const qn_plan *plan, const qn_value *value);

/* `layout` is that of the host's array. Reading waits for the device. */
qn_status qn_plan_write(qn_plan *plan, const qn_value *value, const void *host, qn_layout layout);
qn_status qn_plan_read(void *host, qn_plan *plan, const qn_value *value, qn_layout layout);
/* In ONNX order. */
qn_status qn_plan_read_tensor(qn_tensor **out, qn_plan *plan, const qn_value *value);
/* Copies a host array of rank 3 or more into its other layout. */
void qn_reorder(void *to, const void *from, qn_type type, const qn_shape *shape, qn_layout from_layout);

#endif
