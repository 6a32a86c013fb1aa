/* Calibration: the model runs on the first samples, and each quantizer's range follows what it sees. */
#include <math.h>

#include "jobs/jobs.h"
#include "quant/stage.h"

enum { DEFAULT_SAMPLES = 512 };

static qn_status calibrate(json_t **out, qn_program *program, const qn_job *job, qn_graph *model) {
    const qn_samples *samples = &job->samples;
    QN_TRY(
        qn_graph_blame(model, qn_stage_require(model, QN_STAGE_BIT(PREPARED) | QN_STAGE_BIT(CALIBRATED), "calibrate")));
    QN_TRY(qn_graph_blame(model, qn_require_training_state(model, "calibrate")));
    QN_TRY(qn_program_begin(program, model, samples, qn_job_batch(job)));
    QN_TRY(qn_graph_blame(model, qn_fold_batch_norm(program->graph)));
    QN_TRY(qn_graph_blame(model, qn_observe_ranges(program->graph)));
    QN_TRY(qn_program_plan(program, job->context->device, (qn_compile_config){0}));
    qn_progress progress = qn_progress_begin(job->context, "calibrating", "samples", samples->count);
    int count = 0;
    for (int64_t done = 0; done < samples->count; done += count) {
        QN_TRY(qn_program_load_from(program, done, &count));
        QN_TRY(qn_plan_run(program->plan));
        qn_progress_update(&progress, done + count, NAN);
    }
    QN_TRY(qn_program_store_state(program, model));
    qn_stage_set(model, QN_STAGE_CALIBRATED);
    QN_TRY(model->status);
    return qn_json_give(
        out, json_pack("{sssI}", "device", job->context->device->name, "samples", (json_int_t)samples->count));
}

qn_status qn_job_calibrate(json_t **out, const qn_job *job, qn_graph *model) {
    qn_job first = *job;
    first.samples.count = QN_MIN(job->samples.count, qn_option_int(job->options, "calib-samples", DEFAULT_SAMPLES));
    qn_program program = {0};
    const qn_status status = calibrate(out, &program, &first, model);
    qn_program_release(&program);
    return status;
}
