/* Calibration: the model runs in float on the first samples, and each quantizer gets a range for what it sees. */
#include "jobs/calibrate/blocks.h"
#include "jobs/calibrate/reconstruct/reconstruct.h"
#include "jobs/calibrate/statistics.h"
#include "passes/quantize/quantizers.h"
#include "quant/stage.h"

static qn_status choose_range(qn_node *node, const qn_distribution *seen, qn_calibrator calibrator) {
    const qn_quantizer quantizer = qn_quantizer_get(node);
    qn_interval range = seen->range;
    /* A constant has no outliers that other samples would lack. */
    if (!qn_value_is_literal(node->in[QN_IN_X])) QN_TRY(qn_calibrator_choose(&range, calibrator, seen, &quantizer));
    return qn_set_range(node, range);
}

static qn_status calibrate(qn_activations *activations, const qn_job *job, qn_graph *model, qn_calibrator calibrator) {
    QN_TRY(qn_find_ranges(activations, job, model));
    if (calibrator.name && qn_calibrator_needs_counts(calibrator))
        QN_TRY(qn_count_values(activations, job, model, qn_calibrator_needs_peaks(calibrator)));
    for (size_t i = 0; calibrator.name && i < activations->count; i++) {
        const qn_activation *activation = &activations->item[i];
        QN_TRY(choose_range(qn_graph_find(model, activation->name)->producer, &activation->seen, calibrator));
    }
    qn_stage_set(model, QN_STAGE_CALIBRATED);
    return model->status;
}

qn_status qn_check_calibration(const qn_graph *model, const qn_options *options) {
    QN_TRY(qn_stage_require(model, QN_STAGE_BIT(PREPARED) | QN_STAGE_BIT(CALIBRATED), "calibrate"));
    QN_TRY(qn_require_training_state(model, "calibrate"));
    QN_TRY(qn_check_reconstruction(options));
    if (qn_option_given(options, "percentile") && qn_option_given(options, "calibrator") &&
        !qn_option_is(options, "calibrator", "percentile"))
        return qn_fail(QN_ERR_INVALID, "percentile needs the calibrator of that name");
    return qn_check_options_suit(qn_target_for(model)->features, qn_target_for(model)->name, options);
}

qn_job qn_calibration_job(const qn_job *job) {
    qn_job first = *job;
    first.samples.count = QN_MIN(job->samples.count, qn_option_int(job->options, "calib-samples"));
    return first;
}

qn_status qn_job_calibrate(json_t **out, const qn_job *job, qn_graph *model) {
    const qn_job first = qn_calibration_job(job);
    qn_activations activations = {0};
    QN_TRY(qn_graph_blame(model, qn_check_calibration(model, job->options)));
    const qn_target *target = NULL;
    QN_TRY(qn_graph_blame(model, qn_target_of(&target, model)));
    const qn_calibrator calibrator = qn_calibrator_of(target, job->options);
    const qn_status status = calibrate(&activations, &first, model, calibrator);
    qn_free(activations.item);
    QN_TRY(status);
    QN_TRY(qn_job_refine_blocks(&first, model));
    QN_TRY(qn_json_give(out, json_pack("{s:s, s:I, s:s?, s:b}", "device", job->context->device->name, "samples",
                                       (json_int_t)first.samples.count, "calibrator", calibrator.name,
                                       "bias_correction", qn_bias_correction.is_asked_for(job, model))));
    return qn_job_reconstruct(*out, &first, model);
}
