/* Error-compensating rounding: each layer in turn gets the codes, the scales and the bias with which, on the inputs
 * that the quantized model gives it, its outputs come closest to those of the float model. It takes no gradient step.
 */
#include <math.h>
#include <stdlib.h>

#include "jobs/calibrate/reconstruct/layer_codes.h"
#include "jobs/calibrate/reconstruct/nearest_plane.h"
#include "jobs/calibrate/reconstruct/observations.h"
#include "jobs/calibrate/reconstruct/reconstruct.h"

/* Each input's variance is raised by this part of their mean, so that one that the samples hardly move keeps its
 * weight. */
#define DAMPING 0.005
/* With few observations for each weight, covariances are mostly chance. So variances are raised further, by these
 * parts of their mean and of themselves, times the inputs over the observations. */
#define SHRINKAGE_TO_MEAN 0.05
#define SHRINKAGE_TO_OWN 0.3

/* A layer with longer sums keeps its rounding, since memory grows with the square of their length. */
enum { LONGEST_SUM = 1 << 14, MOST_OBSERVED_FLOATS = 1 << 27, PANEL_ROWS = 512 };

typedef struct input {
    int64_t position; /* in the runtime's sum */
    double mean, variance;
} input;

/* Matrices are for one group of the layer, and have its inputs in the order of `inputs`. */
typedef struct solver {
    qn_multiplier multiplier;
    qn_layer_codes layer;
    qn_observations seen;
    int64_t length, outputs; /* of a group */
    input *inputs;
    int64_t *row_of; /* by position */
    int64_t (*partners)[2];
    qn_matrix centred; /* the observed inputs, and below them what the outputs lack, each about its mean */
    qn_matrix system, weights, codes;
} solver;

static double mean_of(const float *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += values[i];
    return sum / (double)count;
}

static void subtract(float *restrict to, const float *restrict from, float mean, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = from[i] - mean;
}

static int by_variance(const void *a, const void *b) {
    const input *x = a, *y = b;
    if (x->variance != y->variance) return x->variance < y->variance ? -1 : 1;
    return x->position < y->position ? -1 : 1;
}

/* The inputs that vary most are rounded first, while most others are left to make up for them. */
static qn_status sort_inputs(solver *s, qn_matrix observed) {
    const int step = s->layer.order.step;
    for (int64_t position = 0; position < s->length; position++) {
        const float *row = qn_matrix_row(observed, position);
        const double mean = mean_of(row, observed.columns);
        double sum = 0;
        for (int64_t i = 0; i < observed.columns; i++) sum += (row[i] - mean) * (row[i] - mean);
        if (!isfinite(sum)) return qn_fail(QN_ERR_INVALID, "its input is not finite");
        s->inputs[position] = (input){position, mean, sum / (double)observed.columns};
    }
    qsort(s->inputs, (size_t)s->length, sizeof *s->inputs, by_variance);
    for (int64_t j = 0; j < s->length; j++) s->row_of[s->inputs[j].position] = j;
    for (int64_t j = 0; j < s->length; j++) {
        const int64_t at = s->inputs[j].position;
        s->partners[j][0] = step && at > 0 && (at - 1) % step == 0 ? s->row_of[at - 1] : QN_NO_PARTNER;
        s->partners[j][1] = step && at + 1 < s->length && at % step == 0 ? s->row_of[at + 1] : QN_NO_PARTNER;
        subtract(qn_matrix_row(s->centred, j), qn_matrix_row(observed, at), (float)s->inputs[j].mean, observed.columns);
    }
    return QN_OK;
}

/* Sets the system to [H g]. */
static qn_status find_covariances(solver *s) {
    const int64_t length = s->length, all = s->centred.rows;
    const double count = (double)s->centred.columns, scarcity = (double)length / count;
    double mean_variance = 0;
    QN_TRY(qn_add_product(&s->multiplier, qn_matrix_rows(s->centred, length, all), -1, qn_transposed(s->weights),
                          qn_matrix_rows(s->centred, 0, length)));
    for (int64_t i = 0; i < length * all; i++) s->system.values[i] = 0;
    for (int64_t first = 0; first < length; first += PANEL_ROWS) {
        const int64_t end = QN_MIN(first + PANEL_ROWS, length);
        QN_TRY(qn_add_product(&s->multiplier, qn_matrix_columns(qn_matrix_rows(s->system, first, end), first, all),
                              (float)(1 / count), qn_matrix_rows(s->centred, first, end),
                              qn_transposed(qn_matrix_rows(s->centred, first, all))));
    }
    for (int64_t j = 0; j < length; j++) mean_variance += s->inputs[j].variance / (double)length;
    for (int64_t j = 0; j < length; j++) {
        const double added = (DAMPING + SHRINKAGE_TO_MEAN * scarcity) * mean_variance +
                             SHRINKAGE_TO_OWN * scarcity * s->inputs[j].variance;
        qn_matrix_row(s->system, j)[j] += isnormal((float)added) ? (float)added : 1;
    }
    return QN_OK;
}

static qn_status solve_group(solver *s, int64_t group) {
    const int64_t first = group * s->outputs;
    const qn_matrix outputs = qn_matrix_rows(s->seen.outputs, first, first + s->outputs);
    float *codes = s->layer.codes->values, *scales = (float *)s->layer.scales->values + first;
    float *bias = (float *)s->layer.bias->values + first;
    QN_TRY(sort_inputs(s, qn_matrix_rows(s->seen.inputs, group * s->length, (group + 1) * s->length)));
    for (int64_t c = 0; c < s->outputs; c++) {
        bias[c] = (float)mean_of(qn_matrix_row(outputs, c), outputs.columns);
        subtract(qn_matrix_row(s->centred, s->length + c), qn_matrix_row(outputs, c), bias[c], outputs.columns);
        for (int64_t at = 0; at < s->length; at++)
            qn_matrix_row(s->weights, s->row_of[at])[c] =
                codes[qn_pairs_index(&s->layer.order, first + c, at)] * scales[c];
    }
    QN_TRY(find_covariances(s));
    QN_TRY(qn_factorize(&s->multiplier, s->system));
    const qn_rounding_problem problem = {s->system, s->weights, s->layer.qmax, (const int64_t(*)[2])s->partners};
    QN_TRY(qn_round_to_nearest_plane(s->codes, scales, &s->multiplier, &problem));
    for (int64_t c = 0; c < s->outputs; c++) {
        double mean = 0;
        for (int64_t j = 0; j < s->length; j++) {
            const float code = qn_matrix_row(s->codes, j)[c];
            codes[qn_pairs_index(&s->layer.order, first + c, s->inputs[j].position)] = code;
            mean += code * s->inputs[j].mean;
        }
        bias[c] -= (float)(mean * scales[c]);
    }
    return QN_OK;
}

/* The error of a least-squares fit exceeds the best possible by the ratio of weights to observations. */
static int64_t observations_wanted(int64_t length, int64_t all_rows) {
    enum { LEAST = 4096, PLENTY = 16384, PLENTY_EACH = 64, LEAST_EACH = 8 };
    const int64_t wanted = QN_MAX(QN_MAX(QN_MIN(PLENTY_EACH * length, PLENTY), LEAST_EACH * length), LEAST);
    return QN_MAX(QN_MIN(wanted, MOST_OBSERVED_FLOATS / all_rows), 1);
}

static qn_status solve_layer(solver *s, const qn_sweep *sweep, qn_node *layer) {
    const int64_t groups = qn_get_int(layer, "group", 1);
    QN_TRY(qn_layer_codes_get(&s->layer, layer));
    const int64_t length = s->length = s->layer.order.length, outputs = s->outputs = s->layer.order.rows / groups;
    if (length > LONGEST_SUM || length * outputs == 0) return QN_OK;
    QN_TRY(qn_observe_layer(&s->seen, sweep, layer, observations_wanted(length, (length + outputs) * groups)));
    if (s->seen.inputs.columns == 0) return QN_OK;
    s->inputs = qn_alloc((size_t)length, sizeof *s->inputs);
    s->row_of = qn_alloc((size_t)length, sizeof *s->row_of);
    s->partners = qn_alloc((size_t)length, sizeof *s->partners);
    if (!s->inputs || !s->row_of || !s->partners) return QN_ERR_NO_MEMORY;
    QN_TRY(qn_matrix_create(&s->centred, length + outputs, s->seen.inputs.columns));
    QN_TRY(qn_matrix_create(&s->system, length, length + outputs));
    QN_TRY(qn_matrix_create(&s->weights, length, outputs));
    QN_TRY(qn_matrix_create(&s->codes, length, outputs));
    for (int64_t group = 0; group < groups; group++) {
        const qn_status status = solve_group(s, group);
        if (status != QN_OK) return qn_fail_at(status, layer);
    }
    return qn_layer_codes_apply(&s->layer);
}

qn_status qn_compensate_rounding(const qn_sweep *sweep, const qn_model_block *block) {
    qn_status status = QN_OK;
    for (int i = 0; status == QN_OK && i < block->layer_count; i++) {
        solver s = {.multiplier.device = sweep->job->context->device};
        status = solve_layer(&s, sweep, block->layers[i]);
        void *const memory[] = {s.seen.inputs.values, s.seen.outputs.values, s.inputs,        s.row_of,
                                s.partners,           s.centred.values,      s.system.values, s.weights.values,
                                s.codes.values};
        for (int k = 0; k < QN_COUNTOF(memory); k++) qn_free(memory[k]);
        qn_layer_codes_release(&s.layer);
        qn_multiplier_release(&s.multiplier);
    }
    return status;
}
