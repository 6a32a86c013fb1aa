/* copy, map, mask, lookup and its gradient, and optimizer. */
#include "cpu/walk.h"

static void copy_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    static const int64_t zero = 0;
    (void)context;
    const qn_copy_params *p = &job->params->copy;
    const char *x = job->arg.copy.x;
    qn_cpu_copy_along(job->plan, job->arg.copy.y, -qn_walk_origin(&p->walk, 1),
                      x ? x + (ptrdiff_t)qn_walk_origin(&p->walk, 0) * p->element_size : (const char *)&zero,
                      p->element_size, slice.begin, slice.end - slice.begin);
}

/* A copy that gathers whole runs into a dense result has a flow. One that transposes is faster in large pieces. */
static qn_status prepare_copy(qn_cpu_setup *setup) {
    const qn_copy_params *p = &setup->call->params.copy;
    qn_cpu_route *route = setup->plan = qn_pool_alloc(setup->pool, 1, sizeof *route);
    if (!route) return QN_ERR_NO_MEMORY;
    qn_walk walk = p->walk;
    for (int d = 0; !setup->call->arg[QN_COPY_X].buffer && d < walk.rank; d++) walk.stride[0][d] = 0;
    *route = qn_cpu_route_of(&walk, 0, 1);
    const qn_cpu_route result = qn_cpu_route_of(&walk, 1, QN_CPU_DENSE);
    if (!qn_cpu_reads_densely(&result) || route->from[route->rank - 1] != 1 || p->element_size > 4) return QN_OK;
    return qn_cpu_plan_flow(setup, qn_cpu_element_flow(setup, copy_slice, route->count, 0.5, QN_ARG_BIT(QN_COPY_Y)));
}

static void run_copy(const qn_cpu_job *job) {
    qn_cpu_run_elements(job, ((const qn_cpu_route *)job->plan)->count, 0.5, copy_slice, NULL);
}

const qn_cpu_kernel qn_cpu_copy = {prepare_copy, run_copy};

/* How many positions in a row read one element; 0 if they are too few to be worth a call of their own. */
static int repeats_of(const qn_cpu_route *route) {
    enum { FEWEST = 64 };
    const int width = route->dim[route->rank - 1];
    return route->from[route->rank - 1] == 0 && width >= FEWEST ? width : 0;
}

/* Other broadcast and strided operands are laid out densely, a piece at a time, so that one loop serves every walk. */
static void map_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    enum { PIECE = 2048 };
    (void)context;
    const qn_cpu_route *routes = job->plan;
    _Alignas(QN_CPU_CACHE_LINE) float buffers[3][PIECE];
    for (int first = slice.begin, count = 0; first < slice.end; first += count) {
        count = QN_MIN(PIECE, slice.end - first);
        qn_cpu_operand operands[3] = {{0}};
        for (int k = 0; k < 3; k++) {
            const float *x = job->arg.slot[QN_MAP_A + k];
            const int repeats = x ? repeats_of(&routes[k]) : 0;
            if (!repeats) continue;
            const float value = x[qn_cpu_source_offset(&routes[k], first)];
            for (int lane = 0; lane < QN_CPU_MAX_LANES; lane++) buffers[k][lane] = value;
            operands[k] = (qn_cpu_operand){buffers[k], true};
            count = QN_MIN(count, repeats - first % repeats);
        }
        for (int k = 0; k < 3; k++) {
            const float *x = job->arg.slot[QN_MAP_A + k];
            if (x && !operands[k].x) operands[k].x = qn_cpu_gather(&routes[k], buffers[k], x, sizeof *x, first, count);
        }
        job->level->map(job->arg.map.y + first, operands, count, &job->params->map);
    }
}

/* Whether each element of the operand serves one row of the result. */
static bool goes_by_rows(const qn_cpu_route *route) {
    return route->rank == 2 && route->dim[0] > 1 && route->from[0] == 1 && route->from[1] == 0 &&
           route->dim[1] <= QN_CPU_LONGEST_PART;
}

static qn_status prepare_map(qn_cpu_setup *setup) {
    qn_cpu_route *routes = setup->plan = qn_pool_alloc(setup->pool, 3, sizeof *routes);
    if (!routes) return QN_ERR_NO_MEMORY;
    for (int k = 0; k < 3; k++) routes[k] = qn_cpu_route_of(&setup->call->params.map.walk, k, QN_CPU_DENSE);
    qn_cpu_flow flow = qn_cpu_element_flow(setup, map_slice, routes[0].count, 0.5, QN_ARG_BIT(QN_MAP_Y));
    for (int k = 0; k < 3; k++) {
        if (!setup->call->arg[QN_MAP_A + k].buffer) continue;
        const bool sets_parts = goes_by_rows(&routes[k]) && flow.parts == routes[k].count;
        if (sets_parts) flow.parts = routes[k].dim[0];
        if (sets_parts || qn_cpu_reads_densely(&routes[k])) flow.streamed |= QN_ARG_BIT(QN_MAP_A + k);
    }
    return qn_cpu_plan_flow(setup, flow);
}

const qn_cpu_kernel qn_cpu_map = {prepare_map, qn_cpu_run_flow};

static void mask_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    float *y = job->arg.mask.y;
    const float *x = job->arg.mask.x;
    const uint8_t *mask = job->arg.mask.mask;
    job->level->apply_mask(y + slice.begin, x + slice.begin, mask + slice.begin, slice.end - slice.begin);
}

static qn_status prepare_mask(qn_cpu_setup *setup) {
    const uint32_t streamed = QN_ARG_BIT(QN_MASK_Y) | QN_ARG_BIT(QN_MASK_X) | QN_ARG_BIT(QN_MASK_MASK);
    const int count = setup->call->params.mask.count;
    return qn_cpu_plan_flow(setup, qn_cpu_element_flow(setup, mask_slice, count, 0.4, streamed));
}

const qn_cpu_kernel qn_cpu_mask = {prepare_mask, qn_cpu_run_flow};

static void lookup_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    uint8_t *y = job->arg.lookup.y;
    const uint8_t *x = job->arg.lookup.x;
    job->level->lookup(y + slice.begin, x + slice.begin, slice.end - slice.begin, job->arg.lookup.table);
}

static qn_status prepare_lookup(qn_cpu_setup *setup) {
    const uint32_t streamed = QN_ARG_BIT(QN_LOOKUP_Y) | QN_ARG_BIT(QN_LOOKUP_X);
    const int count = setup->call->params.lookup.count;
    return qn_cpu_plan_flow(setup, qn_cpu_element_flow(setup, lookup_slice, count, 0.5, streamed));
}

const qn_cpu_kernel qn_cpu_lookup = {prepare_lookup, qn_cpu_run_flow};

static void lookup_grad_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_lookup_grad_arguments *arg = &job->arg.lookup_grad;
    const int first = slice.begin;
    job->level->apply_slopes(arg->dx + first, arg->dy + first, arg->x + first, slice.end - first, arg->slopes);
}

static qn_status prepare_lookup_grad(qn_cpu_setup *setup) {
    const uint32_t streamed =
        QN_ARG_BIT(QN_LOOKUP_GRAD_DX) | QN_ARG_BIT(QN_LOOKUP_GRAD_DY) | QN_ARG_BIT(QN_LOOKUP_GRAD_X);
    const int count = setup->call->params.lookup.count;
    return qn_cpu_plan_flow(setup, qn_cpu_element_flow(setup, lookup_grad_slice, count, 1, streamed));
}

const qn_cpu_kernel qn_cpu_lookup_grad = {prepare_lookup_grad, qn_cpu_run_flow};

static void optimizer_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    float *w = job->arg.optimizer.w, *m = job->arg.optimizer.m, *v = job->arg.optimizer.v;
    const float *g = job->arg.optimizer.g;
    const int first = slice.begin;
    if (((const float *)job->arg.optimizer.rates)[1] == 0) return;
    job->level->optimize(w + first, m + first, v ? v + first : NULL, g + first, slice.end - first,
                         &job->params->optimizer, job->arg.optimizer.rates);
}

static void run_optimizer(const qn_cpu_job *job) {
    qn_cpu_run_elements(job, job->params->optimizer.count, 1.5, optimizer_slice, NULL);
}

const qn_cpu_kernel qn_cpu_optimizer = {.run = run_optimizer};
