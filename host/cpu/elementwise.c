/* copy, map, mask, lookup and optimizer. */
#include "cpu/walk.h"
#include "device/describe.h"

static void copy_share(const qn_cpu_job *job, const void *route, qn_cpu_share share) {
    static const int64_t zero = 0;
    const qn_copy_params *p = &job->params->copy;
    const char *x = job->arg[QN_COPY_X];
    qn_cpu_copy_along(route, job->arg[QN_COPY_Y], -qn_walk_origin(&p->walk, 1),
                      x ? x + (ptrdiff_t)qn_walk_origin(&p->walk, 0) * p->element_size : (const char *)&zero,
                      p->element_size, share.begin, share.end - share.begin);
}

static void run_copy(const qn_cpu_job *job) {
    qn_walk walk = job->params->copy.walk;
    for (int d = 0; !job->arg[QN_COPY_X] && d < walk.rank; d++) walk.stride[0][d] = 0;
    const qn_cpu_route route = qn_cpu_route_of(&walk, 0, 1);
    qn_cpu_run_elements(job, route.count, 0.5, copy_share, &route);
}

const qn_cpu_kernel qn_cpu_copy = {.run = run_copy};

/* Broadcast and strided operands are laid out densely, a piece at a time, so that one loop serves every walk. */
static void map_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    enum { PIECE = 2048 };
    const qn_cpu_route *routes = context;
    _Alignas(QN_CPU_CACHE_LINE) float buffers[3][PIECE];
    for (int first = share.begin, count = 0; first < share.end; first += count) {
        count = QN_MIN(PIECE, share.end - first);
        const float *operands[3] = {NULL};
        for (int k = 0; k < 3; k++) {
            const float *x = job->arg[QN_MAP_A + k];
            if (x) operands[k] = qn_cpu_gather(&routes[k], buffers[k], x, sizeof(float), first, count);
        }
        job->level->map((float *)job->arg[QN_MAP_Y] + first, operands, count, &job->params->map);
    }
}

static void run_map(const qn_cpu_job *job) {
    qn_cpu_route routes[3];
    for (int k = 0; k < 3; k++) routes[k] = qn_cpu_route_of(&job->params->map.walk, k, QN_CPU_DENSE);
    qn_cpu_run_elements(job, routes[0].count, 0.5, map_share, routes);
}

const qn_cpu_kernel qn_cpu_map = {.run = run_map};

static void mask_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    float *y = job->arg[QN_MASK_Y];
    const float *x = job->arg[QN_MASK_X];
    const uint8_t *pass = job->arg[QN_MASK_PASS];
    job->level->mask(y + share.begin, x + share.begin, pass + share.begin, share.end - share.begin);
}

static void run_mask(const qn_cpu_job *job) {
    qn_cpu_run_elements(job, job->params->mask.count, 0.4, mask_share, NULL);
}

const qn_cpu_kernel qn_cpu_mask = {.run = run_mask};

static void lookup_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    uint8_t *y = job->arg[QN_LOOKUP_Y];
    const uint8_t *x = job->arg[QN_LOOKUP_X];
    job->level->lookup(y + share.begin, x + share.begin, share.end - share.begin, job->arg[QN_LOOKUP_TABLE]);
}

static void run_lookup(const qn_cpu_job *job) {
    qn_cpu_run_elements(job, job->params->lookup.count, 0.5, lookup_share, NULL);
}

const qn_cpu_kernel qn_cpu_lookup = {.run = run_lookup};

static void optimizer_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    float *w = job->arg[QN_OPTIMIZER_W], *m = job->arg[QN_OPTIMIZER_M], *v = job->arg[QN_OPTIMIZER_V];
    const float *g = job->arg[QN_OPTIMIZER_G];
    const int first = share.begin;
    job->level->optimize(w + first, m + first, v ? v + first : NULL, g + first, share.end - first,
                         &job->params->optimizer, job->arg[QN_OPTIMIZER_RATES]);
}

static void run_optimizer(const qn_cpu_job *job) {
    qn_cpu_run_elements(job, job->params->optimizer.count, 1.5, optimizer_share, NULL);
}

const qn_cpu_kernel qn_cpu_optimizer = {.run = run_optimizer};
