/* Cutting work into slices for the threads. */
#include "cpu/kernel.h"

qn_cpu_split qn_cpu_divide(int threads, int items, int granule, double item_cycles) {
    const double least_slice_cycles = 16000;
    const double worthwhile = items * item_cycles / least_slice_cycles;
    const int most = QN_MIN(threads, qn_cpu_ceil_div(items, granule));
    return (qn_cpu_split){items, granule, worthwhile >= most ? most : QN_MAX((int)worthwhile, 1)};
}

static int slice_begin(qn_cpu_split split, int index) {
    const int64_t granules = qn_cpu_ceil_div(split.items, split.granule);
    return (int)QN_MIN(granules * index / split.slices * split.granule, split.items);
}

qn_cpu_slice qn_cpu_slice_of(qn_cpu_split split, int index) {
    return (qn_cpu_slice){index, slice_begin(split, index), slice_begin(split, index + 1), NULL};
}

typedef struct divided_work {
    const qn_cpu_job *job;
    qn_cpu_split split;
    qn_cpu_work *work;
    const void *context;
} divided_work;

/* A slice keeps its extremes on the stack while it runs. Those in the job lie on the same cache lines as other
 * threads', which would be false sharing. */
static void run_slice(void *divided, int index) {
    const divided_work *d = divided;
    qn_cpu_extremes seen = {0, 0};
    qn_cpu_slice slice = qn_cpu_slice_of(d->split, index);
    slice.extremes = &seen;
    d->work(d->job, d->context, slice);
    d->job->extremes[index] = seen;
}

qn_cpu_extremes qn_cpu_run(const qn_cpu_job *job, qn_cpu_split split, qn_cpu_work *work, const void *context) {
    divided_work divided = {job, split, work, context};
    qn_team_run(job->team, split.slices, run_slice, &divided);
    qn_cpu_extremes all = {0, 0};
    for (int i = 0; i < split.slices; i++) all = qn_cpu_join_extremes(all, job->extremes[i]);
    return all;
}

qn_status qn_cpu_plan_flow(qn_cpu_setup *setup, qn_cpu_flow flow) {
    setup->flow = qn_pool_alloc(setup->pool, 1, sizeof flow);
    if (!setup->flow) return QN_ERR_NO_MEMORY;
    *setup->flow = flow;
    return QN_OK;
}

void qn_cpu_run_flow(const qn_cpu_job *job) {
    const qn_cpu_extremes seen = qn_cpu_run(job, job->flow->split, job->flow->work, NULL);
    if (job->flow->finish) job->flow->finish(job, seen);
}
