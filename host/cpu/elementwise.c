/* copy, map, mask, lookup and its gradient, and optimizer. */
#include "cpu/walk.h"
#include "device/describe.h"

static void copy_slice(const qn_cpu_job *job, const void *route, qn_cpu_slice slice) {
    static const int64_t zero = 0;
    const qn_copy_params *p = &job->params->copy;
    const char *x = job->arg.copy.x;
    qn_cpu_copy_along(route, job->arg.copy.y, -qn_walk_origin(&p->walk, 1),
                      x ? x + (ptrdiff_t)qn_walk_origin(&p->walk, 0) * p->element_size : (const char *)&zero,
                      p->element_size, slice.begin, slice.end - slice.begin);
}

static void run_copy(const qn_cpu_job *job) {
    qn_walk walk = job->params->copy.walk;
    for (int d = 0; !job->arg.copy.x && d < walk.rank; d++) walk.stride[0][d] = 0;
    const qn_cpu_route route = qn_cpu_route_of(&walk, 0, 1);
    qn_cpu_run_elements(job, route.count, 0.5, copy_slice, &route);
}

const qn_cpu_kernel qn_cpu_copy = {.run = run_copy};

/* Broadcast and strided operands are laid out densely, a piece at a time, so that one loop serves every walk. */
static void map_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    enum { PIECE = 2048 };
    const qn_cpu_route *routes = context;
    _Alignas(QN_CPU_CACHE_LINE) float buffers[3][PIECE];
    for (int first = slice.begin, count = 0; first < slice.end; first += count) {
        count = QN_MIN(PIECE, slice.end - first);
        const float *operands[3] = {NULL};
        for (int k = 0; k < 3; k++) {
            const float *x = job->arg.slot[QN_MAP_A + k];
            if (x) operands[k] = qn_cpu_gather(&routes[k], buffers[k], x, sizeof(float), first, count);
        }
        job->level->map(job->arg.map.y + first, operands, count, &job->params->map);
    }
}

static void run_map(const qn_cpu_job *job) {
    qn_cpu_route routes[3];
    for (int k = 0; k < 3; k++) routes[k] = qn_cpu_route_of(&job->params->map.walk, k, QN_CPU_DENSE);
    qn_cpu_run_elements(job, routes[0].count, 0.5, map_slice, routes);
}

const qn_cpu_kernel qn_cpu_map = {.run = run_map};

static void mask_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    float *y = job->arg.mask.y;
    const float *x = job->arg.mask.x;
    const uint8_t *mask = job->arg.mask.mask;
    job->level->apply_mask(y + slice.begin, x + slice.begin, mask + slice.begin, slice.end - slice.begin);
}

static void run_mask(const qn_cpu_job *job) {
    qn_cpu_run_elements(job, job->params->mask.count, 0.4, mask_slice, NULL);
}

const qn_cpu_kernel qn_cpu_mask = {.run = run_mask};

static void lookup_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    uint8_t *y = job->arg.lookup.y;
    const uint8_t *x = job->arg.lookup.x;
    job->level->lookup(y + slice.begin, x + slice.begin, slice.end - slice.begin, job->arg.lookup.table);
}

static void run_lookup(const qn_cpu_job *job) {
    qn_cpu_run_elements(job, job->params->lookup.count, 0.5, lookup_slice, NULL);
}

const qn_cpu_kernel qn_cpu_lookup = {.run = run_lookup};

static void lookup_grad_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_lookup_grad_arguments *arg = &job->arg.lookup_grad;
    const int first = slice.begin;
    job->level->apply_slopes(arg->dx + first, arg->dy + first, arg->x + first, slice.end - first, arg->slopes);
}

static void run_lookup_grad(const qn_cpu_job *job) {
    qn_cpu_run_elements(job, job->params->lookup.count, 1, lookup_grad_slice, NULL);
}

const qn_cpu_kernel qn_cpu_lookup_grad = {.run = run_lookup_grad};

static void optimizer_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    float *w = job->arg.optimizer.w, *m = job->arg.optimizer.m, *v = job->arg.optimizer.v;
    const float *g = job->arg.optimizer.g;
    const int first = slice.begin;
    job->level->optimize(w + first, m + first, v ? v + first : NULL, g + first, slice.end - first,
                         &job->params->optimizer, job->arg.optimizer.rates);
}

static void run_optimizer(const qn_cpu_job *job) {
    qn_cpu_run_elements(job, job->params->optimizer.count, 1.5, optimizer_slice, NULL);
}

const qn_cpu_kernel qn_cpu_optimizer = {.run = run_optimizer};
