/* A model's initializers on a device: its parameters, the optimizer's state and the rest. They are uploaded once, and
 * the plans for all input shapes borrow them, so what a run of one plan updates is what the next plan reads. */
#ifndef QN_RUNTIME_STORE_H
#define QN_RUNTIME_STORE_H

#include "device/device.h"
#include "graph/graph.h"

typedef struct qn_store qn_store;

/* Uploads the initializers of a compiled graph, which must outlive the store. If the device has no room for them,
 * *lacking is how many bytes they take; else 0.
 *
 * If `may_lend`, a device that computes on the host gets no copy of a constant that is spilled (base/spill.h), but the
 * graph's own tensor. Such a constant is transient in every plan. */
qn_status qn_store_create(qn_store **out, size_t *lacking, qn_device *device, const qn_graph *graph, bool may_lend);
void qn_store_destroy(qn_store *store);

/* Where it holds an initializer of any compilation of the model. There is no buffer if it holds none with that name,
 * layout and first contents, as happens to a constant that follows from the shapes of the inputs. */
qn_mem qn_store_find(const qn_store *store, const qn_value *initializer);
/* Whether what qn_store_find gave is a tensor of the graph, which nothing may write to. */
bool qn_store_has_lent(const qn_store *store, qn_mem memory);
bool qn_store_has_lent_any(const qn_store *store);

#endif
