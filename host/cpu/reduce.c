/* reduce. Short runs are summed in float by the level's routines, and the runs in double. */
#include "cpu/walk.h"

enum { MAX_COLUMNS = 256, RUN_ROWS = 64, RUN_LENGTH = 1024, FEW_OUTPUTS = 1024 };

typedef struct reduce_plan {
    qn_cpu_route kept, summed;
    bool splits_sums; /* the slices divide the terms, not the outputs, and leave their totals in `partial` */
    qn_cpu_split split;
    qn_cpu_scratch partial;
} reduce_plan;

static bool finds_abs_max(const qn_cpu_job *job) { return job->params->reduce.op == QN_REDUCE_ABS_MAX; }

static double combine(const qn_cpu_job *job, double total, double more) {
    return finds_abs_max(job) ? QN_MAX(more, total) : total + more;
}

static float result_of(const qn_cpu_job *job, double total) {
    return (float)(finds_abs_max(job) ? total : total * job->params->reduce.factor);
}

static float reduce_contiguous(const qn_cpu_job *job, const float *x, int count) {
    if (!finds_abs_max(job)) return job->level->sum(x, count);
    qn_cpu_extremes seen = {0, 0};
    job->level->observe(&seen, x, count);
    return QN_MAX(-seen.least, seen.greatest);
}

/* The totals of terms [begin, end) for `columns` outputs whose terms lie side by side, from x on. */
static void reduce_terms(const qn_cpu_job *job, double *totals, const float *x, int columns, int begin, int end) {
    const qn_cpu_route *summed = &((const reduce_plan *)job->plan)->summed;
    const int width = summed->dim[summed->rank - 1];
    const ptrdiff_t stride = summed->from[summed->rank - 1];
    const bool contiguous = columns == 1 && stride == 1;
    for (int j = 0; j < columns; j++) totals[j] = 0;
    for (int term = begin, count = 0; term < end; term += count) {
        count = QN_MIN(QN_MIN(width - term % width, end - term), contiguous ? RUN_LENGTH : RUN_ROWS);
        const float *run = x + qn_cpu_source_offset(summed, term);
        float of_run[MAX_COLUMNS];
        if (contiguous)
            of_run[0] = reduce_contiguous(job, run, count);
        else if (finds_abs_max(job))
            job->level->abs_max_columns(of_run, run, (qn_cpu_matrix){count, columns, stride});
        else
            job->level->sum_columns(of_run, run, (qn_cpu_matrix){count, columns, stride});
        for (int j = 0; j < columns; j++) totals[j] = combine(job, totals[j], of_run[j]);
    }
}

static void reduce_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const reduce_plan *plan = job->plan;
    const int width = plan->kept.dim[plan->kept.rank - 1];
    const bool side_by_side = plan->kept.from[plan->kept.rank - 1] == 1;
    const int end = plan->splits_sums ? plan->kept.count : slice.end;
    float *y = job->arg.reduce.y;
    for (int output = plan->splits_sums ? 0 : slice.begin, columns = 0; output < end; output += columns) {
        columns = side_by_side ? QN_MIN(QN_MIN(width - output % width, end - output), MAX_COLUMNS) : 1;
        const float *x = job->arg.reduce.x + qn_cpu_source_offset(&plan->kept, output);
        if (plan->splits_sums) {
            double *partial = qn_cpu_slot(job, plan->partial, slice.index);
            reduce_terms(job, partial + output, x, columns, slice.begin, slice.end);
            continue;
        }
        double totals[MAX_COLUMNS];
        reduce_terms(job, totals, x, columns, 0, plan->summed.count);
        for (int j = 0; j < columns; j++) y[output + j] = result_of(job, totals[j]);
    }
}

static bool sums_rows(const reduce_plan *plan) {
    const qn_cpu_route *kept = &plan->kept;
    return qn_cpu_reads_densely(&plan->summed) && kept->dim[kept->rank - 1] == kept->count &&
           kept->from[kept->rank - 1] == plan->summed.count;
}

static qn_status prepare_reduce(qn_cpu_setup *setup) {
    reduce_plan *plan = setup->plan = qn_pool_alloc(setup->pool, 1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    plan->kept = qn_cpu_route_of(&setup->call->params.reduce.kept, 0, QN_CPU_DENSE);
    plan->summed = qn_cpu_route_of(&setup->call->params.reduce.summed, 0, QN_CPU_DENSE);
    const int outputs = plan->kept.count, terms = plan->summed.count;
    plan->splits_sums = outputs <= FEW_OUTPUTS && terms >= 16 * outputs;
    plan->split = plan->splits_sums ? qn_cpu_divide(setup->threads, terms, 1, 0.3 * outputs)
                                    : qn_cpu_divide(setup->threads, outputs, QN_CPU_MAX_LANES, 0.3 * terms);
    if (plan->splits_sums) plan->partial = qn_cpu_reserve(setup, plan->split.slices, (size_t)outputs * sizeof(double));
    if (plan->splits_sums || !sums_rows(plan)) return QN_OK;
    const uint32_t streamed = QN_ARG_BIT(QN_REDUCE_Y) | QN_ARG_BIT(QN_REDUCE_X);
    return qn_cpu_plan_flow(setup, (qn_cpu_flow){reduce_slice, plan->split, outputs, streamed, NULL});
}

static void run_reduce(const qn_cpu_job *job) {
    const reduce_plan *plan = job->plan;
    qn_cpu_run(job, plan->split, reduce_slice, NULL);
    if (!plan->splits_sums) return;
    float *y = job->arg.reduce.y;
    for (int output = 0; output < plan->kept.count; output++) {
        double total = 0;
        for (int i = 0; i < plan->split.slices; i++)
            total = combine(job, total, ((const double *)qn_cpu_slot(job, plan->partial, i))[output]);
        y[output] = result_of(job, total);
    }
}

const qn_cpu_kernel qn_cpu_reduce = {prepare_reduce, run_reduce};
