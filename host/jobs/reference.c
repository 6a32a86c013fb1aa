#include "jobs/reference.h"

#include <string.h>

#include "base/spill.h"
#include "graph/fingerprint.h"
#include "quant/stage.h"

enum { MOST_FLOATS_KEPT = 1 << 26 };

void qn_report_pass(qn_progress *progress, const qn_tally *tally) {
    qn_progress_update(progress, tally->seen.program->end, qn_tally_score(tally).of[QN_METRIC_LOSS].value);
}

/* Stored data cannot change from one pass to the next. */
static uint32_t add_chunk(uint32_t so_far, const qn_program *program) {
    const qn_arrays *arrays = &program->chunk.data->arrays;
    for (size_t i = 0; program->samples.data->ops->is_stream && i < arrays->count; i++)
        so_far = qn_fingerprint_bytes(so_far, arrays->item[i].tensor->values, qn_tensor_bytes(arrays->item[i].tensor));
    return so_far;
}

static float *outputs_at(const qn_reference *r, size_t place) { return (float *)r->outputs->values + place; }

/* Keeps the first `place` floats. Beside a large model, the outputs of many batches are spilled. */
static qn_status make_room(qn_reference *r, size_t floats, size_t place, bool keeps) {
    const size_t room = r->outputs ? (size_t)qn_tensor_count(r->outputs) : 0;
    qn_tensor *larger = NULL;
    if (r->outputs && floats <= room) return QN_OK;
    QN_TRY(qn_tensor_zeros(&larger, QN_F32, &(qn_shape){1, {(int64_t)QN_MAX(floats, keeps ? 2 * room : 0)}}));
    if (r->outputs) memcpy(larger->values, r->outputs->values, place * sizeof(float));
    qn_tensor_destroy(r->outputs);
    r->outputs = larger;
    if (keeps) qn_spill(larger->values, qn_tensor_bytes(larger));
    return QN_OK;
}

static void evict_outputs(const qn_reference *r) { qn_evict(r->outputs->values, qn_tensor_bytes(r->outputs)); }

/* Runs the loaded batch, and leaves its outputs from that place on. */
static qn_status run_reference(qn_reference *r, size_t place) {
    r->count = place + qn_output_count(&r->program);
    QN_TRY(make_room(r, r->count, place, place > 0));
    QN_TRY(qn_plan_run(r->program.plan));
    return qn_read_outputs(outputs_at(r, place), &r->program);
}

qn_status qn_reference_create(qn_reference *r, const qn_job *job, const qn_graph *model, const char *stage) {
    qn_program *program = &r->program;
    qn_tally tally;
    r->job = *job;
    QN_TRY(qn_job_choose_batch(&r->batch, job, model));
    QN_TRY(qn_inference_create_sharded(program, job, model, r->batch));
    QN_TRY(qn_tally_begin(&tally, (qn_observation){.program = program, .has_run = true, .calls_back = true}));
    r->batch = program->whole_batch;
    r->classes = qn_classes_of(program);
    const int64_t batches = (job->samples.count + r->batch - 1) / r->batch;
    const double expected = (double)batches * (double)qn_output_count(program);
    bool keeps = expected <= MOST_FLOATS_KEPT;
    if (keeps) QN_TRY(make_room(r, (size_t)expected, 0, true));
    qn_progress progress = qn_progress_begin(job->context, stage, "samples", job->samples.count);
    for (int64_t first = 0; first < job->samples.count; first = program->end) {
        int count = 0;
        QN_TRY(qn_program_load_from(program, first, &count));
        r->fingerprint = add_chunk(r->fingerprint, program);
        keeps &= r->count + qn_output_count(program) <= MOST_FLOATS_KEPT; /* a stream's shapes can grow */
        const size_t place = keeps ? r->count : 0;
        QN_TRY(run_reference(r, place));
        QN_TRY(qn_tally_add(&tally, outputs_at(r, place), NULL, count));
        evict_outputs(r);
        qn_report_pass(&progress, &tally);
    }
    QN_TRY(qn_tally_finish(&r->score, &tally));
    if (keeps) qn_program_release(program);
    return QN_OK;
}

void qn_reference_release(qn_reference *r) {
    qn_program_release(&r->program);
    qn_tensor_destroy(r->outputs);
    *r = (qn_reference){0};
}

typedef struct comparing {
    qn_program *program;
    float *outputs;
    size_t capacity;
    qn_runner *runner; /* one of these two at most */
    qn_batch_step *step;
    void *state;
} comparing;

static qn_status run_model(comparing *c, int count) {
    QN_TRY(qn_reserve(&c->outputs, &c->capacity, qn_output_count(c->program) + 1, sizeof(float)));
    if (c->runner) return c->runner(c->outputs, c->program, count, c->state);
    QN_TRY(c->step ? c->step(count, c->state) : qn_plan_run(c->program->plan));
    return qn_read_outputs(c->outputs, c->program);
}

static qn_status fail_to_pair(const qn_reference *r, bool has_same_samples) {
    if (has_same_samples || !r->job.samples.data->ops->is_stream)
        return qn_fail(QN_ERR_INVALID, "the two models have different batch sizes or outputs");
    return qn_fail(QN_ERR_INVALID,
                   "the source gave other batches when it started again, so models cannot be compared on it");
}

static qn_status compare(qn_score *out, qn_reference *r, comparing *c, const char *stage) {
    const qn_job *job = &r->job;
    qn_program *program = c->program;
    qn_tally tally;
    uint32_t fingerprint = 0;
    size_t place = 0;
    if (program->whole_batch != r->batch) return fail_to_pair(r, true);
    QN_TRY(qn_tally_begin(&tally, (qn_observation){.program = program,
                                                   .has_run = !c->runner,
                                                   .has_reference = true,
                                                   .calls_back = true,
                                                   .baseline = &r->score,
                                                   .errors = r->errors}));
    qn_progress progress = qn_progress_begin(job->context, stage, "samples", job->samples.count);
    for (int64_t first = 0; first < job->samples.count; first = program->end) {
        int count = 0;
        if (r->program.plan) {
            QN_TRY(qn_program_load_from(&r->program, first, &count));
            QN_TRY(run_reference(r, place = 0));
        }
        QN_TRY(qn_program_load_from(program, first, &count));
        fingerprint = add_chunk(fingerprint, program);
        if (place + qn_output_count(program) > r->count) return fail_to_pair(r, false);
        QN_TRY(run_model(c, count));
        QN_TRY(qn_tally_add(&tally, c->outputs, outputs_at(r, place), count));
        evict_outputs(r);
        place += qn_output_count(program);
        if (stage) qn_report_pass(&progress, &tally);
    }
    if (fingerprint != r->fingerprint || place != r->count) return fail_to_pair(r, fingerprint == r->fingerprint);
    return qn_tally_finish(out, &tally);
}

static qn_status note_and_compare(qn_score *out, qn_reference *r, const qn_graph *model, comparing c,
                                  const char *stage) {
    if (stage && !c.runner) qn_note_float_layers(&r->job, model, c.program->graph);
    const qn_status status = compare(out, r, &c, stage);
    qn_free(c.outputs);
    return status;
}

qn_status qn_reference_compare_on(qn_score *out, qn_reference *r, const qn_graph *model, qn_program *program,
                                  qn_batch_step *step, void *state, const char *stage) {
    return note_and_compare(out, r, model, (comparing){.program = program, .step = step, .state = state}, stage);
}

qn_status qn_reference_compare_with(qn_score *out, qn_reference *r, const qn_graph *model, qn_runner *runner,
                                    void *state, const char *stage) {
    qn_program program = {0};
    const comparing c = {.program = &program, .runner = runner, .state = state};
    *out = (qn_score){0};
    qn_status status = qn_inference_create_sharded(&program, &r->job, model, r->batch);
    if (status == QN_OK) status = note_and_compare(out, r, model, c, stage);
    qn_program_release(&program);
    return status;
}

qn_status qn_reference_compare(qn_score *out, qn_reference *r, const qn_graph *model, const char *stage) {
    return qn_reference_compare_with(out, r, model, NULL, NULL, stage);
}

qn_status qn_reference_compare_deployed(qn_score *out, qn_reference *r, const qn_graph *model, const char *stage) {
    qn_graph *deployed = NULL;
    QN_TRY(qn_graph_clone(&deployed, model));
    qn_property_set(deployed, &deployed->header.metadata, QN_KEY_ARITHMETIC, NULL);
    const qn_status status = qn_reference_compare(out, r, deployed, stage);
    qn_graph_destroy(deployed);
    return status;
}
