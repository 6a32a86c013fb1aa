/* One model on one device, at any input shape: a store for its initializers, and a plan for each shape that was used
 * lately. */
#ifndef QN_SESSION_PLAN_CACHE_H
#define QN_SESSION_PLAN_CACHE_H

#include "passes/passes.h"
#include "runtime/plan.h"

/* Each holds its own activations, so this bounds the device's memory where shapes keep changing. */
enum { QN_MOST_PLANS = 8 };

typedef struct qn_cached_plan {
    qn_graph *graph; /* compiled */
    qn_plan *plan;
    uint64_t last_use;
} qn_cached_plan;

/* Set `device` in a zeroed one, and release it whatever happens. The first graph stays for as long as the cache does,
 * because the store and those who read results refer to its values. */
typedef struct qn_plan_cache {
    qn_device *device;
    bool keeps_constants; /* see qn_compile_config */
    qn_store *store;
    qn_cached_plan entry[QN_MOST_PLANS];
    uint64_t uses;
} qn_plan_cache;

/* The plan whose inputs have the shapes of the examples that `graph` gives them, or NULL. */
const qn_cached_plan *qn_plan_cache_find(qn_plan_cache *cache, const qn_graph *graph);
/* Plans a compiled graph, which it takes over even if it fails. If the cache is full, the plan that has been unused for
 * longest goes; all go if the plans have transients, since those are made to spare memory. `needed` is as for
 * qn_plan_create_on. */
qn_status qn_plan_cache_add(const qn_cached_plan **out, size_t *needed, qn_plan_cache *cache, qn_graph *compiled);
void qn_plan_cache_release(qn_plan_cache *cache);

#endif
