/* Perplexity, for labels that are tokens of the model's vocabulary: e to the mean loss of the tokens that count. Its
 * drop is the fraction by which it exceeds the reference's. */
#include "jobs/metrics/softmax.h"

/* A sample's excess is the sum of its losses less the reference's. Its tokens err together, so the interval comes from
 * the moments of whole samples. */
enum { LOSS, WEIGHT, EXCESS, WEIGHT_SQUARES, EXCESS_SQUARES, PRODUCTS, SUMS };

static size_t size(const qn_observation *seen) { return seen->program->loss.form.is_vocabulary ? SUMS : 0; }

static double loss_of(const qn_program *program, const float *outputs, int64_t token) {
    const int64_t classes = program->loss.form.classes;
    const float *scores = outputs + token * classes, score = scores[program->pixel_labels.classes[token]];
    if (program->loss.def->is_on_probabilities) return -logf(fmaxf(score, QN_SMALLEST_PROBABILITY));
    return qn_log_sum_exp(scores, classes) - score;
}

/* From the outputs, since those of the reference and of a runtime come without losses. */
static qn_status add(double *sums, const qn_observation *seen) {
    const qn_pixel_labels *labels = &seen->program->pixel_labels;
    for (int sample = 0; seen->has_reference && sample < seen->samples; sample++) {
        double weight = 0, excess = 0;
        for (int64_t token = sample * labels->pixels; token < (sample + 1) * labels->pixels; token++) {
            if (labels->weights[token] == 0) continue;
            const double loss = loss_of(seen->program, seen->outputs, token);
            sums[LOSS] += labels->weights[token] * loss;
            weight += labels->weights[token];
            excess += labels->weights[token] * (loss - loss_of(seen->program, seen->reference, token));
        }
        sums[WEIGHT] += weight;
        sums[EXCESS] += excess;
        sums[WEIGHT_SQUARES] += weight * weight;
        sums[EXCESS_SQUARES] += excess * excess;
        sums[PRODUCTS] += weight * excess;
    }
    return QN_OK;
}

static void finish(qn_score *score, const double *sums, const qn_observation *seen) {
    qn_reading *reading = &score->of[QN_METRIC_PERPLEXITY];
    reading->value = exp(seen->has_reference ? sums[LOSS] / sums[WEIGHT] : score->of[QN_METRIC_LOSS].value);
    if (!seen->has_reference) return;
    score->has[QN_METRIC_PERPLEXITY] = sums[WEIGHT] > 0;
    const double n = (double)score->samples, mean = sums[EXCESS] / sums[WEIGHT];
    const double spread = sums[EXCESS_SQUARES] - 2 * mean * sums[PRODUCTS] + mean * mean * sums[WEIGHT_SQUARES];
    const double reach = QN_Z95 * sqrt(fmax(spread, 0) * n / fmax(n - 1, 1)) / sums[WEIGHT];
    reading->drop = expm1(mean);
    if (!isfinite(expm1(mean + reach))) return;
    reading->low = expm1(mean - reach);
    reading->high = expm1(mean + reach);
}

const qn_metric_def qn_metric_perplexity = {.name = "perplexity",
                                            .listing = QN_LISTED_IF_FOUND,
                                            .needs_no_outputs = true,
                                            .size = size,
                                            .add = add,
                                            .finish = finish};
