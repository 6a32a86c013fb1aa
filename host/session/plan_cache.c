#include "session/plan_cache.h"

static bool has_same_inputs(const qn_graph *a, const qn_graph *b) {
    for (size_t i = 0; i < a->inputs.count; i++)
        if (a->inputs.port[i].has_example && !qn_shape_equal(&a->inputs.port[i].example, &b->inputs.port[i].example))
            return false;
    return true;
}

const qn_cached_plan *qn_plan_cache_find(qn_plan_cache *cache, const qn_graph *graph) {
    for (qn_cached_plan *entry = cache->entry; entry < cache->entry + QN_MOST_PLANS; entry++) {
        if (!entry->plan || !has_same_inputs(graph, entry->graph)) continue;
        entry->last_use = ++cache->uses;
        return entry;
    }
    return NULL;
}

static void evict(qn_cached_plan *entry) {
    qn_plan_destroy(entry->plan);
    qn_graph_destroy(entry->graph);
    *entry = (qn_cached_plan){0};
}

static qn_cached_plan *make_room(qn_plan_cache *cache) {
    if (!cache->entry[0].graph) return &cache->entry[0];
    if (cache->store && qn_store_has_lent_any(cache->store)) {
        qn_plan_destroy(cache->entry[0].plan);
        cache->entry[0].plan = NULL;
        evict(&cache->entry[1]);
        return &cache->entry[1];
    }
    qn_cached_plan *oldest = &cache->entry[1];
    for (qn_cached_plan *entry = oldest; entry < cache->entry + QN_MOST_PLANS; entry++)
        if (entry->last_use < oldest->last_use) oldest = entry;
    evict(oldest);
    return oldest;
}

qn_status qn_plan_cache_add(const qn_cached_plan **out, size_t *needed, qn_plan_cache *cache, qn_graph *compiled) {
    qn_cached_plan *entry = make_room(cache);
    *entry = (qn_cached_plan){.graph = compiled, .last_use = ++cache->uses};
    *out = entry;
    if (!cache->store) QN_TRY(qn_store_create(&cache->store, needed, cache->device, compiled, !cache->keeps_constants));
    return qn_plan_create_on(&entry->plan, needed, cache->device, compiled, cache->store);
}

void qn_plan_cache_release(qn_plan_cache *cache) {
    for (int i = 0; i < QN_MOST_PLANS; i++) evict(&cache->entry[i]);
    qn_store_destroy(cache->store);
    *cache = (qn_plan_cache){0};
}
