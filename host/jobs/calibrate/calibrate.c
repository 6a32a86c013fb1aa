/* Calibration: the model runs in float on the first samples, and each quantizer gets a range for what it sees. */
#include "jobs/calibrate/choose_ranges.h"
#include "jobs/calibrate/gptq/gptq.h"
#include "jobs/calibrate/reconstruct/reconstruct.h"
#include "jobs/calibrate/remedies.h"
#include "passes/quantize/dynamic.h"
#include "quant/calibrator.h"
#include "quant/stage.h"

qn_status qn_check_calibration(const qn_graph *model, const qn_options *options) {
    QN_TRY(qn_stage_require(model, QN_STAGE_BIT(PREPARED) | QN_STAGE_BIT(CALIBRATED), "calibrate"));
    QN_TRY(qn_require_training_state(model, "calibrate"));
    QN_TRY(qn_check_gptq(model, options));
    QN_TRY(qn_check_reconstruction(options));
    if (qn_option_given(options, "percentile") && qn_option_given(options, "calibrator") &&
        !qn_option_is(options, "calibrator", "percentile"))
        return qn_fail(QN_ERR_INVALID, "percentile needs the calibrator of that name");
    if (qn_activations_of(model) != QN_ACTIVATIONS_STATIC) QN_TRY(qn_refuse_static_options(options));
    if (qn_activations_of(model) == QN_ACTIVATIONS_FLOAT &&
        (qn_option_is(options, "equalize", "true") || qn_option_is(options, "bias-correction", "true")))
        return qn_fail(QN_ERR_INVALID, "equalize and bias-correction do not go with float activations");
    if (qn_option_is(options, "equalize", "true") && !qn_has_no_ranges(model))
        return qn_fail(QN_ERR_INVALID, "equalize needs a prepared model that has no ranges yet");
    return qn_check_target_features(qn_target_for(model), options);
}

qn_job qn_calibration_job(const qn_job *job) {
    qn_job first = *job;
    first.samples.count = QN_MIN(job->samples.count, qn_option_int(job->options, "calib-samples"));
    return first;
}

qn_status qn_job_calibrate(json_t **out, const qn_job *job, qn_graph *model) {
    const qn_job first = qn_calibration_job(job);
    const bool is_fresh = qn_has_no_ranges(model), is_static = qn_activations_of(model) == QN_ACTIVATIONS_STATIC;
    const qn_target *target = NULL;
    QN_TRY(qn_graph_blame(model, qn_check_calibration(model, job->options)));
    QN_TRY(qn_graph_blame(model, qn_target_of(&target, model)));
    QN_TRY(qn_json_give(out, json_pack("{s:s, s:I, s:s?, s:[]}", "device", job->context->device->name, "samples",
                                       (json_int_t)first.samples.count, "calibrator",
                                       is_static ? qn_calibrator_of(target, job->options).name : NULL, "remedies")));
    QN_TRY(qn_apply_remedies(*out, &first, model, QN_BEFORE_RANGES, is_fresh));
    QN_TRY(qn_choose_ranges(&first, model));
    QN_TRY(qn_apply_remedies(*out, &first, model, QN_AFTER_RANGES, is_fresh));
    QN_TRY(qn_job_gptq(*out, &first, model));
    return qn_job_reconstruct(*out, &first, model);
}
