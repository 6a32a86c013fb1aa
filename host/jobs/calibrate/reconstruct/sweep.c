#include "jobs/calibrate/reconstruct/sweep.h"

#include <math.h>
#include <string.h>

#include "base/spill.h"
#include "passes/layer.h"
#include "passes/quantize/quantizers.h"

/* Unless their number is given, samples are left out until the inputs and results of every block fit in this. */
#define MOST_HELD_BYTES 0x1p31
/* If they take more than this part of the weights' size, they are spilled as a large model's weights are. */
#define MOST_RESIDENT_PART 0.75
/* A batch has about this many multiplications. */
#define BATCH_MULTIPLIES 4e9

enum { LEAST_BATCH = 8, MOST_BATCH = 32, LEAST_BATCHES = 8 };
/* Rows: of a batch, and of all samples unless their number is given. Long sums get so many for each of their terms. */
enum { BATCH_ROWS = 1024, ENOUGH_ROWS = 1 << 15, ROWS_PER_TERM = 16 };

typedef struct driver {
    qn_sweep sweep;
    qn_job job;
    const qn_sweep_recipe *recipe;
    const qn_model_block *first, *block;
    qn_swept swept;
    qn_side side; /* whose results are being held */
    bool spills;
    qn_program loader;
    size_t capacity; /* of the batches */
} driver;

static double bytes_of(qn_value *const *values, int count) {
    double bytes = 0;
    for (int i = 0; i < count; i++) bytes += (double)qn_value_bytes(values[i]);
    return bytes;
}

/* A result may be only an output of the model, as a cache is. */
static bool is_read_later(const qn_model_block *block, const qn_value *result) {
    for (int i = 0; i < block->spent_count; i++)
        if (block->spent[i] == result) return false;
    return true;
}

/* For the batch that the model is fitted to. Learning holds all of a block's results as its targets. */
static double most_held_bytes(const driver *d, const qn_graph *model) {
    double held = 0, most = 1;
    for (size_t i = 0; i < model->inputs.count; i++) held += (double)qn_value_bytes(model->inputs.port[i].value);
    for (const qn_model_block *block = d->first; block; block = block->next) {
        if (!block->next && d->recipe->counts_rows) break;
        held += bytes_of(block->results, block->result_count);
        double unheld = 0;
        for (int i = 0; d->recipe->counts_rows && i < block->result_count; i++)
            if (!is_read_later(block, block->results[i])) unheld += bytes_of(&block->results[i], 1);
        most = fmax(most, held - unheld);
        held -= bytes_of(block->spent, block->spent_count);
    }
    return QN_SIDE_COUNT * most;
}

static double weight_bytes(const qn_graph *model) {
    double bytes = 0;
    QN_EACH_VALUE (value, model) bytes += qn_value_is_initializer(value) ? (double)qn_value_bytes(value) : 0;
    return bytes;
}

typedef struct appetite {
    double all, batch; /* in fitted batches */
} appetite;

static appetite appetite_for_rows(const driver *d) {
    int64_t rows = 1, length = 0;
    for (const qn_model_block *block = d->first; block; block = block->next)
        for (int i = 0; i < block->layer_count; i++) {
            const qn_shape *x = &block->layers[i]->in[QN_LAYER_X]->shape;
            rows = QN_MAX(rows, qn_shape_span(x, 0, x->rank - 1));
            length = QN_MAX(length, x->dim[x->rank - 1]);
        }
    return (appetite){(double)QN_MAX(ENOUGH_ROWS, ROWS_PER_TERM * length) / (double)rows, BATCH_ROWS / (double)rows};
}

/* A batch is also what a step of training takes, so there must be several. */
static void choose_samples(driver *d, const qn_graph *model, int fitted_batch) {
    qn_samples *samples = &d->job.samples;
    const bool counts_rows = d->recipe->counts_rows;
    const appetite wanted =
        counts_rows ? appetite_for_rows(d) : (appetite){INFINITY, BATCH_MULTIPLIES / qn_count_multiplies(model)};
    const double affordable = fmin(MOST_HELD_BYTES / most_held_bytes(d, model), wanted.all) * fitted_batch;
    if (!qn_option_given(d->job.options, "calib-samples"))
        samples->count = (int64_t)fmin((double)samples->count, fmax(affordable, 1));
    d->spills =
        most_held_bytes(d, model) * (double)samples->count / fitted_batch > MOST_RESIDENT_PART * weight_bytes(model);
    const double usual = fmax(wanted.batch * fitted_batch, counts_rows ? 1 : LEAST_BATCH);
    const int64_t most = QN_MIN(QN_MAX(samples->count / LEAST_BATCHES, 1), qn_job_batch(&d->job));
    d->sweep.batch_size = (int)fmin(counts_rows ? usual : fmin(usual, MOST_BATCH), (double)most);
}

static bool have_same_shapes(const qn_held_batch *a, const qn_held_batch *b, size_t inputs) {
    for (size_t i = 0; i < inputs; i++)
        if (!qn_shape_equal(&a->input_shapes[i], &b->input_shapes[i])) return false;
    return true;
}

static qn_status hold_inputs(void *state, int samples) {
    driver *d = state;
    qn_sweep *s = &d->sweep;
    const qn_ports *inputs = &s->graph[QN_QUANTIZED]->inputs;
    QN_TRY(qn_reserve(&s->batch, &d->capacity, (size_t)s->batch_count + 1, sizeof *s->batch));
    qn_held_batch *batch = &s->batch[s->batch_count++];
    *batch = (qn_held_batch){.samples = samples, .input_shapes = qn_alloc(inputs->count, sizeof(qn_shape))};
    for (int side = 0; side < QN_SIDE_COUNT; side++)
        batch->held[side] = qn_alloc((size_t)s->value_count, sizeof(qn_tensor *));
    if (!batch->input_shapes || !batch->held[QN_EXACT] || !batch->held[QN_QUANTIZED]) return QN_ERR_NO_MEMORY;
    for (size_t i = 0; i < inputs->count; i++) {
        const qn_value *input = inputs->port[i].value;
        QN_TRY(qn_plan_read_tensor(&batch->held[QN_EXACT][input->id], d->loader.plan, input));
        batch->held[QN_QUANTIZED][input->id] = qn_tensor_share(batch->held[QN_EXACT][input->id]);
        batch->input_shapes[i] = batch->held[QN_EXACT][input->id]->shape;
    }
    while (!have_same_shapes(&s->batch[batch->kind], batch, inputs->count)) batch->kind++;
    return qn_sweep_shape_batch(s, s->batch_count - 1);
}

/* By a program that computes nothing, so that the device need not hold the model. */
static qn_status load_samples(driver *d, const qn_graph *model) {
    QN_TRY(qn_program_begin_sharded(&d->loader, d->job.context, model, &d->job.samples, d->sweep.batch_size));
    qn_graph *graph = d->loader.graph;
    d->sweep.batch_size = d->loader.batch;
    qn_graph_clear_outputs(graph);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const qn_port *port = &graph->inputs.port[i];
        const qn_cursor end = {graph, NULL, port->value->name};
        qn_graph_add_output(graph, (qn_port){.value = QN_EMIT(end, identity, port->value), .type = port->type});
    }
    qn_graph_drop_dead(graph);
    QN_TRY(qn_program_plan(&d->loader, d->job.context->device, (qn_compile_config){0}));
    QN_TRY(qn_job_each_batch(&d->loader, &d->job, "reading samples", hold_inputs, d));
    qn_program_release(&d->loader);
    return QN_OK;
}

static void drop(qn_tensor **held) {
    qn_tensor_destroy(*held);
    *held = NULL;
}

static void drop_spent(const driver *d, qn_side side, int batch) {
    for (int i = 0; i < d->block->spent_count; i++) drop(&d->sweep.batch[batch].held[side][d->block->spent[i]->id]);
}

/* The quantized side is the last to read the block's inputs. */
static qn_status hold_result(void *state, int batch, int index, const qn_tensor *tensor) {
    const driver *d = state;
    if (is_read_later(d->block, d->block->results[index])) {
        d->sweep.batch[batch].held[d->side][d->block->results[index]->id] = qn_tensor_share(tensor);
        if (d->spills) qn_spill(tensor->values, qn_tensor_bytes(tensor));
    }
    for (int side = 0; d->side == QN_QUANTIZED && index == d->block->result_count - 1 && side < QN_SIDE_COUNT; side++)
        drop_spent(d, (qn_side)side, batch);
    return QN_OK;
}

static qn_status pass_block(driver *d, qn_side side) {
    if (!d->block->next) return QN_OK;
    d->side = side;
    return qn_sweep_run(&d->sweep, side, d->block->results, d->block->result_count, 0, 1, hold_result, d);
}

static qn_status sweep_blocks(json_t **unused, void *state) {
    driver *d = state;
    qn_graph *model = d->sweep.graph[QN_QUANTIZED];
    int64_t done = 0;
    (void)unused;
    QN_TRY(qn_graph_clone(&d->sweep.graph[QN_EXACT], model));
    QN_TRY(qn_bypass_quantizers(d->sweep.graph[QN_EXACT]));
    QN_TRY(load_samples(d, model));
    qn_progress progress = qn_progress_begin(d->job.context, "reconstructing", "layers", d->swept.layers);
    for (d->block = d->first; d->block; d->block = d->block->next) {
        QN_TRY(pass_block(d, QN_EXACT));
        for (int i = 0; i < d->recipe->method_count; i++) QN_TRY(d->recipe->methods[i](&d->sweep, d->block));
        QN_TRY(pass_block(d, QN_QUANTIZED));
        qn_progress_update(&progress, done += d->block->layer_count, NAN);
    }
    return QN_OK;
}

/* As a sum of integers to which the others add zeros, which keeps every bit. */
static qn_status take_from_rank_0(qn_ranks *ranks, qn_value *value) {
    const size_t bytes = qn_tensor_bytes(value->data), count = qn_round_up(bytes, sizeof(int64_t)) / sizeof(int64_t);
    int64_t *words = qn_alloc(count, sizeof *words);
    qn_tensor *copy = NULL;
    qn_status status = words ? qn_tensor_zeros(&copy, value->data->type, &value->data->shape) : QN_ERR_NO_MEMORY;
    if (status == QN_OK && qn_rank_of(ranks) == 0) memcpy(words, value->data->values, bytes);
    if (status == QN_OK) status = qn_ranks_reduce(ranks, words, count, QN_SUM_I64);
    if (status == QN_OK) memcpy(copy->values, words, bytes);
    if (status == QN_OK) qn_value_set_data(value, copy);
    qn_tensor_destroy(copy);
    qn_free(words);
    return status;
}

/* Rank 0 works alone, since each layer waits for the one before it. */
static qn_status drive(driver *d, qn_graph *model) {
    qn_ranks *ranks = d->job.context->ranks;
    qn_model_block *first = NULL;
    int batch = 2; /* with one sample, a Reshape would not show which axis the batch goes to */
    QN_TRY(qn_fit_model(model, &d->job.samples, &batch));
    QN_TRY(qn_fold_batch_norm(model));
    QN_TRY(qn_infer_shapes(model));
    QN_TRY(d->recipe->begin(model, d->recipe->state));
    QN_TRY(qn_partition_model(&first, model, d->recipe->partition));
    if (!first) {
        qn_device_note(d->job.context->device, "no layer outside an If has weights that can be reconstructed");
        return QN_OK;
    }
    d->first = first;
    d->sweep.value_count = model->value_count;
    choose_samples(d, model, batch);
    d->swept.samples = d->job.samples.count;
    for (const qn_model_block *block = first; block; block = block->next)
        d->swept.blocks++, d->swept.layers += block->layer_count;
    QN_TRY(qn_ranks_delegate(NULL, ranks, sweep_blocks, d));
    QN_EACH_VALUE (value, model)
        if (qn_rank_count(ranks) > 1 && qn_value_is_initializer(value) && qn_type_size(value->type) <= sizeof(float))
            QN_TRY(take_from_rank_0(ranks, value));
    return QN_OK;
}

qn_status qn_sweep_model(qn_swept *out, const qn_job *job, qn_graph *model, const qn_sweep_recipe *recipe) {
    driver d = {.job = *job, .recipe = recipe};
    d.sweep = (qn_sweep){.job = &d.job, .graph[QN_QUANTIZED] = model, .state = recipe->state};
    const qn_status status = drive(&d, model);
    *out = d.swept;
    for (qn_held_batch *batch = d.sweep.batch; batch && batch < d.sweep.batch + d.sweep.batch_count; batch++) {
        for (int side = 0; side < QN_SIDE_COUNT; side++) {
            for (int id = 0; batch->held[side] && id < d.sweep.value_count; id++) drop(&batch->held[side][id]);
            qn_free(batch->held[side]);
            qn_graph_destroy(batch->shaped[side]);
        }
        qn_free(batch->is_padding);
        qn_free(batch->places);
        qn_free(batch->input_shapes);
    }
    qn_free(d.sweep.batch);
    qn_program_release(&d.loader);
    qn_graph_destroy(d.sweep.graph[QN_EXACT]);
    return qn_graph_blame(model, status);
}
