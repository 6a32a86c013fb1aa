#include "jobs/gate.h"

#include <math.h>

#define USUAL_MAX_DROP 0.01
#define USUAL_MAX_ERROR 0.25
#define USUAL_MAX_CHANGED 0.1
/* Of perplexity, as a fraction; and of the KL divergence, which is about the same thing. */
#define USUAL_MAX_RISE 0.05
/* A perplexity of this part of the vocabulary, or more, is that of guessing. */
#define PERPLEXITY_OF_CHANCE 0.98
/* How far above that of guessing a mean IoU must be, to show that a model has been ruined. */
#define LEAST_IOU_OVER_CHANCE 0.02

static qn_verdict judge(const qn_score *score, qn_metric_id metric, double limit) {
    const qn_reading *r = &score->of[metric];
    return (qn_verdict){r->drop <= limit, qn_metric_name(metric), r->drop, limit, r->low, r->high};
}

static qn_verdict judge_other_outputs(const qn_score *c, qn_verdict of_first) {
    if (!of_first.ok || c->others_error <= USUAL_MAX_ERROR) return of_first;
    return (qn_verdict){false, qn_metric_name(QN_METRIC_OUTPUT_ERROR), c->others_error, USUAL_MAX_ERROR, NAN, NAN};
}

/* Distributions that are nearly flat diverge little whatever becomes of them, so scores or predictions must hold too.
 */
static qn_verdict judge_token_scores(const qn_score *c) {
    const qn_verdict verdict = judge(c, QN_METRIC_KL_DIVERGENCE, USUAL_MAX_RISE);
    const qn_verdict by_scores = judge(c, QN_METRIC_SCORE_ERROR, USUAL_MAX_ERROR);
    if (verdict.ok && !by_scores.ok && !judge(c, QN_METRIC_AGREEMENT, USUAL_MAX_CHANGED).ok) return by_scores;
    return judge_other_outputs(c, verdict);
}

/* Nothing tells class scores from an embedding, so predictions that hold can excuse an error, but predictions that
 * change prove nothing. They excuse it only if one constant prediction would not have held as well. */
static qn_verdict judge_outputs(const qn_score *c) {
    if (c->has[QN_METRIC_KL_DIVERGENCE]) return judge_token_scores(c);
    qn_verdict verdict = judge(c, QN_METRIC_OUTPUT_ERROR, USUAL_MAX_ERROR);
    if (!c->has[QN_METRIC_AGREEMENT]) return verdict;
    const qn_verdict by_scores = judge(c, QN_METRIC_SCORE_ERROR, USUAL_MAX_ERROR);
    if (verdict.ok && !by_scores.ok) verdict = by_scores;
    const qn_verdict by_predictions = judge(c, QN_METRIC_AGREEMENT, USUAL_MAX_CHANGED);
    const bool is_excused =
        by_predictions.ok && c->commonest < 1 - USUAL_MAX_CHANGED && c->others_error <= USUAL_MAX_ERROR;
    return !verdict.ok && is_excused ? by_predictions : verdict;
}

/* Labels say nothing of the other outputs. A drop that may be noise is left to the outputs to decide. */
static qn_verdict judge_with_labels(const qn_score *c, qn_metric_id metric) {
    qn_verdict verdict = judge(c, metric, metric == QN_METRIC_PERPLEXITY ? USUAL_MAX_RISE : USUAL_MAX_DROP);
    if (!verdict.ok && verdict.low <= verdict.limit) verdict.ok = judge_outputs(c).ok;
    return judge_other_outputs(c, verdict);
}

/* A model that explains little of its targets has little to lose by them, so its outputs must hold too. */
static qn_verdict judge_with_targets(const qn_score *c) {
    const qn_verdict by_outputs = judge(c, QN_METRIC_OUTPUT_ERROR, USUAL_MAX_ERROR);
    return by_outputs.ok ? judge_with_labels(c, QN_METRIC_R2) : by_outputs;
}

qn_metric_id qn_deciding_metric(const qn_score *c) {
    static const qn_metric_id preferred[] = {QN_METRIC_CALLERS,    QN_METRIC_TOP1,          QN_METRIC_MEAN_IOU,
                                             QN_METRIC_PERPLEXITY, QN_METRIC_KL_DIVERGENCE, QN_METRIC_AGREEMENT};
    const qn_reading *r2 = &c->of[QN_METRIC_R2];
    if (c->has[QN_METRIC_R2]) return r2->value + r2->drop > 0 ? QN_METRIC_R2 : QN_METRIC_OUTPUT_ERROR;
    for (int i = 0; i < QN_COUNTOF(preferred); i++)
        if (c->has[preferred[i]]) return preferred[i];
    return QN_METRIC_OUTPUT_ERROR;
}

double qn_distance_of(const qn_score *c) {
    return c->has[QN_METRIC_KL_DIVERGENCE] ? sqrt(c->of[QN_METRIC_KL_DIVERGENCE].value)
                                           : c->of[QN_METRIC_OUTPUT_ERROR].value;
}

qn_verdict qn_gate(const qn_score *c, const qn_options *options) {
    const qn_metric_id metric = qn_deciding_metric(c);
    if (qn_option_given(options, "max-drop")) return judge(c, metric, qn_option_real(options, "max-drop"));
    if (metric == QN_METRIC_CALLERS) return judge(c, metric, USUAL_MAX_DROP);
    if (metric == QN_METRIC_R2) return judge_with_targets(c);
    const bool has_labels = metric == QN_METRIC_TOP1 || metric == QN_METRIC_MEAN_IOU || metric == QN_METRIC_PERPLEXITY;
    return has_labels ? judge_with_labels(c, metric) : judge_outputs(c);
}

/* It must be within three standard errors of guessing, or below, on enough samples to rule out a model that is half
 * way from guessing to perfect. A limit of 1 accepts any model, so nothing needs to be measured for it. */
bool qn_is_at_chance(const qn_reference *r) {
    if (qn_option_real(r->job.options, "max-drop") >= 1) return false;
    if (r->score.has[QN_METRIC_MEAN_IOU]) /* no guess gets more than 1 in the sum over the classes */
        return r->score.of[QN_METRIC_MEAN_IOU].value < 1 / (double)r->score.labelled_classes + LEAST_IOU_OVER_CHANCE;
    if (r->score.has[QN_METRIC_PERPLEXITY] && r->classes > 0)
        return r->score.of[QN_METRIC_PERPLEXITY].value >= PERPLEXITY_OF_CHANCE * (double)r->classes;
    if (!r->score.has[QN_METRIC_TOP1] || r->classes < 2) return false;
    const double n = (double)r->score.samples, top1 = r->score.of[QN_METRIC_TOP1].value,
                 chance = 1 / (double)r->classes;
    return qn_wilson(top1, n, -3) <= chance && qn_wilson(top1, n, QN_Z95) < (1 + chance) / 2;
}

static json_t *explain_chance_on_pixels(const qn_score *s) {
    if (s->labelled_classes == 1)
        return json_string("the pixels that count all have one label, so mean IoU shows nothing; in masks of black and "
                           "white for a model of two classes, white must be 1, since 255 is ignored");
    return json_sprintf(
        "the float model is no better than chance on these labels (mean IoU %.2f%% of %lld classes): check "
        "the preprocessing, and that the labels are numbered as its classes",
        100 * s->of[QN_METRIC_MEAN_IOU].value, (long long)s->labelled_classes);
}

/* A model that is given the wrong pixels tends to one answer. One that is given the wrong labels still varies. */
static json_t *explain_chance(const qn_score *c, const qn_reference *r) {
    if (r->score.has[QN_METRIC_MEAN_IOU]) return explain_chance_on_pixels(&r->score);
    if (r->score.has[QN_METRIC_PERPLEXITY])
        return json_sprintf("the float model is no better than chance on these labels (perplexity %.6g, with %lld "
                            "tokens): check the tokenizer, and whether the labels need shift-labels",
                            r->score.of[QN_METRIC_PERPLEXITY].value, (long long)r->classes);
    const bool is_stuck = c->commonest > 0.5 && r->classes > 2;
    return json_sprintf("the float model is no better than chance on these labels (top-1 %.2f%% of %lld classes): %s",
                        100 * r->score.of[QN_METRIC_TOP1].value, (long long)r->classes,
                        is_stuck ? "it gives most samples one class, so the inputs are probably not preprocessed as in "
                                   "its training: check their scale, mean, std and layout"
                                 : "the labels are probably numbered otherwise than its classes, or belong to other "
                                   "samples; else check the preprocessing");
}

qn_status qn_describe_gate(json_t **out, const qn_score *c, const qn_reference *reference, const qn_options *options) {
    const qn_verdict v = qn_gate(c, options);
    const bool is_blind = reference && qn_is_at_chance(reference);
    QN_TRY(qn_json_give(out, json_pack("{s:b, s:o, s:f, s:s}", "ok", v.ok && !is_blind, "drop", qn_json_real(v.drop),
                                       "max_drop", v.limit, "measure", v.measure)));
    QN_TRY(qn_json_set(*out, "interval", isnan(v.low) ? json_null() : json_pack("[f, f]", v.low, v.high)));
    return qn_json_set(*out, "cause", is_blind ? explain_chance(c, reference) : json_null());
}
