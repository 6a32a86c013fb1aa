#include "jobs/calibrate/choose_ranges.h"

#include <math.h>

#include "jobs/calibrate/statistics.h"
#include "passes/quantize/useful_range.h"
#include "quant/stage.h"

static qn_node *quantizer_of(const qn_graph *model, const qn_activation *activation) {
    return qn_graph_find(model, activation->name)->producer;
}

/* The quantizers keep the limits, so that they hold in training too. */
static qn_status leave_out_ignored(qn_activation_list *activations, const qn_job *job, qn_graph *model) {
    int batch = 1;
    QN_TRY(qn_fit_model(model, &job->samples, &batch));
    for (qn_activation *a = activations->item; a < activations->item + activations->count; a++) {
        qn_interval useful, *seen = &a->seen.range;
        QN_TRY(qn_graph_blame(model, qn_find_useful_range(&useful, quantizer_of(model, a), *seen)));
        qn_quantizer_limit(quantizer_of(model, a), useful);
        *seen = (qn_interval){fmaxf(seen->low, useful.low), fminf(seen->high, useful.high)};
    }
    return model->status;
}

static qn_status choose_range(qn_node *node, const qn_distribution *seen, qn_calibrator calibrator) {
    const qn_quantizer quantizer = qn_quantizer_get(node);
    qn_interval range = seen->range;
    /* A constant has no outliers that other samples would lack. */
    if (!qn_value_is_literal(node->in[QN_IN_X])) QN_TRY(qn_calibrator_choose(&range, calibrator, seen, &quantizer));
    return qn_set_range(node, range);
}

static qn_status choose_ranges(qn_activation_list *activations, const qn_job *job, qn_graph *model) {
    const qn_calibrator calibrator = qn_calibrator_of(qn_target_for(model), job->options);
    QN_TRY(qn_find_ranges(activations, job, model));
    if (qn_target_for(model)->features & QN_FEATURE_EQUALIZATION) QN_TRY(leave_out_ignored(activations, job, model));
    if (calibrator.name && qn_calibrator_needs_counts(calibrator))
        QN_TRY(qn_count_values(activations, job, model, qn_calibrator_needs_peaks(calibrator)));
    for (size_t i = 0; calibrator.name && i < activations->count; i++)
        QN_TRY(choose_range(quantizer_of(model, &activations->item[i]), &activations->item[i].seen, calibrator));
    qn_stage_set(model, QN_STAGE_CALIBRATED);
    return model->status;
}

qn_status qn_choose_ranges(const qn_job *job, qn_graph *model) {
    qn_activation_list activations = {0};
    if (qn_activations_of(model) != QN_ACTIVATIONS_STATIC) {
        qn_stage_set(model, QN_STAGE_CALIBRATED);
        return model->status;
    }
    const qn_status status = choose_ranges(&activations, job, model);
    qn_free(activations.item);
    return status;
}
