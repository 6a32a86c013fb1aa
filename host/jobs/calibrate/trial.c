#include "jobs/calibrate/trial.h"

#include <math.h>

#include "jobs/metrics/metric.h"
#include "passes/quantize/quantizers.h"

enum { WITHOUT, WITH, FLOAT, CONTENDERS };

typedef struct contender {
    qn_program program;
    float *outputs;
    size_t capacity;
    double *sums; /* of the metric */
} contender;

static qn_status begin(contender *c, const qn_job *job, const qn_graph *model, int batch, bool in_float) {
    qn_program *program = &c->program;
    QN_TRY(qn_program_begin_sharded(program, job->context, model, &job->samples, batch));
    QN_TRY(qn_graph_blame(model, qn_fold_batch_norm(program->graph)));
    if (in_float) QN_TRY(qn_bypass_quantizers(program->graph));
    return qn_program_plan(program, job->context->device, (qn_compile_config){0});
}

static qn_status run_batch(contender *c, int64_t first, int *samples) {
    QN_TRY(qn_program_load_from(&c->program, first, samples));
    QN_TRY(qn_reserve(&c->outputs, &c->capacity, qn_output_count(&c->program) + 1, sizeof(float)));
    QN_TRY(qn_plan_run(c->program.plan));
    return qn_read_outputs(c->outputs, &c->program);
}

static qn_observation observation_of(const contender *c, int which, int samples) {
    return (qn_observation){.program = &c[which].program,
                            .has_reference = true,
                            .classes = qn_classes_of(&c[which].program),
                            .samples = samples,
                            .outputs = c[which].outputs,
                            .reference = c[FLOAT].outputs};
}

/* The output error of a language model is mostly that of an offset which all its logits share. */
static qn_metric_id measure_of(const contender *c) {
    return c[FLOAT].program.scores_tokens ? QN_METRIC_KL_DIVERGENCE : QN_METRIC_OUTPUT_ERROR;
}

static qn_status compare(double *errors, contender *c, const qn_job *job) {
    const qn_metric_def *metric =
        measure_of(c) == QN_METRIC_KL_DIVERGENCE ? &qn_metric_kl_divergence : &qn_metric_output_error;
    const qn_observation plain = observation_of(c, WITHOUT, 0);
    const size_t size = metric->size(&plain);
    qn_progress progress = qn_progress_begin(job->context, "trying a remedy", "samples", job->samples.count);
    for (int i = WITHOUT; i <= WITH; i++)
        if (!(c[i].sums = qn_alloc(size, sizeof(double)))) return QN_ERR_NO_MEMORY;
    for (int64_t first = 0; first < job->samples.count; first = c[FLOAT].program.end) {
        int samples = 0;
        for (int i = 0; i < CONTENDERS; i++) QN_TRY(run_batch(&c[i], first, &samples));
        for (int i = WITHOUT; i <= WITH; i++) {
            const qn_observation seen = observation_of(c, i, samples);
            QN_TRY(metric->add(c[i].sums, &seen));
        }
        qn_progress_update(&progress, c[FLOAT].program.end, NAN);
    }
    for (int i = WITHOUT; i <= WITH; i++) {
        qn_score score = {0};
        QN_TRY(qn_ranks_reduce(c[i].program.ranks, c[i].sums, size, QN_SUM_F64));
        metric->finish(&score, c[i].sums, &plain);
        errors[i] = score.of[measure_of(c)].value;
    }
    return QN_OK;
}

/* Quantizers can make samples mix that do not in float, so the quantized models decide the batch size. */
static qn_status run_trial(double *errors, contender *c, const qn_job *job, const qn_graph *without,
                           const qn_graph *with) {
    int batch = 0;
    QN_TRY(qn_job_choose_batch(&batch, job, without));
    QN_TRY(begin(&c[WITHOUT], job, without, batch, false));
    batch = c[WITHOUT].program.whole_batch;
    QN_TRY(begin(&c[WITH], job, with, batch, false));
    QN_TRY(begin(&c[FLOAT], job, without, batch, true));
    if (c[WITH].program.whole_batch != batch || c[FLOAT].program.whole_batch != batch) return QN_OK;
    return compare(errors, c, job);
}

qn_status qn_run_trial(qn_trial *out, const qn_job *job, const qn_graph *without, const qn_graph *with) {
    contender c[CONTENDERS] = {0};
    double errors[] = {[WITHOUT] = NAN, [WITH] = NAN};
    const qn_status status = run_trial(errors, c, job, without, with);
    *out = (qn_trial){qn_metric_name(measure_of(c)), errors[WITHOUT], errors[WITH]};
    for (int i = 0; i < CONTENDERS; i++) {
        qn_program_release(&c[i].program);
        qn_free(c[i].outputs);
        qn_free(c[i].sums);
    }
    return status;
}
