#include "runtime/store.h"

#include "base/spill.h"
#include "ops/op.h"
#include "runtime/arena.h"
#include "runtime/transfer.h"

struct qn_store {
    const qn_graph *graph;
    qn_arenas arenas;
    qn_block *blocks;    /* by the ids of the graph's values */
    qn_buffer **buffers; /* one for each arena */
    qn_buffer *lent;     /* by id, and without a handle for what it has uploaded; NULL if that is everything */
};

static bool is_lent(const qn_store *store, const qn_value *value) {
    return store->lent && store->lent[value->id].handle;
}

static qn_status lend(qn_store *store, qn_device *device) {
    QN_EACH_VALUE (value, store->graph) {
        if (!qn_value_is_initializer(value) || !qn_is_spilled(value->data->values, qn_value_bytes(value))) continue;
        if (qn_value_is_updated(value) || qn_needs_reordering(value, QN_PLAIN)) continue;
        if (!store->lent) store->lent = qn_alloc((size_t)store->graph->value_count, sizeof *store->lent);
        if (!store->lent) return QN_ERR_NO_MEMORY;
        store->lent[value->id] = (qn_buffer){device, qn_value_bytes(value), value->data->values};
    }
    return QN_OK;
}

static bool is_uploaded(const qn_store *store, const qn_value *value) {
    return qn_value_is_initializer(value) && !is_lent(store, value);
}

static qn_mem memory_of(const qn_store *store, const qn_value *value) {
    if (is_lent(store, value)) return (qn_mem){&store->lent[value->id], 0};
    const qn_block block = store->blocks[value->id];
    return (qn_mem){store->buffers[block.arena], block.offset};
}

static qn_status fill(qn_store *store, size_t *lacking, qn_device *device) {
    qn_arenas *arenas = &store->arenas;
    arenas->limit = device->separate_buffers ? 0 : device->max_buffer_bytes;
    store->blocks = qn_alloc((size_t)store->graph->value_count, sizeof *store->blocks);
    if (!store->blocks) return QN_ERR_NO_MEMORY;
    QN_EACH_VALUE (value, store->graph)
        if (is_uploaded(store, value)) QN_TRY(qn_arenas_take(&store->blocks[value->id], arenas, qn_value_bytes(value)));
    store->buffers = qn_alloc(arenas->count, sizeof(qn_buffer *));
    if (!store->buffers) return QN_ERR_NO_MEMORY;
    for (size_t i = 0; i < arenas->count; i++) {
        const qn_status status = qn_buffer_create(&store->buffers[i], device, arenas->size[i]);
        for (size_t k = 0; status == QN_ERR_NO_MEMORY && k < arenas->count; k++) *lacking += arenas->size[k];
        QN_TRY(status);
    }
    QN_EACH_VALUE (value, store->graph)
        if (is_uploaded(store, value)) QN_TRY(qn_upload_initializer(memory_of(store, value), value));
    return QN_OK;
}

qn_status qn_store_create(qn_store **out, size_t *lacking, qn_device *device, const qn_graph *graph, bool may_lend) {
    *out = NULL;
    *lacking = 0;
    qn_store *store = qn_alloc(1, sizeof *store);
    if (!store) return QN_ERR_NO_MEMORY;
    store->graph = graph;
    qn_evict_all(); /* whatever the passes have read */
    qn_status status = may_lend && device->ops->download == qn_host_download ? lend(store, device) : QN_OK;
    if (status == QN_OK) status = fill(store, lacking, device);
    if (status == QN_OK)
        *out = store;
    else
        qn_store_destroy(store);
    return status;
}

void qn_store_destroy(qn_store *store) {
    if (!store) return;
    for (size_t i = 0; store->buffers && i < store->arenas.count; i++) qn_buffer_destroy(store->buffers[i]);
    qn_free(store->buffers);
    qn_free(store->blocks);
    qn_free(store->lent);
    qn_arenas_release(&store->arenas);
    qn_free(store);
}

qn_mem qn_store_find(const qn_store *store, const qn_value *initializer) {
    const qn_value *held = qn_graph_find(store->graph, initializer->name);
    const bool is_same = held && qn_value_is_initializer(held) && held->layout == initializer->layout &&
                         (held->data == initializer->data || qn_tensor_equal(held->data, initializer->data));
    return is_same ? memory_of(store, held) : (qn_mem){0};
}

bool qn_store_has_lent(const qn_store *store, qn_mem memory) {
    if (!store->lent || !memory.buffer) return false;
    for (size_t i = 0; i < store->arenas.count; i++)
        if (memory.buffer == store->buffers[i]) return false;
    return true;
}

bool qn_store_has_lent_any(const qn_store *store) { return store->lent != NULL; }
