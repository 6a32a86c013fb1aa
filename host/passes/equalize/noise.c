#include "passes/equalize/noise.h"

#include <math.h>

#include "base/spill.h"
#include "passes/layer.h"
#include "passes/quantize/quantizers.h"

/* The noise of a layer's weights is estimated from this many of its output channels. */
enum { MOST_ROWS = 48 };
/* A layer that reads a pooled tensor, beside one that reads the whole, counts for this much. */
#define LEAST_READER_WEIGHT 0.125
/* Bias correction takes out most of what a channel's mean adds to the error of the weights. */
#define PART_OF_MEAN 0.25
/* Normal values reach the steep part of a Relu about this many times as often as its result's mean square suggests. */
#define STEEP_PART 4

typedef struct qn_reader_gains {
    const qn_traced_tensor *x;
    const float *weights;
    int64_t rows, rows_in_group, columns, taps; /* the columns are those of one group */
    double *row;                                /* the noise that a unit of variance in each output channel causes */
    double *column;                             /* and in each input channel */
    double *norm_factor;                        /* of the batch norm before the layer, for each input channel */
} reader_gains;

qn_interval qn_entry_range(const qn_traced_tensor *tensor, int entry, int halves) {
    qn_interval range = {0, 0};
    for (int half = 0; half < halves; half++) {
        range.low = fminf(range.low, tensor->seen[entry].range[half].low);
        range.high = fmaxf(range.high, tensor->seen[entry].range[half].high);
    }
    return (qn_interval){fmaxf(range.low, tensor->useful.low), fminf(range.high, tensor->useful.high)};
}

/* A channel that never varies still counts for a little. */
static double variance_of(const qn_channel_statistics *seen) {
    return fmax(seen->mean_square - seen->mean * seen->mean, seen->mean_square / 256);
}

static double positions_of(const qn_traced_tensor *tensor) {
    return (double)qn_shape_count(&tensor->value->shape) / qn_map_size(&tensor->map);
}

static int64_t first_input(const reader_gains *r, int64_t row) { return row / r->rows_in_group * r->columns; }

static void evict_weights(const reader_gains *r) {
    qn_evict(r->weights, (size_t)(r->rows * r->columns * r->taps) * sizeof(float));
}

/* The sum of the squares of the weights between an output and an input. */
static double energy_of(const reader_gains *r, int64_t row, int64_t column) {
    const float *w = r->weights + (row * r->columns + column) * r->taps;
    const double factor = r->norm_factor[first_input(r, row) + column];
    float sum = 0;
    for (int64_t tap = 0; tap < r->taps; tap++) sum += w[tap] * w[tap];
    return sum * factor * factor;
}

static qn_status open_reader(reader_gains *r, qn_equalization *e, const qn_channel_reader *reader) {
    enum { GAMMA = 1, VARIANCE = 4 };
    const qn_tensor *w = qn_layer_parameter(reader->layer, QN_LAYER_WEIGHTS)->data;
    const qn_node *norm = reader->norm;
    *r = (reader_gains){.x = &e->tensor[reader->tensor],
                        .weights = w->values,
                        .rows = w->shape.dim[0],
                        .rows_in_group = w->shape.dim[0] / qn_get_int(reader->layer, "group", 1),
                        .columns = w->shape.dim[1],
                        .taps = qn_shape_span(&w->shape, 2, w->shape.rank)};
    const int inputs = qn_map_size(&r->x->map);
    r->row = qn_pool_alloc(&e->pool, (size_t)r->rows + 2 * (size_t)inputs, sizeof(double));
    if (!r->row) return QN_ERR_NO_MEMORY;
    r->column = r->row + r->rows;
    r->norm_factor = r->column + inputs;
    for (int i = 0; i < inputs; i++)
        r->norm_factor[i] =
            !norm ? 1
                  : qn_tensor_get(norm->in[GAMMA]->data, i) / sqrt(qn_tensor_get(norm->in[VARIANCE]->data, i) +
                                                                   qn_get_float(norm, "epsilon", QN_NORM_EPSILON));
    return QN_OK;
}

static double weight_of_reader(const qn_equalization *e, const qn_traced_tensor *x) {
    double most = 0;
    for (size_t i = 0; i < e->reader_count; i++) {
        const qn_traced_tensor *other = &e->tensor[e->reader[i].tensor];
        if (qn_map_group(e, &other->map) == qn_map_group(e, &x->map)) most = fmax(most, positions_of(other));
    }
    return fmax(positions_of(x) / most, LEAST_READER_WEIGHT);
}

/* Divides the reader's weight among its output channels, by their `importance` if the layers after it gave them any. */
static void weigh_rows(const reader_gains *r, const qn_equalization *e, const qn_channel_map *output,
                       const double *importance) {
    const double weight = weight_of_reader(e, r->x);
    double total = 0;
    for (int64_t row = 0; output->id && row < r->rows; row++)
        total += r->row[row] = importance[qn_map_channel(e, output, row)];
    for (int64_t row = 0; row < r->rows; row++)
        r->row[row] = weight * (total > 0 && isfinite(total) ? r->row[row] / total : 1 / (double)r->rows);
}

/* `scratch` has room for two lists of the inputs. */
static void find_gains(const reader_gains *r, double *scratch) {
    const int inputs = qn_map_size(&r->x->map);
    double *variance = scratch, *energy = scratch + inputs;
    for (int i = 0; i < inputs; i++) variance[i] = variance_of(&r->x->seen[i]);
    for (int64_t row = 0; row < r->rows; row++) {
        const int64_t first = first_input(r, row);
        double signal = 0;
        for (int64_t i = 0; i < r->columns; i++) signal += (energy[i] = energy_of(r, row, i)) * variance[first + i];
        r->row[row] = signal > 0 ? r->row[row] / signal : 0;
        for (int64_t i = 0; i < r->columns; i++) r->column[first + i] += r->row[row] * energy[i];
    }
    evict_weights(r);
}

static double widest_of(const qn_traced_tensor *tensor) {
    double widest = 0;
    for (int i = 0; i < qn_map_size(&tensor->map); i++) {
        const qn_interval range = qn_entry_range(tensor, i, QN_HALVES);
        widest = fmax(widest, fmaxf(-range.low, range.high));
    }
    return widest;
}

/* How much of the variance of an error in x comes out in y. A scaling shrinks it as it does the values. A function
 * passes it on with its slope, but only as often as the values are in its steep part. */
static double transfer(unsigned via, const qn_channel_statistics *x, const qn_channel_statistics *y, double slope) {
    if (!via) return 1;
    if (!(x->mean_square > 0)) return 0;
    if (via & QN_VIA_FUNCTION) return fmin(slope * slope, STEEP_PART * y->mean_square / variance_of(x));
    return y->mean_square / x->mean_square;
}

/* The entry that has the channel, or one of those that it is the product of; or -1. */
static int find_entry(const qn_equalization *e, const int *entry_of, int id) {
    const qn_channel *channel = &e->channel[id];
    if (entry_of[id] >= 0 || !channel->is_product) return entry_of[id];
    return entry_of[channel->gate] >= 0 ? entry_of[channel->gate] : find_entry(e, entry_of, channel->data);
}

static void add_importance(const qn_equalization *e, double *importance, int id, double more) {
    for (; e->channel[id].is_product; id = e->channel[id].data) importance[e->channel[id].gate] += more;
    importance[id] += more;
}

/* Adds the gains of a tensor to those of its origins. Pooling averages errors. `entry_of` is -1 for each channel. */
static void pass_gains_back(const qn_noise_model *model, size_t index, int *entry_of) {
    const qn_equalization *e = model->e;
    const qn_traced_tensor *y = &e->tensor[index];
    for (const qn_origin *origin = y->origins; origin; origin = origin->next) {
        const qn_traced_tensor *x = &e->tensor[origin->tensor];
        if (qn_map_group(e, &x->map) != qn_map_group(e, &y->map)) continue; /* a gate without factors */
        const double pooling = fmin(positions_of(y) / positions_of(x), 1), slope = widest_of(y) / widest_of(x);
        for (int i = 0; i < qn_map_size(&x->map); i++) entry_of[qn_map_channel(e, &x->map, i)] = i;
        for (int i = 0; i < qn_map_size(&y->map); i++) {
            const int entry = find_entry(e, entry_of, qn_map_channel(e, &y->map, i));
            if (entry < 0) continue;
            model->tensor_gain[origin->tensor][entry] +=
                model->tensor_gain[index][i] * pooling * transfer(origin->via, &x->seen[entry], &y->seen[i], slope);
        }
        for (int i = 0; i < qn_map_size(&x->map); i++) entry_of[qn_map_channel(e, &x->map, i)] = -1;
    }
}

static qn_status open_readers(const qn_noise_model *model, qn_equalization *e, size_t most_inputs) {
    double *importance = qn_pool_alloc(&e->pool, e->channel_count + 2 * most_inputs, sizeof(double));
    if (!importance) return QN_ERR_NO_MEMORY;
    for (size_t i = e->reader_count; i-- > 0;) {
        reader_gains *r = &model->reader[i];
        QN_TRY(open_reader(r, e, &e->reader[i]));
        weigh_rows(r, e, &e->reader[i].output, importance);
        find_gains(r, importance + e->channel_count);
        for (int entry = 0; entry < qn_map_size(&r->x->map); entry++) {
            model->tensor_gain[e->reader[i].tensor][entry] += r->column[entry];
            model->gain[qn_map_channel(e, &r->x->map, entry)] += r->column[entry];
            add_importance(e, importance, qn_map_channel(e, &r->x->map, entry),
                           r->column[entry] * variance_of(&r->x->seen[entry]));
        }
    }
    return QN_OK;
}

qn_status qn_noise_model_create(qn_noise_model *model, qn_equalization *e) {
    size_t most_inputs = 0;
    int *entry_of = qn_pool_alloc(&e->pool, e->channel_count, sizeof(int));
    *model = (qn_noise_model){e, qn_pool_alloc(&e->pool, e->reader_count, sizeof(reader_gains)),
                              qn_pool_alloc(&e->pool, e->channel_count, sizeof(double)),
                              qn_pool_alloc(&e->pool, e->tensor_count, sizeof(double *))};
    if (!entry_of || !model->reader || !model->gain || !model->tensor_gain) return QN_ERR_NO_MEMORY;
    for (size_t i = 0; i < e->tensor_count; i++) {
        const size_t size = (size_t)qn_map_size(&e->tensor[i].map);
        most_inputs = QN_MAX(most_inputs, size);
        if (!(model->tensor_gain[i] = qn_pool_alloc(&e->pool, size, sizeof(double)))) return QN_ERR_NO_MEMORY;
    }
    QN_TRY(open_readers(model, e, most_inputs));
    for (size_t i = 0; i < e->channel_count; i++) entry_of[i] = -1;
    for (size_t i = e->tensor_count; i-- > 0;)
        if (e->tensor[i].seen) pass_gains_back(model, i, entry_of);
    return QN_OK;
}

static double step_of(const qn_equalization *e, const qn_traced_tensor *tensor) {
    const qn_quantizer quantizer = qn_quantizer_get(tensor->value->producer);
    double low = 0, high = 0;
    for (int i = 0; i < qn_map_size(&tensor->map); i++) {
        const qn_interval range = qn_entry_range(tensor, i, QN_HALVES);
        low = fmin(low, (double)range.low * qn_entry_factor(e, &tensor->map, i));
        high = fmax(high, (double)range.high * qn_entry_factor(e, &tensor->map, i));
    }
    return (quantizer.is_signed ? 2 * fmax(-low, high) : high - low) / (quantizer.bounds.qmax - quantizer.bounds.qmin);
}

/* Rounding changes no value by more than its own size, and none of the zeros that a Relu leaves. */
static double tensor_noise(const qn_equalization *e, const qn_traced_tensor *tensor, const double *gain) {
    const double step = step_of(e, tensor);
    double total = 0;
    for (int i = 0; i < qn_map_size(&tensor->map); i++) {
        const qn_channel_statistics *seen = &tensor->seen[i];
        const double own_step = step / qn_entry_factor(e, &tensor->map, i);
        const bool has_signs = qn_entry_range(tensor, i, QN_HALVES).low < 0;
        const double part = has_signs ? 1 : fmin(2 * seen->mean * seen->mean / seen->mean_square, 1);
        total += gain[i] * fmin(part * own_step * own_step / 12, seen->mean_square);
    }
    return total;
}

static double row_noise(const qn_equalization *e, const reader_gains *r, int64_t row, double qmax) {
    const int64_t first = first_input(r, row);
    const float *w = r->weights + row * r->columns * r->taps;
    double greatest = 0, total = 0;
    for (int64_t i = 0; i < r->columns; i++) {
        float peak = 0;
        for (int64_t tap = 0; tap < r->taps; tap++) peak = QN_MAX(peak, fabsf(w[i * r->taps + tap]));
        greatest = QN_MAX(greatest, peak * fabs(r->norm_factor[first + i]) / qn_entry_factor(e, &r->x->map, first + i));
    }
    for (int64_t i = 0; i < r->columns; i++) {
        const qn_channel_statistics *seen = &r->x->seen[first + i];
        const double step = greatest / qmax * qn_entry_factor(e, &r->x->map, first + i);
        const double error = QN_MIN(step * step / 12 * (double)r->taps, energy_of(r, row, i));
        total += error * (seen->mean_square - (1 - PART_OF_MEAN) * seen->mean * seen->mean);
    }
    return total;
}

static double weight_noise(const qn_equalization *e, const qn_node *layer, const reader_gains *r) {
    const qn_node *quantizer = qn_value_made_by(layer->in[QN_LAYER_WEIGHTS], &qn_op_fake_quant);
    if (!quantizer) return 0;
    const double qmax = qn_quantizer_get(quantizer).bounds.qmax;
    const int64_t stride = (r->rows_in_group + MOST_ROWS - 1) / MOST_ROWS;
    double total = 0;
    for (int64_t row = 0; row < r->rows; row += stride) total += r->row[row] * row_noise(e, r, row, qmax);
    evict_weights(r);
    return total * (double)stride;
}

double qn_group_noise(const qn_noise_model *model, int group) {
    const qn_equalization *e = model->e;
    double total = 0;
    for (const qn_traced_tensor *tensor = e->tensor; tensor < e->tensor + e->tensor_count; tensor++)
        if (qn_map_group(e, &tensor->map) == group && qn_fits_its_input(tensor->value->producer))
            total += tensor_noise(e, tensor, model->tensor_gain[tensor - e->tensor]);
    for (size_t i = 0; i < e->reader_count; i++)
        if (qn_map_group(e, &model->reader[i].x->map) == group)
            total += weight_noise(e, e->reader[i].layer, &model->reader[i]);
    return total;
}
