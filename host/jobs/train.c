#include <inttypes.h>
#include <math.h>

#include "jobs/trainer.h"
#include "quant/stage.h"

/* The host reads the loss, and so waits for the device, only this often. */
enum { MOST_STEPS_PER_READING = 20, LEAST_READINGS = 10, CURVE_POINTS = 200 };

static json_t *describe(const qn_trainer *trainer, const qn_device *device) {
    const qn_training_settings *s = &trainer->settings;
    const char *arithmetic = s->simulated ? "simulated" : "integer";
    return json_pack("{sssIsisssfsfsfsssssssIsbs[]}", "device", device->name, "steps", (json_int_t)s->steps, "batch",
                     trainer->program.batch, "optimizer", s->sgd ? "sgd" : "adam", "lr", s->learning_rate, "momentum",
                     s->momentum, "weight_decay", s->weight_decay, "schedule", s->cosine ? "cosine" : "constant",
                     "arithmetic", s->is_quantized ? arithmetic : "float", "batch_norm",
                     s->live_batch_norm ? "live" : "fold", "seed", (json_int_t)s->seed, "distill", s->distills, "curve");
}

static void note_settings(const qn_context *context, const json_t *settings) {
#define TEXT(key) json_string_value(json_object_get(settings, key))
#define NUMBER(key) json_number_value(json_object_get(settings, key))
    qn_note(context, "training %.0f steps at batch %.0f: %s, lr %g (%s), weight decay %g, %s arithmetic, batch norm %s%s",
            NUMBER("steps"), NUMBER("batch"), TEXT("optimizer"), NUMBER("lr"), TEXT("schedule"), NUMBER("weight_decay"),
            TEXT("arithmetic"), TEXT("batch_norm"), json_is_true(json_object_get(settings, "distill")) ? ", distilling" : "");
#undef TEXT
#undef NUMBER
}

static qn_status run_steps(json_t *result, qn_trainer *trainer, const qn_context *context) {
    const int64_t steps = trainer->settings.steps;
    const int64_t interval = QN_MAX(QN_MIN(steps / LEAST_READINGS, MOST_STEPS_PER_READING), 1);
    qn_progress progress = qn_progress_begin(context, "training", "steps", steps);
    double first_loss = NAN, loss = NAN;
    for (int64_t step = 0, read_at = 0; step < steps;) {
        QN_TRY(qn_trainer_step(trainer, step++));
        if ((steps - step) % interval == 0) {
            QN_TRY(qn_trainer_take_loss(&loss, trainer));
            if (!isfinite(loss))
                return qn_fail(QN_ERR_DIVERGED,
                               "the loss is no longer finite by step %" PRId64 ": lower the learning rate", step);
            loss /= (double)(step - read_at);
            if (read_at == 0) first_loss = loss;
            if (step * CURVE_POINTS / steps != read_at * CURVE_POINTS / steps)
                QN_TRY(qn_json_append(json_object_get(result, "curve"), json_pack("{sIsf}", "step", (json_int_t)step, "loss", loss)));
            read_at = step;
        }
        qn_progress_update(&progress, step, loss);
    }
    QN_TRY(qn_json_set(result, "first_loss", qn_json_real(first_loss)));
    return qn_json_set(result, "last_loss", qn_json_real(loss));
}

static qn_status train(json_t **out, qn_trainer *trainer, const qn_job *job, qn_graph *model) {
    QN_TRY(qn_check_duration(job->options));
    QN_TRY(qn_trainer_create(trainer, job, model));
    QN_TRY(qn_json_give(out, describe(trainer, job->context->device)));
    note_settings(job->context, *out);
    QN_TRY(run_steps(*out, trainer, job->context));
    if (qn_stage_of(model) == QN_STAGE_PREPARED && trainer->settings.steps > 0)
        qn_stage_set(model, QN_STAGE_CALIBRATED);
    QN_TRY(model->status);
    return qn_program_store_state(&trainer->program, model);
}

qn_status qn_check_duration(const qn_options *options) {
    const bool both = qn_option_text(options, "steps", NULL) && qn_option_text(options, "epochs", NULL);
    return both ? qn_fail(QN_ERR_INVALID, "give steps or epochs, not both") : QN_OK;
}

qn_status qn_job_train(json_t **out, const qn_job *job, qn_graph *model) {
    qn_trainer trainer = {0};
    const qn_status status = train(out, &trainer, job, model);
    qn_program_release(&trainer.program);
    return status;
}
