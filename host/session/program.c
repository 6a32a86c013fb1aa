#include "session/program.h"

#include "ops/all_reduce.h"
#include "ops/loss.h"
#include "passes/train/data_parallel.h"
#include "session/binding.h"
#include "session/fingerprint.h"
#include "session/host_loss.h"

enum { FEEDS_OF_LOSS = 2 };

static const qn_shape *output_shape_of(const qn_graph *graph) { return &graph->outputs.port[0].value->shape; }

qn_status qn_program_begin(qn_program *program, const qn_graph *model, const qn_samples *samples, int batch) {
    *program = (qn_program){.samples = *samples, .batch = batch, .feed_count = model->inputs.count};
    QN_TRY(qn_samples_example(&program->chunk, samples));
    QN_TRY(qn_graph_clone(&program->graph, model));
    if (samples->data->ops->is_stream || qn_data_is_grouped(samples->data))
        QN_TRY(qn_graph_clone(&program->model, model));
    program->feeds = qn_alloc(program->feed_count + FEEDS_OF_LOSS, sizeof *program->feeds);
    program->uploads = qn_alloc(program->feed_count + FEEDS_OF_LOSS, sizeof *program->uploads);
    if (!program->feeds || !program->uploads) return QN_ERR_NO_MEMORY;
    program->upload_count = program->feed_count + FEEDS_OF_LOSS;
    QN_TRY(qn_fit_model_to_feeds(program->graph, program->feeds, program->chunk.data, &program->batch));
    program->declared_batch = qn_declared_batch(program->graph, program->feeds);
    program->whole_batch = program->batch;
    program->output_shape = *output_shape_of(program->graph);
    program->scores_tokens = qn_scores_tokens(program->graph);
    return QN_OK;
}

qn_status qn_program_begin_sharded(qn_program *program, const qn_context *context, const qn_graph *model,
                                   const qn_samples *samples, int batch) {
    const int ranks = qn_rank_count(context->ranks), shard = (batch + ranks - 1) / ranks;
    QN_TRY(qn_program_begin(program, model, samples, shard));
    program->context = context;
    program->ranks = context->ranks;
    program->whole_batch = program->batch == shard ? batch : (int)QN_MIN((int64_t)program->batch * ranks, INT32_MAX);
    program->offset = (int)QN_MIN((int64_t)program->batch * qn_rank_of(context->ranks), program->whole_batch);
    return QN_OK;
}

qn_status qn_program_begin_unpadded(qn_program *program, const qn_context *context, const qn_graph *model,
                                    const qn_samples *samples, int batch) {
    const int ranks = qn_rank_count(context->ranks), rank = qn_rank_of(context->ranks);
    QN_TRY(qn_program_begin(program, model, samples, batch / ranks + (rank < batch % ranks)));
    program->context = context;
    program->ranks = context->ranks;
    program->whole_batch = ranks > 1 ? batch : program->batch;
    program->offset = rank * (batch / ranks) + QN_MIN(rank, batch % ranks);
    return QN_OK;
}

static qn_status fail_without(const qn_data *data, const char *array) {
    return qn_fail(QN_ERR_INVALID, "%s: it has no '%s', as its first batch has", qn_data_name(data), array);
}

static qn_status feed_loss_input(qn_program *program, qn_graph *graph, const qn_value *input, const char *array,
                                 int rank) {
    const qn_data *data = program->chunk.data;
    qn_port *port = qn_input_named(graph, input->name);
    if (!qn_arrays_entry(&data->arrays, array)) return fail_without(data, array);
    qn_feed_match_as_stored(&program->feeds[program->feed_count++], port, data, array);
    if (rank) port->example.rank = rank;
    port->example.dim[0] = program->batch;
    return QN_OK;
}

static qn_status feed_pixel_labels(qn_program *program, qn_graph *graph, const qn_shape *output) {
    const qn_value *const inputs[] = {program->loss.labels, program->loss.mask};
    QN_TRY(qn_pixel_labels_prepare(program, output));
    for (int i = 0; i < QN_COUNTOF(inputs); i++) {
        qn_port *port = qn_input_named(graph, inputs[i]->name);
        port->has_example = true;
        port->example = (qn_shape){1, {program->batch * program->pixel_labels.pixels}};
    }
    return QN_OK;
}

/* Their values are checked as they are read. */
static qn_status check_one_hot(const qn_data *data, const qn_shape *output) {
    const qn_shape *shape = qn_array_shape(qn_arrays_entry(&data->arrays, QN_LABELS));
    if (qn_rows_have_same_shape(shape, output)) return qn_loss_check_mask(data, &(qn_shape){1, {shape->dim[0]}});
    return qn_fail(QN_ERR_INVALID, "%s: the labels are not one-hot, as those of its first batch are",
                   qn_data_name(data));
}

/* Checks the chunk's labels against a first output of that shape, and gives the loss's inputs their examples. */
static qn_status feed_loss(qn_program *program, qn_graph *graph, const qn_shape *output) {
    const qn_loss_values *loss = &program->loss;
    const qn_shape labelled = qn_labelled_shape(&loss->form, output);
    if (!qn_data_has_labels(program->chunk.data)) return fail_without(program->chunk.data, QN_LABELS);
    if (loss->form.is_per_pixel) return feed_pixel_labels(program, graph, &labelled);
    QN_TRY(loss->form.is_one_hot ? check_one_hot(program->chunk.data, &labelled)
                                 : qn_loss_check(loss->def, &program->chunk, &labelled));
    QN_TRY(feed_loss_input(program, graph, loss->labels, QN_LABELS, loss->def->label_rank));
    if (loss->form.is_one_hot) qn_feed_read_as_one_hot(&program->feeds[program->feed_count - 1]);
    if (loss->mask) return feed_loss_input(program, graph, loss->mask, QN_LOSS_MASK, 0);
    if (!qn_data_has_mask(program->chunk.data)) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "it has a '" QN_LOSS_MASK "', so the first batch needs one too");
}

qn_status qn_program_add_loss(qn_program *program, qn_loss_values loss) {
    QN_TRY(program->graph->status);
    program->loss = loss;
    return feed_loss(program, program->graph, &program->output_shape);
}

static qn_status run_host_step(const qn_node *node, qn_mem output, void *state) {
    qn_program *program = state;
    if (node->op == &qn_op_host_loss) return qn_run_host_loss(program);
    return qn_ranks_start_reducing(program->ranks, output, (size_t)qn_shape_count(&node->out[0]->shape),
                                   qn_all_reduce_rule_of(node) == QN_ALL_REDUCE_MEAN ? QN_SUM_F32 : QN_MAX_F32);
}

static qn_status await_reductions(void *state) { return qn_ranks_await_reductions(((qn_program *)state)->ranks); }

/* What the ranks must have in common for their buckets to line up. */
static uint32_t fingerprint_all_reduces(const qn_program *program, const qn_graph *graph) {
    const int64_t sizes[] = {program->samples.count, program->whole_batch};
    uint32_t so_far = qn_fingerprint_bytes(0, sizes, sizeof sizes);
    QN_EACH_NODE (node, graph)
        for (int i = 0; node->op == &qn_op_all_reduce && i < node->input_count; i++) {
            const qn_shape *shape = &node->in[i]->shape;
            const bool has_order = shape->rank > 2 && shape->dim[1] > 1 && qn_shape_span(shape, 2, shape->rank) > 1;
            const int64_t part[] = {i, qn_shape_count(shape), has_order ? node->in[i]->layout : QN_PLAIN};
            so_far = qn_fingerprint_bytes(so_far, part, sizeof part);
        }
    return so_far;
}

static qn_status compile(const qn_program *program, qn_graph *graph) {
    QN_TRY(qn_graph_blame(graph, qn_compile(graph, program->config)));
    if (qn_rank_count(program->ranks) == 1) return QN_OK;
    QN_TRY(qn_graph_blame(graph, qn_all_reduce_updates(graph, (float)program->batch / (float)program->whole_batch)));
    return qn_ranks_check_same(program->ranks, fingerprint_all_reduces(program, graph));
}

static qn_status fail_for_room(qn_status status, const qn_program *program, size_t needed) {
    const double mebibytes = (double)needed / 0x1p20;
    if (program->context) ((qn_context *)program->context)->lacks_room = true;
    if (program->batch == QN_WHOLE_ARRAYS)
        return qn_fail_in(status, "these inputs need at least %.1f MiB of device memory", mebibytes);
    return qn_fail_in(status, "batch %d needs at least %.1f MiB of device memory", program->whole_batch, mebibytes);
}

static qn_status use_plan(qn_program *program, const qn_cached_plan *cached) {
    program->graph = cached->graph;
    program->plan = cached->plan;
    qn_plan_set_host(program->plan, (qn_plan_host){run_host_step, await_reductions, program});
    for (qn_feed *feed = program->feeds; feed < program->feeds + program->feed_count; feed++) {
        feed->input = qn_graph_find(program->graph, feed->input->name);
        feed->first_row = program->chunk.first;
    }
    return QN_OK;
}

/* A chunk's arrays last only until the next fetch, by anyone. So with chunks this must follow each fetch. */
static qn_status prepare_uploads(qn_program *program) {
    qn_device *device = program->plans.device;
    for (size_t i = 0; i < program->feed_count; i++) {
        qn_feed *feed = &program->feeds[i];
        const qn_status status = qn_batch_upload_prepare(&program->uploads[i], feed, program->plan, device,
                                                         program->batch, program->model ? NULL : &program->samples);
        if (program->uploads[i].lacking_bytes)
            return fail_for_room(status, program, device->bytes_in_use + program->uploads[i].lacking_bytes);
        QN_TRY(status);
    }
    return QN_OK;
}

/* Takes over `graph`. */
static qn_status add_plan(qn_program *program, qn_graph *graph) {
    const qn_cached_plan *added = NULL;
    size_t needed = 0;
    program->graph = NULL;
    program->plan = NULL;
    qn_status status = compile(program, graph);
    if (status != QN_OK) {
        qn_graph_destroy(graph);
        return status;
    }
    status = qn_plan_cache_add(&added, &needed, &program->plans, graph);
    if (status == QN_OK) return use_plan(program, added);
    return needed ? fail_for_room(status, program, needed) : qn_graph_blame(graph, status);
}

static void give_warning(const qn_data *data, qn_device *device) {
    char *warning = qn_data_take_warning(data);
    if (warning) qn_device_note(device, "%s: %s", qn_data_name(data), warning);
    qn_free(warning);
}

/* A plain clone is a model, and so does not say which values a job means to read. */
static qn_status clone_with_kept_values(qn_graph **out, const qn_graph *graph) {
    QN_TRY(qn_graph_clone(out, graph));
    QN_EACH_VALUE (value, graph)
        if (value->is_kept) qn_graph_find(*out, value->name)->is_kept = true;
    return QN_OK;
}

qn_status qn_program_plan(qn_program *program, qn_device *device, qn_compile_config config) {
    QN_TRY(program->graph->status);
    if (program->model) QN_TRY(clone_with_kept_values(&program->uncompiled, program->graph));
    program->config = config;
    program->config.for_bf16 = device->has_bf16 && device->config.bf16_backward;
    program->config.beside_codes = device->rounds_beside_codes;
    program->plans.device = device;
    program->plans.keeps_constants = config.keeps_constants;
    QN_TRY(add_plan(program, program->graph));
    if (!program->model) QN_TRY(prepare_uploads(program));
    program->rows = qn_alloc((size_t)program->batch, sizeof *program->rows);
    program->later_rows = qn_alloc((size_t)program->batch, sizeof *program->later_rows);
    give_warning(program->samples.data, device);
    return program->rows && program->later_rows ? QN_OK : QN_ERR_NO_MEMORY;
}

void qn_program_release(qn_program *program) {
    if (!program->plans.device) qn_graph_destroy(program->graph); /* or else the cache has it */
    for (size_t i = 0; i < program->upload_count; i++) qn_batch_upload_release(&program->uploads[i]);
    qn_plan_cache_release(&program->plans);
    qn_graph_destroy(program->model);
    qn_graph_destroy(program->uncompiled);
    for (size_t i = 0; program->feeds && i < program->feed_count; i++) qn_feed_close(&program->feeds[i]);
    qn_padding_release(&program->padding);
    qn_pixel_labels_release(&program->pixel_labels);
    qn_free(program->feeds);
    qn_free(program->rows);
    qn_free(program->later_rows);
    qn_free(program->uploads);
    *program = (qn_program){0};
}

/* Points the feeds at the chunk's arrays, and gives the inputs of the uncompiled graph their shapes. */
static qn_status match_chunk(qn_program *program) {
    qn_graph *model = program->model;
    QN_TRY(qn_check_binding(program->chunk.data, model));
    program->feed_count = model->inputs.count;
    for (size_t i = 0; i < model->inputs.count; i++)
        QN_TRY(qn_feed_match_again(&program->feeds[i], &model->inputs.port[i], model, program->chunk.data));
    if (qn_declared_batch(model, program->feeds) != program->declared_batch)
        return qn_fail(QN_ERR_INVALID, "its arrays have other axes than those of the first batch");
    qn_set_example_batch(model, program->feeds, program->batch);
    for (size_t i = 0; i < model->inputs.count; i++)
        program->uncompiled->inputs.port[i].example = model->inputs.port[i].example;
    return QN_OK;
}

static qn_status follow_chunk(qn_program *program) {
    const qn_data *data = program->samples.data;
    QN_TRY(data->ops->fetch(&program->chunk, data, program->rows[0]));
    QN_TRY(match_chunk(program));
    const qn_cached_plan *cached = qn_plan_cache_find(&program->plans, program->model);
    if (!cached) QN_TRY(qn_graph_blame(program->model, qn_infer_shapes(program->model)));
    const qn_graph *shaped = cached ? cached->graph : program->model;
    if (program->loss.def) QN_TRY(feed_loss(program, program->uncompiled, output_shape_of(shaped)));
    qn_host_loss_fit(&program->host_loss, program->uncompiled, shaped);
    /* Labels and masks can differ in shape where the model's inputs do not. */
    cached = qn_plan_cache_find(&program->plans, program->uncompiled);
    if (cached) return use_plan(program, cached);
    qn_graph *graph = NULL;
    QN_TRY(clone_with_kept_values(&graph, program->uncompiled));
    return add_plan(program, graph);
}

static qn_status upload_pixel_labels(qn_program *program) {
    QN_TRY(qn_pixel_labels_gather(program));
    QN_TRY(qn_plan_write(program->plan, program->loss.labels, program->pixel_labels.classes, QN_PLAIN));
    return qn_plan_write(program->plan, program->loss.mask, program->pixel_labels.weights, QN_PLAIN);
}

qn_status qn_program_load(qn_program *program) {
    const qn_status status = program->uncompiled ? follow_chunk(program) : QN_OK;
    if (status != QN_OK)
        return qn_fail_in(status, "the batch from %s",
                          qn_data_sample_name(program->samples.data, program->chunk.first).text);
    if (program->model) QN_TRY(prepare_uploads(program));
    const int64_t *rows = program->batch == QN_WHOLE_ARRAYS ? NULL : program->rows;
    for (size_t i = 0; i < program->feed_count; i++) QN_TRY(qn_batch_upload_run(&program->uploads[i], rows));
    QN_TRY(qn_padding_load(program));
    return program->loss.form.is_per_pixel ? upload_pixel_labels(program) : QN_OK;
}

void qn_program_read_ahead(qn_program *program) {
    const int64_t last = program->later_rows[program->batch - 1];
    if (last < program->chunk.first || last >= program->chunk.end) return; /* its images may have another size */
    for (size_t i = 0; i < program->feed_count; i++)
        qn_batch_upload_read_ahead(&program->uploads[i], program->later_rows);
}

static void list_rows(int64_t *rows, const qn_program *program, int64_t first, int64_t end) {
    for (int i = 0; i < program->batch; i++)
        rows[i] = qn_samples_row(&program->samples, QN_MIN(first + program->offset + i, end - 1));
}

static qn_status fetch(qn_program *program, int64_t first) {
    program->first = first;
    return qn_samples_fetch(&program->chunk, &program->end, &program->samples, first, program->whole_batch);
}

qn_status qn_program_load_from(qn_program *program, int64_t first, int *count) {
    bool stops = false;
    if (program->context) QN_TRY(qn_context_poll_stop(&stops, program->context));
    if (stops) return qn_fail(QN_ERR_STOPPED, "stopped on request");
    QN_TRY(fetch(program, first));
    const int64_t end = program->end, all = program->samples.count;
    *count = (int)QN_MAX(QN_MIN(program->batch, end - first - program->offset), 0);
    list_rows(program->rows, program, first, end);
    QN_TRY(qn_program_load(program));
    if (end == all) return QN_OK;
    list_rows(program->later_rows, program, end, QN_MIN(end + program->whole_batch, all));
    qn_program_read_ahead(program);
    return QN_OK;
}

qn_status qn_program_load_unpadded(qn_program *program, int64_t first) {
    QN_TRY(fetch(program, first));
    program->batch = (int)(program->end - first);
    if (program->batch < program->whole_batch && program->whole_batch == program->declared_batch)
        return qn_fail(QN_ERR_INVALID,
                       "the model declares a batch of %d, so it cannot train on the %d from sample %lld",
                       program->whole_batch, program->batch, (long long)program->chunk.first);
    list_rows(program->rows, program, first, program->end);
    return qn_program_load(program);
}

const qn_value *qn_program_find_state(const qn_program *program, const char *name) {
    const qn_value *value = qn_graph_find(program->graph, name);
    return value && !qn_plan_is_constant(program->plan, value) ? value : NULL;
}

qn_status qn_program_store_state(qn_program *program, qn_graph *model) {
    QN_EACH_VALUE (value, model) {
        const qn_value *state = qn_value_is_initializer(value) ? qn_program_find_state(program, value->name) : NULL;
        if (!state) continue;
        qn_tensor *tensor = NULL;
        QN_TRY(qn_plan_read_tensor(&tensor, program->plan, state));
        qn_value_set_data(value, tensor);
        qn_tensor_destroy(tensor);
        if (!qn_tensor_is_finite(value->data)) return qn_fail(QN_ERR_DIVERGED, "'%s' is no longer finite", value->name);
    }
    return QN_OK;
}
