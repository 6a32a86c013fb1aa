#include <inttypes.h>
#include <math.h>

#include "jobs/calibrate/correct_bias.h"
#include "jobs/hold_out.h"
#include "jobs/train/guard.h"
#include "jobs/train/training.h"
#include "quant/stage.h"
#include "session/fingerprint.h"

/* The host reads the loss, and so waits for the device, only this often. */
enum { MOST_STEPS_PER_READING = 20, LEAST_READINGS = 10, CURVE_POINTS = 200 };
/* A snapshot is taken this often even without a checkpoint, which bounds the replay after a NaN. */
enum { STEPS_PER_SNAPSHOT = 1000 };
/* Fewer samples than this have none to spare. */
enum { LEAST_TO_HOLD_OUT_FROM = 100 };

static json_t *describe(const qn_trainer *trainer, const qn_device *device) {
    const qn_training_settings *s = &trainer->settings;
    const char *arithmetic = s->simulated ? "simulated" : qn_deployed_arithmetic(trainer->program.graph);
    return json_pack("{s:s, s:I, s:i, s:s, s:f, s:f, s:f, s:s, s:s, s:s, s:I, s:b, s:I, s:i, s:n, s:[]}", "device",
                     device->name, "steps", (json_int_t)s->steps, "batch", trainer->program.whole_batch, "optimizer",
                     s->optimizer.sgd ? "sgd" : "adam", "lr", s->learning_rate, "momentum", s->optimizer.momentum,
                     "weight_decay", s->optimizer.weight_decay, "schedule", s->cosine ? "cosine" : "constant",
                     "arithmetic", s->is_quantized ? arithmetic : "float", "batch_norm",
                     s->live_batch_norm ? "live" : "fold", "seed", (json_int_t)s->seed, "distill", s->distills,
                     "warmup", (json_int_t)s->warmup, "accumulate", s->batches, "validation", "curve");
}

static void note_settings(const qn_context *context, const json_t *settings) {
#define TEXT(key) json_string_value(json_object_get(settings, key))
#define NUMBER(key) json_number_value(json_object_get(settings, key))
    qn_note(context,
            "training %.0f steps at batch %.0f: %s, lr %g (%s), weight decay %g, %s arithmetic, batch norm %s%s",
            NUMBER("steps"), NUMBER("batch") * NUMBER("accumulate"), TEXT("optimizer"), NUMBER("lr"), TEXT("schedule"),
            NUMBER("weight_decay"), TEXT("arithmetic"), TEXT("batch_norm"),
            json_is_true(json_object_get(settings, "distill")) ? ", distilling" : "");
#undef TEXT
#undef NUMBER
}

static qn_status take_reading(qn_training *t, int64_t step) {
    const int64_t steps = t->trainer.settings.steps, before = t->readings.step;
    double sum = 0;
    QN_TRY(qn_trainer_take_loss(&sum, &t->trainer));
    if (!isfinite(sum)) return qn_training_explain_divergence(t, step);
    const double loss = sum / (double)(step - before);
    t->readings = (qn_readings){step, before == 0 ? loss : t->readings.first, loss, t->readings.curve};
    if (step * CURVE_POINTS / steps == before * CURVE_POINTS / steps) return QN_OK;
    return qn_json_append(t->readings.curve, json_pack("{s:I, s:f}", "step", (json_int_t)step, "loss", loss));
}

static qn_status take_snapshot(qn_training *t, int64_t step) {
    bool is_sound = false;
    QN_TRY(qn_snapshot_capture(&is_sound, &t->snapshot, &t->trainer.program, step));
    return is_sound ? QN_OK : qn_training_explain_divergence(t, step);
}

static qn_status fail_as_stopped(const qn_training *t, int64_t step) {
    return qn_fail(QN_ERR_STOPPED, "stopped on request after step %" PRId64 " of %" PRId64 "%s%s", step,
                   t->trainer.settings.steps, t->checkpoint_path ? "; resume from " : "",
                   t->checkpoint_path ? t->checkpoint_path : "");
}

static qn_status finish_step(qn_training *t, int64_t step) {
    const int64_t steps = t->trainer.settings.steps;
    const int64_t interval = QN_MAX(QN_MIN(steps / LEAST_READINGS, MOST_STEPS_PER_READING), 1);
    const int64_t every = qn_option_int(t->job->options, "checkpoint-every");
    bool stops = false;
    if ((steps - step) % interval == 0) QN_TRY(take_reading(t, step));
    if (step < steps) QN_TRY(qn_context_poll_stop(&stops, t->job->context));
    const bool saves = t->checkpoint_path && (stops || step == steps || step % every == 0);
    if (saves || step == steps || step - t->snapshot.step == STEPS_PER_SNAPSHOT) QN_TRY(take_snapshot(t, step));
    if (saves) QN_TRY(qn_training_save(t));
    return stops ? fail_as_stopped(t, step) : QN_OK;
}

/* A caller's source may stop the job when it is asked for a step's first batch. The steps before are then saved. */
static qn_status take_step(qn_training *t, int64_t step) {
    const qn_status status = qn_trainer_step(&t->trainer, step);
    if (status != QN_ERR_STOPPED || t->trainer.has_begun_step || !t->checkpoint_path || step == 0) return status;
    QN_TRY(take_snapshot(t, step));
    QN_TRY(qn_training_save(t));
    return fail_as_stopped(t, step);
}

static qn_status run_steps(json_t *result, qn_training *t) {
    const int64_t steps = t->trainer.settings.steps;
    qn_progress progress = qn_progress_begin(t->job->context, "training", "steps", steps);
    progress.done_before = t->snapshot.step;
    for (int64_t step = t->snapshot.step; step < steps;) {
        QN_TRY(take_step(t, step++));
        QN_TRY(finish_step(t, step));
        qn_progress_update(&progress, step, t->readings.latest);
    }
    QN_TRY(qn_json_set(result, "first_loss", qn_json_real(t->readings.first)));
    return qn_json_set(result, "last_loss", qn_json_real(t->readings.latest));
}

static qn_status describe_ranks(json_t *result, const qn_training *t) {
    const int count = qn_rank_count(t->job->context->ranks);
    json_int_t calls = 0, bytes = 0;
    if (count == 1) return QN_OK;
    QN_EACH_NODE (node, t->trainer.program.graph)
        if (node->op == &qn_op_all_reduce) calls++, bytes += (json_int_t)qn_value_bytes(node->out[0]);
    qn_note(t->job->context, "%d ranks share each batch, and reduce %lld bytes a step in %lld calls", count,
            (long long)bytes, (long long)calls);
    return qn_json_set(result, "ranks",
                       json_pack("{s:i, s:I, s:I}", "count", count, "calls_per_step", calls, "bytes_per_step", bytes));
}

static qn_status choose_teacher(qn_training *t, const qn_training_inputs *inputs) {
    const qn_job *job = t->job;
    qn_graph *model = t->model;
    if (t->trainer.has_fixed_defaults) return QN_OK;
    t->trainer.teacher = inputs->teacher;
    if (!qn_lacks_its_corrections(model) || job->samples.data->is_one_pass) return QN_OK;
    if (qn_stage_of(model) == QN_STAGE_QDQ) QN_TRY(qn_graph_blame(model, qn_reopen(model, NULL)));
    if (qn_stage_of(model) != QN_STAGE_CALIBRATED || qn_property_get(model->header.metadata, QN_KEY_RECONSTRUCTION) ||
        !qn_training_settings_of(job, model, 1, false).distills)
        return QN_OK;
    t->trainer.teacher = NULL; /* the model is its own */
    return qn_job_recover_corrections(job, model);
}

static qn_status train(json_t **out, qn_training *t, const qn_training_inputs *inputs) {
    const qn_job *job = t->job;
    qn_graph *model = t->model;
    const uint32_t fingerprint = t->checkpoint_path ? qn_fingerprint_model(inputs->origin ? inputs->origin : model) : 0;
    QN_TRY(qn_check_duration(job->options));
    QN_TRY(qn_check_checkpoint(job));
    QN_TRY(choose_teacher(t, inputs));
    QN_TRY(qn_trainer_build(&t->trainer, job, model));
    if (t->trainer.settings.steps > 0 && qn_can_guard(job, inputs, model)) QN_TRY(qn_graph_clone(&t->untrained, model));
    QN_TRY(qn_json_give(out, describe(&t->trainer, job->context->device)));
    t->readings = (qn_readings){0, NAN, NAN, json_object_get(*out, "curve")};
    QN_TRY(qn_snapshot_begin(&t->snapshot, &t->trainer.program, model));
    if (t->checkpoint_path) QN_TRY(qn_training_identify(t, *out, fingerprint));
    QN_TRY(qn_training_resume(t));
    QN_TRY(qn_json_set(*out, "lr", json_real(t->trainer.settings.learning_rate)));
    QN_TRY(qn_trainer_plan(&t->trainer));
    if (t->snapshot.step > 0) QN_TRY(qn_snapshot_restore(&t->snapshot, &t->trainer.program));
    if (qn_stage_of(model) == QN_STAGE_PREPARED && t->trainer.settings.steps > 0)
        qn_stage_set(model, QN_STAGE_CALIBRATED);
    if (qn_activations_of(model) != QN_ACTIVATIONS_STATIC && t->trainer.settings.steps > 0)
        qn_property_set(model, &model->header.metadata, QN_KEY_TRAINED, "true");
    QN_TRY(model->status);
    note_settings(job->context, *out);
    QN_TRY(describe_ranks(*out, t));
    QN_TRY(run_steps(*out, t));
    qn_snapshot_apply(&t->snapshot, model);
    return QN_OK;
}

qn_status qn_check_duration(const qn_options *options) {
    const bool both = qn_option_given(options, "steps") && qn_option_given(options, "epochs");
    return both ? qn_fail(QN_ERR_INVALID, "give steps or epochs, not both") : QN_OK;
}

/* The guard runs once the device has been rid of the optimizer's state. */
static qn_status train_and_guard(json_t **out, const qn_job *job, qn_graph *model, const qn_training_inputs *inputs,
                                 bool has_fixed_defaults) {
    qn_training t = {.job = job,
                     .model = model,
                     .trainer.has_fixed_defaults = has_fixed_defaults,
                     .checkpoint_path = qn_option_text(job->options, "checkpoint")};
    json_t *validation = NULL;
    qn_status status = train(out, &t, inputs);
    json_decref(t.identity);
    qn_snapshot_release(&t.snapshot);
    qn_program_release(&t.trainer.program);
    if (status == QN_OK && t.untrained)
        status =
            qn_record(*out, "validation", &validation, qn_guard_training(&validation, job, inputs, model, t.untrained));
    qn_graph_destroy(t.untrained);
    return status;
}

qn_status qn_job_train_from(json_t **out, const qn_job *job, qn_graph *model, const qn_training_inputs *inputs) {
    bool has_fixed_defaults = false;
    QN_TRY(qn_resumes_with_fixed_defaults(&has_fixed_defaults, job));
    return train_and_guard(out, job, model, inputs, has_fixed_defaults);
}

static int64_t usual_validation_count(const qn_job *job, const qn_graph *model) {
    const qn_data *data = job->samples.data;
    if (qn_option_given(job->options, "lr") || job->samples.count < LEAST_TO_HOLD_OUT_FROM) return 0;
    if (data->ops->is_stream || data->callbacks.loss || qn_target_for(model)->finds_ranges_in_runs) return 0;
    return qn_count_to_hold_out(job->samples.count);
}

qn_status qn_job_train(json_t **out, const qn_job *job, qn_graph *model) {
    const bool is_quantized = qn_stage_of(model) == QN_STAGE_CALIBRATED || qn_stage_of(model) == QN_STAGE_QDQ;
    qn_training_inputs inputs = {0};
    qn_job kept = *job;
    bool has_fixed_defaults = false;
    if (!is_quantized && qn_option_int(job->options, "validation-samples") > 0)
        return qn_graph_blame(model, qn_fail(QN_ERR_INVALID, "validation-samples needs a calibrated model"));
    QN_TRY(qn_resumes_with_fixed_defaults(&has_fixed_defaults, job));
    if (is_quantized)
        QN_TRY(qn_hold_out_validation(&kept, &inputs.held_out,
                                      has_fixed_defaults ? 0 : usual_validation_count(job, model)));
    return train_and_guard(out, &kept, model, &inputs, has_fixed_defaults);
}
