/* Learned rounding: gradient steps bring a block's results closer to those of the float model. They move the codes of
 * its weights, the weights' scales, the biases, and those scales of activations that are learned.
 *
 * Codes start as they are and stay whole numbers, with a straight-through gradient, so the first step already runs the
 * deployed arithmetic. A block keeps what it has learned only if that lowers its error on batches that it did not see.
 */
#include <math.h>

#include "base/pi.h"
#include "base/random.h"
#include "jobs/calibrate/reconstruct/layer_codes.h"
#include "jobs/calibrate/reconstruct/reconstruct.h"
#include "passes/layer.h"
#include "passes/quantize/quantizers.h"
#include "passes/train/optimizers.h"

/* What Adam's first step may change: a 4-bit code, in steps; */
#define CODE_RATE 0.03
/* a scale of weights or of activations, as a fraction; */
#define WEIGHT_SCALE_RATE 1e-3
#define ACTIVATION_SCALE_RATE 5e-3
/* and a bias, in steps of a weight times the range of the input. */
#define BIAS_RATE 0.003

#define FOUR_BIT_QMAX 7.0F

/* One batch in this many is held out. */
enum { HELD_OUT_PART = 8 };

typedef struct learned_layer {
    qn_layer_codes start;
    float code_pace;
    qn_value *codes, *exponents, *shifts; /* the parameters */
    float bias_unit;                      /* of a shift, in the channel's first scale */
} learned_layer;

typedef struct learner {
    const qn_sweep *sweep;
    const qn_model_block *block;
    qn_optimizer_config optimizer;
    qn_tensor **targets; /* by batch, and within that by target */
    int first_held_out;
    int *batches, batch_count; /* that steps take */
    double *errors, *norms;    /* of each target, on those that are held out */
    learned_layer *layers;
    qn_graph *part;
    qn_plan *plan;
    qn_value **target_inputs, *rates;
    qn_value **real_inputs; /* of each target: 0 at padding, else 1. NULL if no batch has any */
    qn_tensor **before;     /* the model's initializers, by id */
} learner;

static qn_status hold_target(void *state, int batch, int index, const qn_tensor *tensor) {
    const learner *l = state;
    l->targets[batch * l->block->target_count + index] = qn_tensor_share(tensor);
    return QN_OK;
}

static qn_status add_error(void *state, int batch, int index, const qn_tensor *tensor) {
    const learner *l = state;
    const float *y = tensor->values, *exact = l->targets[batch * l->block->target_count + index]->values;
    for (int64_t i = 0, count = qn_tensor_count(tensor); i < count; i++) {
        if (!isfinite(exact[i]) || qn_sweep_is_padding(l->sweep, batch, l->block->results[index], i)) continue;
        l->errors[index] += (double)(y[i] - exact[i]) * (y[i] - exact[i]);
        l->norms[index] += (double)exact[i] * exact[i];
    }
    return QN_OK;
}

/* The sum of the targets' relative squared errors. */
static qn_status find_held_out_error(double *sum, learner *l) {
    const int count = l->block->target_count;
    for (int i = 0; i < count; i++) l->errors[i] = l->norms[i] = 0;
    QN_TRY(
        qn_sweep_run(l->sweep, QN_QUANTIZED, l->block->results, count, l->first_held_out, HELD_OUT_PART, add_error, l));
    *sum = 0;
    for (int i = 0; i < count; i++) *sum += l->norms[i] > 0 ? l->errors[i] / l->norms[i] : 0;
    return QN_OK;
}

static int list_batches(const learner *l, int kind) {
    int count = 0;
    for (int batch = 0; batch < l->sweep->batch_count; batch++)
        if (l->sweep->batch[batch].kind == kind && batch % HELD_OUT_PART != l->first_held_out)
            l->batches[count++] = batch;
    return count;
}

/* Steps take the batches of the commonest shape. */
static void choose_batches(learner *l) {
    int best = 0;
    l->first_held_out = QN_MIN(l->sweep->batch_count, HELD_OUT_PART) - 1;
    for (int kind = 1; kind < l->sweep->batch_count; kind++)
        if (list_batches(l, kind) > list_batches(l, best)) best = kind;
    l->batch_count = list_batches(l, best);
}

static qn_value *add_constant(qn_cursor at, const char *suffix, const qn_tensor *tensor) {
    qn_value *value = qn_graph_add_tensor(at.graph, at.stem, suffix, tensor);
    value->is_fixed = true;
    return value;
}

/* The layer's own quantizer stays, with nothing left to round, so that the layer still runs on integers. */
static void parameterize(learned_layer *p, qn_node *layer) {
    qn_graph *part = layer->graph;
    qn_node *outer = layer->in[QN_LAYER_WEIGHTS]->producer;
    const qn_node *input = qn_range_holder(layer->in[QN_LAYER_X]->producer);
    const qn_bounds levels = qn_quantizer_get(input).bounds;
    const qn_cursor at = qn_layer_start(layer);
    const qn_shape channels = p->start.scales->shape;
    qn_quantizer quantizer = qn_quantizer_get(outer);
    p->code_pace = sqrtf(p->start.qmax / FOUR_BIT_QMAX);
    /* A dynamic input has no one scale to measure shifts in, so its layer keeps the bias that it has. */
    const double x_scale = qn_has_dynamic_range(input) ? 0 : qn_tensor_get(input->in[QN_IN_SCALE]->data, 0);
    p->bias_unit =
        (float)(BIAS_RATE / CODE_RATE * x_scale) * (levels.qmax - levels.qmin) * p->start.qmax / FOUR_BIT_QMAX;
    p->codes = qn_graph_add_array(part, at.stem, ".latent", QN_F32, p->start.codes->shape, p->start.codes->values);
    p->exponents = qn_graph_add_array(part, at.stem, ".exponents", QN_F32, channels, NULL);
    p->shifts = qn_graph_add_array(part, at.stem, ".shifts", QN_F32, channels, NULL);
    qn_value *steps = qn_graph_add_array(part, at.stem, ".steps", QN_F32, channels, NULL);
    if (part->status != QN_OK) return;
    for (int64_t i = 0, count = qn_tensor_count(p->codes->data); i < count; i++)
        ((float *)p->codes->data->values)[i] /= p->code_pace;
    for (int64_t c = 0; c < channels.dim[0]; c++) ((float *)steps->data->values)[c] = 1 / p->code_pace;

    qn_value *first = add_constant(at, ".first", p->start.scales);
    qn_value *power = qn_emit_affine(at, p->exponents, (float)(WEIGHT_SCALE_RATE / CODE_RATE), 0);
    qn_value *scales = QN_EMIT(at, mul, first, QN_EMIT(at, exp, power));
    qn_value *rounded = QN_EMIT(at, fake_quant, p->codes, steps);
    quantizer.learned = false;
    quantizer.masked = true;
    qn_quantizer_set(rounded->producer, &quantizer);
    qn_value *column = qn_emit_along_axis(at, qn_emit_affine(at, scales, p->code_pace, 0), 0, p->codes->shape.rank);
    qn_value *shifts = QN_EMIT(at, mul, qn_emit_affine(at, p->shifts, p->bias_unit, 0), first);
    qn_layer_set_parameter(layer, QN_LAYER_WEIGHTS, QN_EMIT(at, mul, rounded, column));
    qn_layer_set_parameter(layer, QN_LAYER_BIAS, QN_EMIT(at, add, add_constant(at, ".bias", p->start.bias), shifts));
    qn_value_replace_uses(outer->in[QN_IN_SCALE], scales);
    quantizer.masked = false;
    outer->attributes = NULL;
    qn_quantizer_set(outer, &quantizer);
}

static qn_value *add_input_like(qn_graph *part, const qn_value *y, const char *suffix) {
    qn_value *input = qn_graph_add_value(part, y->name, suffix);
    qn_graph_add_input(part, (qn_port){.value = input, .type = QN_F32, .has_example = true, .example = y->shape});
    return input;
}

/* The gradient of each target's relative squared error, but for a factor that Adam ignores. */
static void add_seeds(qn_seed *seeds, learner *l) {
    bool has_padding = false;
    for (int i = 0; i < l->batch_count; i++) has_padding |= l->sweep->batch[l->batches[i]].is_padding != NULL;
    if (has_padding) l->real_inputs = qn_graph_alloc(l->part, (size_t)l->block->target_count, sizeof(qn_value *));
    for (int i = 0; i < l->block->target_count; i++) {
        qn_value *y = l->part->outputs.port[i].value;
        const qn_cursor end = {l->part, NULL, y->name};
        l->target_inputs[i] = add_input_like(l->part, y, ".target");
        if (l->real_inputs) l->real_inputs[i] = add_input_like(l->part, y, ".real");
        qn_value *error = QN_EMIT(end, sub, y, l->target_inputs[i]);
        if (l->real_inputs) error = QN_EMIT(end, mul, error, l->real_inputs[i]);
        seeds[i] = (qn_seed){y, qn_emit_affine(end, error, l->norms[i] > 0 ? (float)(1e3 / l->norms[i]) : 0, 0)};
    }
}

static qn_status plan_steps(learner *l) {
    const qn_model_block *block = l->block;
    qn_parameter *parameters = NULL;
    QN_TRY(qn_sweep_cut(&l->part, l->sweep, QN_QUANTIZED, l->batches[0], block->results, block->target_count));
    qn_graph *part = l->part;
    QN_EACH_VALUE (value, part) value->is_fixed = qn_value_is_initializer(value);
    for (int i = 0; i < block->layer_count; i++) {
        const qn_value *y = qn_graph_find(part, block->layers[i]->out[0]->name);
        if (!y) continue; /* it leads to no target */
        QN_TRY(qn_layer_codes_get(&l->layers[i].start, block->layers[i]));
        parameterize(&l->layers[i], y->producer);
    }
    qn_graph_drop_dead(part);
    QN_TRY(qn_infer_shapes(part));
    QN_TRY(qn_expand_batch_norm(part));
    qn_seed *seeds = qn_graph_alloc(part, (size_t)block->target_count, sizeof *seeds);
    l->target_inputs = qn_graph_alloc(part, (size_t)block->target_count, sizeof(qn_value *));
    QN_TRY(part->status);
    add_seeds(seeds, l);
    QN_TRY(qn_differentiate(&parameters, part, seeds, block->target_count));
    l->rates = qn_add_optimizers(part, parameters, &l->optimizer);
    QN_TRY(qn_add_scale_optimizers(part, l->rates, &l->optimizer));
    QN_TRY(qn_compile(part, (qn_compile_config){0}));
    return qn_plan_create(&l->plan, l->sweep->job->context->device, part);
}

static qn_status load_target(const learner *l, int batch, int index) {
    const qn_tensor *target = l->targets[batch * l->block->target_count + index];
    const int64_t count = qn_tensor_count(target);
    QN_TRY(qn_plan_write(l->plan, l->target_inputs[index], target->values, QN_PLAIN));
    if (!l->real_inputs) return QN_OK;
    float *real = qn_alloc((size_t)count, sizeof *real);
    if (!real) return QN_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++)
        real[i] = qn_sweep_is_padding(l->sweep, batch, l->block->results[index], i) ? 0 : 1;
    const qn_status status = qn_plan_write(l->plan, l->real_inputs[index], real, QN_PLAIN);
    qn_free(real);
    return status;
}

static qn_status take_step(const learner *l, int64_t step, int64_t steps) {
    const uint64_t seed = (uint64_t)qn_option_int(l->sweep->job->options, "seed"), count = (uint64_t)l->batch_count;
    const int batch = l->batches[qn_random_permute(seed, (uint64_t)step / count, (uint64_t)step % count, count)];
    const double decay = (1 + cos(QN_PI * (double)step / (double)steps)) / 2;
    const qn_rates rates = qn_rates_at(&l->optimizer, CODE_RATE * decay, step);
    QN_TRY(qn_sweep_load(l->plan, l->part, l->sweep, QN_QUANTIZED, batch));
    for (int i = 0; i < l->block->target_count; i++)
        if (l->target_inputs[i]->use_count) QN_TRY(load_target(l, batch, i));
    QN_TRY(qn_plan_write(l->plan, l->rates, rates.of, QN_PLAIN));
    return qn_plan_run(l->plan);
}

static void round_codes(const qn_layer_codes *layer, float pace) {
    const qn_pairs *order = &layer->order;
    float *codes = layer->codes->values;
    for (int64_t c = 0; c < order->rows; c++)
        for (int64_t at = 0; at < order->length; at++) {
            float *code = &codes[qn_pairs_index(order, c, at)];
            const bool is_second = order->step && at > 0 && (at - 1) % order->step == 0;
            *code = qn_code_beside(rintf(*code * pace), is_second ? codes[qn_pairs_index(order, c, at - 1)] : 0,
                                   layer->qmax);
        }
}

/* Clears *is_finite, and changes nothing, if training diverged. */
static qn_status apply_layer(bool *is_finite, const learner *l, const learned_layer *p) {
    const qn_layer_codes *layer = &p->start;
    float *scales = layer->scales->values, *bias = layer->bias->values;
    qn_tensor *exponents = NULL, *shifts = NULL;
    qn_status status = qn_plan_read(layer->codes->values, l->plan, p->codes, QN_PLAIN);
    if (status == QN_OK) status = qn_plan_read_tensor(&exponents, l->plan, p->exponents);
    if (status == QN_OK) status = qn_plan_read_tensor(&shifts, l->plan, p->shifts);
    for (int64_t c = 0; status == QN_OK && c < layer->order.rows; c++) {
        bias[c] += (float)qn_tensor_get(shifts, c) * p->bias_unit * scales[c];
        scales[c] *= (float)exp(qn_tensor_get(exponents, c) * (WEIGHT_SCALE_RATE / CODE_RATE));
    }
    qn_tensor_destroy(exponents);
    qn_tensor_destroy(shifts);
    QN_TRY(status);
    *is_finite &=
        qn_tensor_is_finite(layer->codes) && qn_tensor_is_finite(layer->scales) && qn_tensor_is_finite(layer->bias);
    if (!*is_finite) return QN_OK;
    round_codes(layer, p->code_pace);
    return qn_layer_codes_apply(layer);
}

static qn_status apply(bool *is_finite, const learner *l) {
    qn_graph *model = l->sweep->graph[QN_QUANTIZED];
    for (int i = 0; i < l->block->layer_count; i++)
        if (l->layers[i].codes && qn_value_is_updated(l->layers[i].codes))
            QN_TRY(apply_layer(is_finite, l, &l->layers[i]));
    QN_EACH_NODE (node, model) {
        const qn_value *scale = qn_has_own_range(node) ? qn_graph_find(l->part, node->in[QN_IN_SCALE]->name) : NULL;
        qn_tensor *learned = NULL;
        if (!scale || !qn_value_is_updated(scale)) continue;
        QN_TRY(qn_plan_read_tensor(&learned, l->plan, scale));
        *is_finite &= isnormal((float)qn_tensor_get(learned, 0));
        qn_value_set_data(node->in[QN_IN_SCALE], learned);
        qn_tensor_destroy(learned);
    }
    return QN_OK;
}

static qn_status learn(learner *l) {
    const qn_sweep *sweep = l->sweep;
    const int64_t steps = qn_option_int(sweep->job->options, "reconstruct-steps");
    double error_before = 0, error_after = INFINITY;
    bool is_finite = true;
    choose_batches(l);
    if (l->batch_count == 0 || l->block->target_count == 0) return QN_OK;
    QN_TRY(qn_sweep_run(sweep, QN_EXACT, l->block->results, l->block->target_count, 0, 1, hold_target, l));
    QN_TRY(find_held_out_error(&error_before, l));
    QN_TRY(plan_steps(l));
    for (int64_t step = 0; step < steps; step++) QN_TRY(take_step(l, step, steps));
    QN_EACH_VALUE (value, sweep->graph[QN_QUANTIZED])
        if (qn_value_is_initializer(value)) l->before[value->id] = qn_tensor_share(value->data);
    QN_TRY(apply(&is_finite, l));
    if (is_finite) QN_TRY(find_held_out_error(&error_after, l));
    QN_EACH_VALUE (value, sweep->graph[QN_QUANTIZED])
        if (!(error_after < error_before) && l->before[value->id]) qn_value_set_data(value, l->before[value->id]);
    return QN_OK;
}

qn_status qn_learn_rounding(const qn_sweep *sweep, const qn_model_block *block) {
    const size_t targets = (size_t)block->target_count, batches = (size_t)sweep->batch_count;
    qn_pool pool = {0};
    learner l = {
        .sweep = sweep,
        .block = block,
        .optimizer = {.momentum = qn_option_real(NULL, "momentum"), .scale_pace = ACTIVATION_SCALE_RATE / CODE_RATE},
        .targets = qn_pool_alloc(&pool, batches * targets, sizeof(qn_tensor *)),
        .batches = qn_pool_alloc(&pool, batches, sizeof(int)),
        .errors = qn_pool_alloc(&pool, targets, sizeof(double)),
        .norms = qn_pool_alloc(&pool, targets, sizeof(double)),
        .layers = qn_pool_alloc(&pool, (size_t)block->layer_count, sizeof(learned_layer)),
        .before = qn_pool_alloc(&pool, (size_t)sweep->value_count, sizeof(qn_tensor *))};
    const bool has_memory = l.targets && l.batches && l.errors && l.norms && l.layers && l.before;
    const qn_status status = has_memory ? learn(&l) : QN_ERR_NO_MEMORY;
    for (size_t i = 0; has_memory && i < batches * targets; i++) qn_tensor_destroy(l.targets[i]);
    for (int i = 0; has_memory && i < block->layer_count; i++) qn_layer_codes_release(&l.layers[i].start);
    for (int id = 0; has_memory && id < sweep->value_count; id++) qn_tensor_destroy(l.before[id]);
    qn_plan_destroy(l.plan);
    qn_graph_destroy(l.part);
    qn_pool_release(&pool);
    return status;
}
