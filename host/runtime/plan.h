/* A compiled graph on a device: planned once, then replayed without allocating or waiting.
 *
 * Its initializers lie in a store. Whatever depends only on those that never change is computed when the plan is made.
 * Inputs, outputs, initializers, kept values and constants can be read at any time; other values only between the node
 * that computes them and the next.
 *
 * The large constants of a large model are transient instead (runtime/transients.c): a device that computes on the host
 * neither keeps nor packs them, but gets them for each node that reads them. The results are the same. */
#ifndef QN_RUNTIME_PLAN_H
#define QN_RUNTIME_PLAN_H

#include "runtime/store.h"
#include "runtime/transfer.h"

typedef struct qn_plan qn_plan;

/* `graph` has shapes and layouts, and must outlive the plan. The plan gets a store of its own. */
qn_status qn_plan_create(qn_plan **out, qn_device *device, const qn_graph *graph);
/* The same on a store that must outlive the plan. If the device has no room, *needed is the least that it must hold,
 * stores and other plans included; else 0. */
qn_status qn_plan_create_on(qn_plan **out, size_t *needed, qn_device *device, const qn_graph *graph,
                            const qn_store *store);
void qn_plan_destroy(qn_plan *plan);

/* Does what the device cannot, in the middle of a run. A graph with an all-reduce or a HostLoss needs one. */
typedef struct qn_plan_host {
    /* Called after each such node has been queued, with the memory of its output. An all-reduce need only be started.
     */
    qn_status (*step)(const qn_node *node, qn_mem output, void *user);
    /* Makes later work wait for the all-reduces that were started. Called before the first node that reads one of them,
     * and before a run returns, even one that has failed. */
    qn_status (*await)(void *user);
    void *user;
} qn_plan_host;
void qn_plan_set_host(qn_plan *plan, qn_plan_host host);

/* Queues one run. Where the device has recorded sequences it is one of those, or one between two host calls. */
qn_status qn_plan_run(qn_plan *plan);
/* A run can also go node by node, from 0 to the count. Nodes that compute constants are not among these. */
size_t qn_plan_node_count(const qn_plan *plan);
const qn_node *qn_plan_node(const qn_plan *plan, size_t index);
qn_status qn_plan_run_node(qn_plan *plan, size_t index);
/* Or call by call: the kernels of that node, from 0 to their count, which may be 0. */
size_t qn_plan_call_count(const qn_plan *plan, size_t node);
const qn_call *qn_plan_call(const qn_plan *plan, size_t node, size_t index);
qn_status qn_plan_run_call(qn_plan *plan, size_t node, size_t index);
/* Or span by span. The device may fuse the calls of a span that it has recorded, so only the last node's results can be
 * read after it. No node of a span may need the host. */
typedef struct qn_plan_span {
    size_t first_node, end_node;
    qn_sequence sequence; /* zeroed, until it is recorded */
} qn_plan_span;
/* Even after a failure, the span must be forgotten before its plan is destroyed. */
qn_status qn_plan_record_span(qn_plan *plan, qn_plan_span *span);
qn_status qn_plan_run_span(qn_plan *plan, const qn_plan_span *span);
void qn_plan_forget_span(qn_plan *plan, qn_plan_span *span);

/* Its steps are bound to their memory. */
const struct qn_schedule *qn_plan_schedule(const qn_plan *plan);
bool qn_plan_is_constant(const qn_plan *plan, const qn_value *value);
/* After a node has run out of turn: nothing will read this result of it, so its memory may be given back. */
void qn_plan_spend(qn_plan *plan, const qn_value *value);
/* Where a value of the plan's own graph lies, in its own layout. A computed constant may not be there. */
qn_mem qn_plan_memory(const qn_plan *plan, const qn_value *value);

/* These find the value by its name, so it may belong to the model as compiled for another input shape. `layout` is
 * that of the host's array. Reading waits for the device. */
qn_status qn_plan_write(qn_plan *plan, const qn_value *value, const void *host, qn_layout layout);
qn_status qn_plan_read(void *host, qn_plan *plan, const qn_value *value, qn_layout layout);
/* In ONNX order. */
qn_status qn_plan_read_tensor(qn_tensor **out, qn_plan *plan, const qn_value *value);

#endif
