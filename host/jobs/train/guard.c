#include "jobs/train/guard.h"

#include <math.h>

#include "jobs/gate.h"
#include "passes/quantize/quantizers.h"
#include "quant/stage.h"

/* A loss or an output error that changes by this fraction has clearly changed. */
#define CLEAR_CHANGE 0.1

/* A caller's loss may mean to move the outputs away from the float model's. */
bool qn_can_guard(const qn_job *job, const qn_training_inputs *inputs, const qn_graph *model) {
    const qn_data *judged = inputs->held_out.data;
    if (inputs->held_out.count == 0 || qn_stage_of(model) != QN_STAGE_CALIBRATED) return false;
    return !job->samples.data->callbacks.loss || judged->callbacks.metric || qn_data_is_scored_by_labels(judged);
}

static qn_status create_reference(qn_reference *reference, const qn_job *job, const qn_training_inputs *inputs,
                                  const qn_graph *untrained) {
    const qn_job held_out = {job->context, job->options, inputs->held_out};
    qn_graph *exact = NULL;
    qn_status status = qn_graph_clone(&exact, inputs->origin ? inputs->origin : untrained);
    if (status == QN_OK) status = qn_bypass_quantizers(exact);
    if (status == QN_OK) status = qn_reference_create(reference, &held_out, exact, "running in float");
    qn_graph_destroy(exact);
    return status;
}

/* The less, the better. */
static double badness(const qn_score *score, qn_metric_id metric) {
    const bool is_error = metric == QN_METRIC_LOSS || metric == QN_METRIC_OUTPUT_ERROR ||
                          metric == QN_METRIC_PERPLEXITY || metric == QN_METRIC_KL_DIVERGENCE;
    return is_error ? score->of[metric].value : -score->of[metric].value;
}

/* Whether a count of samples differs by less than a standard error, given how many predictions may have changed. */
static bool is_within_noise(const qn_score *before, const qn_score *after, qn_metric_id count) {
    if (!before->has[QN_METRIC_AGREEMENT] || (count != QN_METRIC_TOP1 && count != QN_METRIC_AGREEMENT)) return false;
    const double changed = before->of[QN_METRIC_AGREEMENT].drop + after->of[QN_METRIC_AGREEMENT].drop;
    return fabs(before->of[count].value - after->of[count].value) < sqrt(changed / (double)before->samples);
}

/* The gate's metric decides. What training has lowered does so instead where that one is tied, or where it moves by
 * chance while the other changes clearly, and the gate's verdict is the same. */
static qn_metric_id choose_metric(const qn_score *before, const qn_score *after, const qn_job *job) {
    const bool had_labels = job->samples.data->callbacks.loss || qn_data_has_labels(job->samples.data);
    const qn_metric_id lowered = had_labels && before->has[QN_METRIC_LOSS] ? QN_METRIC_LOSS : QN_METRIC_OUTPUT_ERROR;
    const qn_metric_id gates = qn_deciding_metric(before);
    const bool ignores_labels =
        gates == QN_METRIC_AGREEMENT || gates == QN_METRIC_OUTPUT_ERROR || gates == QN_METRIC_KL_DIVERGENCE;
    if ((ignores_labels && lowered == QN_METRIC_LOSS) || badness(before, gates) == badness(after, gates))
        return lowered;
    const bool is_clear = fabs(badness(after, lowered) / badness(before, lowered) - 1) > CLEAR_CHANGE;
    const bool keeps_verdict = qn_gate(before, job->options).ok == qn_gate(after, job->options).ok;
    return is_clear && keeps_verdict && is_within_noise(before, after, gates) ? lowered : gates;
}

static qn_status judge(json_t **out, const qn_job *job, qn_reference *reference, qn_graph *trained,
                       const qn_graph *untrained) {
    qn_score before, after;
    QN_TRY(qn_reference_compare_deployed(&before, reference, untrained, "validating the start"));
    QN_TRY(qn_reference_compare_deployed(&after, reference, trained, "validating the result"));
    const qn_metric_id metric = choose_metric(&before, &after, job);
    const bool is_kept = badness(&after, metric) <= badness(&before, metric);
    if (!is_kept)
        qn_device_note(
            job->context->device, "training took %s from %.4g to %.4g on %lld held-out samples, so it is undone",
            qn_metric_name(metric), before.of[metric].value, after.of[metric].value, (long long)after.samples);
    QN_EACH_VALUE (value, untrained)
        if (!is_kept && qn_value_is_initializer(value))
            qn_value_set_data(qn_graph_find(trained, value->name), value->data);
    return qn_json_give(out, json_pack("{s:I, s:s, s:o, s:o, s:b}", "samples", (json_int_t)after.samples, "measure",
                                       qn_metric_name(metric), "before", qn_json_real(before.of[metric].value), "after",
                                       qn_json_real(after.of[metric].value), "kept", is_kept));
}

qn_status qn_guard_training(json_t **out, const qn_job *job, const qn_training_inputs *inputs, qn_graph *trained,
                            const qn_graph *untrained) {
    qn_reference own = {0}, *reference = inputs->reference ? inputs->reference : &own;
    qn_status status = inputs->reference ? QN_OK : create_reference(&own, job, inputs, untrained);
    if (status == QN_OK) status = judge(out, job, reference, trained, untrained);
    qn_reference_release(&own);
    return status;
}
