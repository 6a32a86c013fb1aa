#include "jobs/calibrate/reconstruct/observations.h"

#include "base/random.h"
#include "ops/window.h"
#include "passes/layer.h"

enum { IN_PADDING = -1 };

typedef struct observer {
    qn_observations *out;
    const qn_sweep *sweep;
    const qn_node *layer;
    const qn_shape *weights;
    int64_t quota;    /* of places in each batch */
    int64_t *places;  /* those of this batch, as indices over its samples and output positions */
    int64_t *offsets; /* for each of them, where channel 0 lies in the tensor that is being read */
} observer;

/* Samples, channels and positions. A dense layer has its channels last, and so one position. */
static qn_shape three_axes(const observer *o, const qn_shape *shape) {
    const int axis = o->weights->rank > 2 ? 1 : shape->rank - 1;
    return (qn_shape){3,
                      {qn_shape_span(shape, 0, axis), shape->dim[axis], qn_shape_span(shape, axis + 1, shape->rank)}};
}

static bool is_padding(const observer *o, int batch, int64_t place, int64_t positions) {
    const int64_t element = place / positions * o->weights->dim[0] * positions + place % positions;
    return qn_sweep_is_padding(o->sweep, batch, o->layer->out[0], element);
}

/* One at random from each of equal stretches that has a real token, so that both sides choose the same. Returns how
 * many. */
static int64_t choose_places(const observer *o, int batch, int64_t rows, int64_t positions) {
    const int64_t all = qn_sweep_rows_in_use(o->sweep, batch, rows) * positions, stretches = QN_MIN(all, o->quota);
    const uint64_t seed = (uint64_t)qn_option_int(o->sweep->job->options, "seed");
    int64_t count = 0;
    for (int64_t i = 0; i < stretches; i++) {
        const int64_t first = i * all / stretches, length = (i + 1) * all / stretches - first;
        const int64_t start = (int64_t)(qn_random_bits(seed, (uint64_t)batch, (uint64_t)i) % (uint64_t)length);
        int64_t tried = 0;
        while (tried < length && is_padding(o, batch, first + (start + tried) % length, positions)) tried++;
        if (tried < length) o->places[count++] = first + (start + tried) % length;
    }
    return count;
}

static void gather(float *row, const float *channel, const int64_t *offsets, int64_t count) {
    for (int64_t i = 0; i < count; i++) row[i] = offsets[i] == IN_PADDING ? 0 : channel[offsets[i]];
}

static qn_status take_outputs(void *state, int batch, int index, const qn_tensor *y) {
    const observer *o = state;
    qn_matrix *outputs = &o->out->outputs;
    const qn_shape shape = three_axes(o, &y->shape);
    const int64_t positions = shape.dim[2], count = choose_places(o, batch, shape.dim[0], positions);
    (void)index;
    for (int64_t i = 0; i < count; i++)
        o->offsets[i] = o->places[i] / positions * shape.dim[1] * positions + o->places[i] % positions;
    for (int64_t c = 0; c < shape.dim[1]; c++)
        gather(qn_matrix_row(*outputs, c) + outputs->columns, (const float *)y->values + c * positions, o->offsets,
               count);
    outputs->columns += count;
    return QN_OK;
}

static int64_t offset_of_tap(const qn_windows *windows, int64_t place, int64_t tap, int64_t sample_elements) {
    int64_t offset = 0, stride = 1;
    for (int d = windows->rank - 1; d >= 0; d--) {
        const qn_axis_window *a = &windows->axis[d];
        const int64_t at = place % a->out * a->stride - a->before + tap % a->kernel * a->dilation;
        if (at < 0 || at >= a->in) return IN_PADDING;
        offset += at * stride;
        stride *= a->in;
        place /= a->out;
        tap /= a->kernel;
    }
    return place * sample_elements + offset;
}

static qn_status take_inputs(void *state, int batch, int index, const qn_tensor *x) {
    const observer *o = state;
    qn_matrix *inputs = &o->out->inputs;
    const qn_shape shape = three_axes(o, &x->shape);
    const int64_t taps = qn_shape_span(o->weights, 2, o->weights->rank), channels = o->weights->dim[1];
    qn_windows windows = {0};
    int64_t positions = 1;
    (void)index;
    if (o->weights->rank > 2) QN_TRY(qn_conv_windows(&windows, o->layer, &x->shape, o->weights));
    for (int d = 0; d < windows.rank; d++) positions *= windows.axis[d].out;
    const int64_t count = choose_places(o, batch, shape.dim[0], positions);
    for (int64_t tap = 0; tap < taps; tap++) {
        for (int64_t i = 0; i < count; i++)
            o->offsets[i] = offset_of_tap(&windows, o->places[i], tap, shape.dim[1] * shape.dim[2]);
        for (int64_t c = 0; c < shape.dim[1]; c++)
            gather(qn_matrix_row(*inputs, (c / channels * taps + tap) * channels + c % channels) + inputs->columns,
                   (const float *)x->values + c * shape.dim[2], o->offsets, count);
    }
    inputs->columns += count;
    return QN_OK;
}

static qn_status observe(observer *o, qn_node *layer) {
    const int64_t room = o->quota * o->sweep->batch_count;
    const int64_t inputs = qn_shape_span(o->weights, 1, o->weights->rank) * qn_get_int(layer, "group", 1);
    if (!o->places || !o->offsets) return QN_ERR_NO_MEMORY;
    QN_TRY(qn_matrix_create(&o->out->inputs, inputs, room));
    QN_TRY(qn_matrix_create(&o->out->outputs, o->weights->dim[0], room));
    o->out->inputs.columns = o->out->outputs.columns = 0;
    QN_TRY(qn_sweep_run(o->sweep, QN_EXACT, &layer->out[0], 1, 0, 1, take_outputs, o));
    return qn_sweep_run(o->sweep, QN_QUANTIZED, &layer->in[QN_LAYER_X], 1, 0, 1, take_inputs, o);
}

qn_status qn_observe_layer(qn_observations *out, const qn_sweep *sweep, qn_node *layer, int64_t wanted) {
    const int64_t quota = (wanted + sweep->batch_count - 1) / sweep->batch_count;
    observer o = {out,
                  sweep,
                  layer,
                  &qn_layer_parameter(layer, QN_LAYER_WEIGHTS)->shape,
                  quota,
                  qn_alloc((size_t)quota, sizeof(int64_t)),
                  qn_alloc((size_t)quota, sizeof(int64_t))};
    const qn_status status = observe(&o, layer);
    qn_free(o.places);
    qn_free(o.offsets);
    return status;
}
