#include "jobs/reference.h"

#include <math.h>

#define MOST_BYTES_KEPT 0x1p28

typedef struct energy {
    double signal, noise;
} energy;

typedef struct tally {
    energy *of_output;
    int64_t rows, agreeing;
} tally;

static size_t floats_of(const qn_value *output) {
    return output->type == QN_F32 ? (size_t)qn_shape_count(&output->shape) : 0;
}

static size_t count_floats(const qn_graph *graph) {
    size_t count = 0;
    for (size_t i = 0; i < graph->outputs.count; i++) count += floats_of(graph->outputs.port[i].value);
    return count;
}

/* Runs the batch that starts at `first`, adds it to the score, and leaves the float outputs one after the other. */
static qn_status run_batch(float *outputs, int *count, qn_score *score, qn_program *program, int64_t first) {
    QN_TRY(qn_program_load_from(program, first, count));
    QN_TRY(qn_plan_run(program->plan));
    for (size_t i = 0; i < program->graph->outputs.count; i++) {
        const qn_value *output = program->graph->outputs.port[i].value;
        if (floats_of(output)) QN_TRY(qn_plan_read(outputs, program->plan, output, QN_PLAIN));
        outputs += floats_of(output);
    }
    return qn_inference_score(score, program, *count);
}

qn_status qn_reference_create(qn_reference *r, const qn_job *job, const qn_graph *model, const char *stage) {
    r->job = *job;
    QN_TRY(qn_job_choose_batch(&r->batch, job, model));
    QN_TRY(qn_inference_create_shared(&r->program, job, model, r->batch));
    r->batch = r->program.whole_batch;
    r->batch_floats = count_floats(r->program.graph);
    const size_t batches = (size_t)((job->samples.count + r->batch - 1) / r->batch);
    const bool keeps = (double)batches * (double)r->batch_floats * sizeof(float) <= MOST_BYTES_KEPT;
    r->outputs = qn_alloc((keeps ? batches : 1) * r->batch_floats, sizeof(float));
    if (!r->outputs) return QN_ERR_NO_MEMORY;
    qn_progress progress = qn_progress_begin(job->context, stage, "samples", job->samples.count);
    for (size_t i = 0; i < batches; i++) {
        int count = 0;
        const int64_t first = (int64_t)i * r->batch;
        QN_TRY(run_batch(r->outputs + (keeps ? i : 0) * r->batch_floats, &count, &r->score, &r->program, first));
        qn_progress_update(&progress, qn_program_batch_end(&r->program, first), qn_mean_loss(&r->score, &r->program));
    }
    QN_TRY(qn_score_join(&r->score, &r->program));
    if (keeps) qn_program_release(&r->program);
    return QN_OK;
}

void qn_reference_release(qn_reference *r) {
    qn_program_release(&r->program);
    qn_free(r->outputs);
    *r = (qn_reference){0};
}

static int64_t greatest_of(const float *scores, int64_t classes) {
    int64_t best = 0;
    for (int64_t i = 1; i < classes; i++) best = scores[i] > scores[best] ? i : best;
    return best;
}

static void add_batch(tally *t, const qn_program *program, const float *ours, const float *exact, int samples) {
    for (size_t i = 0; i < program->graph->outputs.count; i++) {
        const qn_value *output = program->graph->outputs.port[i].value;
        const qn_shape *shape = &output->shape;
        const size_t all = floats_of(output);
        const bool by_sample = shape->rank > 0 && shape->dim[0] % program->batch == 0;
        const int64_t count = by_sample ? (int64_t)all / program->batch * samples : (int64_t)all;
        for (int64_t k = 0; k < count; k++) {
            const double error = ours[k] == exact[k] ? 0 : (double)ours[k] - exact[k];
            t->of_output[i].signal += isfinite(exact[k]) ? (double)exact[k] * exact[k] : 0;
            t->of_output[i].noise += isnan(error) ? INFINITY : error * error;
        }
        for (int64_t k = 0; i == 0 && qn_holds_scores(output) && k < count; k += shape->dim[1], t->rows++)
            t->agreeing += greatest_of(ours + k, shape->dim[1]) == greatest_of(exact + k, shape->dim[1]);
        ours += all;
        exact += all;
    }
}

static qn_status join_tally(tally *t, const qn_program *program) {
    const size_t doubles = program->graph->outputs.count * (sizeof(energy) / sizeof(double));
    QN_TRY(qn_ranks_reduce(program->ranks, t->of_output, doubles, QN_SUM_F64));
    QN_TRY(qn_ranks_reduce(program->ranks, &t->rows, 1, QN_SUM_I64));
    return qn_ranks_reduce(program->ranks, &t->agreeing, 1, QN_SUM_I64);
}

static qn_status compare(qn_comparison *out, qn_reference *r, qn_program *program, float *ours, const char *stage) {
    const qn_job *job = &r->job;
    const size_t outputs = program->graph->outputs.count;
    tally t = {.of_output = qn_graph_alloc(program->graph, outputs, sizeof(energy))};
    QN_TRY(program->graph->status);
    qn_score again = {0};
    if (program->whole_batch != r->batch || count_floats(program->graph) != r->batch_floats)
        return qn_fail(QN_ERR_INVALID, "the two models have different batch sizes or outputs");
    qn_progress progress = qn_progress_begin(job->context, stage, "samples", job->samples.count);
    const float *exact = r->outputs;
    for (int64_t first = 0; first < job->samples.count; first += r->batch) {
        int count = 0;
        if (r->program.plan) QN_TRY(run_batch(r->outputs, &count, &again, &r->program, first));
        QN_TRY(run_batch(ours, &count, &out->score, program, first));
        add_batch(&t, program, ours, exact, count);
        if (!r->program.plan) exact += r->batch_floats;
        if (stage)
            qn_progress_update(&progress, qn_program_batch_end(program, first), qn_mean_loss(&out->score, program));
    }
    QN_TRY(qn_score_join(&out->score, program));
    QN_TRY(join_tally(&t, program));
    out->agreement = t.rows ? (double)t.agreeing / (double)t.rows : NAN;
    for (size_t i = 0; i < outputs; i++) {
        const double error = t.of_output[i].noise > 0 ? sqrt(t.of_output[i].noise / t.of_output[i].signal) : 0;
        out->error = fmax(out->error, error);
        if (r->errors) r->errors[i] = error;
    }
    return QN_OK;
}

qn_status qn_reference_compare(qn_comparison *out, qn_reference *r, const qn_graph *model, const char *stage) {
    qn_program program = {0};
    float *ours = qn_alloc(r->batch_floats, sizeof(float));
    *out = (qn_comparison){0};
    qn_status status = ours ? qn_inference_create_shared(&program, &r->job, model, r->batch) : QN_ERR_NO_MEMORY;
    if (status == QN_OK && stage) qn_note_float_layers(&r->job, model, program.graph);
    if (status == QN_OK) status = compare(out, r, &program, ours, stage);
    qn_program_release(&program);
    qn_free(ours);
    return status;
}

/* By counts, so that a drop of exactly the limit passes. */
double qn_drop_of(const qn_comparison *c, const qn_reference *r) {
    const double samples = (double)r->score.samples;
    if (qn_samples_have_labels(&r->job.samples)) return (double)(r->score.top1 - c->score.top1) / samples;
    return isnan(c->agreement) ? c->error : round((1 - c->agreement) * 1e9) / 1e9;
}

const char *qn_drop_measure(const qn_comparison *c, const qn_reference *r) {
    return qn_samples_have_labels(&r->job.samples) ? "top1" : isnan(c->agreement) ? "output_error" : "agreement";
}

qn_status qn_describe_score(json_t **out, const qn_job *job, const qn_score *score, const qn_comparison *comparison) {
    const double labelled = qn_samples_have_labels(&job->samples) ? (double)score->samples : NAN;
    QN_TRY(qn_json_give(out, json_pack("{sssIsososo}", "device", job->context->device->name, "samples",
                                       (json_int_t)score->samples, "loss", qn_json_real(score->loss_sum / labelled),
                                       "top1", qn_json_real((double)score->top1 / labelled), "top5",
                                       qn_json_real((double)score->top5 / labelled))));
    if (!comparison) return QN_OK;
    QN_TRY(qn_json_set(*out, "agreement", qn_json_real(comparison->agreement)));
    return qn_json_set(*out, "output_error", qn_json_real(comparison->error));
}
