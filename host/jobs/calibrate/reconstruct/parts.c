/* Cutting a part out of a model, and running it on what a sweep holds. */
#include "jobs/calibrate/reconstruct/sweep.h"
#include "ops/dynamic_range.h"

#include "base/spill.h"

/* The metadata of a part's input gives the name of the value that it stands for. */
#define KEY_HELD "quench.held"

static qn_status fit_inputs(qn_graph *graph, const qn_shape *input_shapes) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        graph->inputs.port[i].example = input_shapes[i];
        graph->inputs.port[i].has_example = true;
    }
    return qn_infer_shapes(graph);
}

/* Whatever follows from shapes becomes a constant, since the tensors that were asked for them may lie outside a part.
 */
static void fix_shapes(qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (node->out[0] && node->out[0]->data) qn_node_remove(node);
    QN_EACH_VALUE (value, graph)
        if (!value->use_count && value->data && !value->is_output) qn_value_set_data(value, NULL);
}

static qn_status place_tokens(qn_held_batch *batch, const qn_sweep *sweep) {
    const qn_graph *shaped = batch->shaped[QN_QUANTIZED];
    if (!qn_mask_of_tokens(shaped)) return QN_OK;
    batch->places = qn_alloc((size_t)sweep->value_count, sizeof *batch->places);
    qn_token_place *places = batch->places ? qn_alloc((size_t)shaped->value_count, sizeof *places) : NULL;
    if (!places) return QN_ERR_NO_MEMORY;
    qn_trace_tokens(places, shaped);
    QN_EACH_VALUE (value, sweep->graph[QN_QUANTIZED])
        batch->places[value->id] = places[qn_graph_find(shaped, value->name)->id];
    qn_free(places);
    return QN_OK;
}

/* The mask's columns before those of the ids are the cache's. */
static qn_status find_padding(qn_held_batch *batch, const qn_graph *model) {
    const qn_tensor *ids = batch->held[QN_EXACT][qn_token_input(model, QN_TOKEN_IDS)->value->id];
    const qn_tensor *mask = batch->held[QN_EXACT][qn_token_input(model, QN_ATTENTION_MASK)->value->id];
    const int64_t count = qn_tensor_count(ids), length = ids->shape.dim[1], past = mask->shape.dim[1] - length;
    for (int64_t i = 0; i < count; i++) {
        if (qn_tensor_get(mask, i + (i / length + 1) * past) != 0) continue;
        if (!batch->is_padding && !(batch->is_padding = qn_alloc((size_t)count, sizeof(bool)))) return QN_ERR_NO_MEMORY;
        batch->is_padding[i] = true;
    }
    return QN_OK;
}

qn_status qn_sweep_shape_batch(const qn_sweep *sweep, int batch) {
    qn_held_batch *b = &sweep->batch[batch];
    for (int side = 0; b->kind == batch && side < QN_SIDE_COUNT; side++) {
        QN_TRY(qn_graph_clone(&b->shaped[side], sweep->graph[side]));
        QN_TRY(fit_inputs(b->shaped[side], b->input_shapes));
        if (side == QN_QUANTIZED) QN_TRY(place_tokens(b, sweep));
        fix_shapes(b->shaped[side]);
    }
    return sweep->batch[b->kind].places ? find_padding(b, sweep->graph[QN_QUANTIZED]) : QN_OK;
}

int64_t qn_sweep_rows_in_use(const qn_sweep *sweep, int batch, int64_t rows) {
    return rows % sweep->batch_size ? rows : rows / sweep->batch_size * sweep->batch[batch].samples;
}

bool qn_sweep_is_padding(const qn_sweep *sweep, int batch, const qn_value *value, int64_t element) {
    const qn_held_batch *b = &sweep->batch[batch];
    const qn_token_place *place = b->is_padding ? &sweep->batch[b->kind].places[value->id] : NULL;
    return place && qn_place_has(place, QN_OF_TOKEN) && b->is_padding[qn_token_at(place, QN_OF_TOKEN, element)];
}

/* A quantizer's result is quantized again, which changes nothing, so that its readers still run on integers. */
static void cut_before(qn_graph *graph, qn_value *value) {
    qn_value *input = qn_graph_add_value(graph, value->name, ".held");
    qn_node *quantizer = qn_value_made_by(value, &qn_op_fake_quant);
    qn_property_set(graph, &input->metadata, KEY_HELD, value->name);
    if (qn_has_dynamic_range(quantizer)) qn_node_set_input(quantizer->in[QN_IN_SCALE]->producer, 0, input);
    if (quantizer)
        qn_node_set_input(quantizer, QN_IN_X, input);
    else
        qn_value_replace_uses(value, input);
}

static const qn_tensor *held_as(const char *name, const qn_sweep *sweep, qn_side side, int batch) {
    const qn_value *value = name ? qn_graph_find(sweep->graph[QN_QUANTIZED], name) : NULL;
    return value ? sweep->batch[batch].held[side][value->id] : NULL;
}

static const qn_tensor *held_for(const qn_value *input, const qn_sweep *sweep, qn_side side, int batch) {
    return held_as(qn_property_get(input->metadata, KEY_HELD), sweep, side, batch);
}

/* Copies only the nodes that a part needs, so that a sweep's time does not grow with the square of the model's depth.
 */
typedef struct cutter {
    const qn_sweep *sweep;
    qn_side side;
    int batch;
    qn_graph *part;
    /* By the ids of the shaped graph. */
    qn_value **twins;
    bool *is_needed;
} cutter;

static bool is_held(const cutter *c, const qn_value *value) {
    return held_as(value->name, c->sweep, c->side, c->batch) != NULL;
}

static bool is_in_part(const cutter *c, const qn_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->out[i] && c->is_needed[node->out[i]->id] &&
            (node->op == &qn_op_fake_quant || !is_held(c, node->out[i])))
            return true;
    return false;
}

/* Initializers get the contents that they have by now. */
static qn_value *twin_of(const cutter *c, const qn_value *value) {
    if (!value || c->twins[value->id]) return value ? c->twins[value->id] : NULL;
    qn_value *twin = c->twins[value->id] = qn_graph_add_value(c->part, value->name, "");
    qn_properties_copy(c->part, &twin->metadata, value->metadata);
    if (!qn_value_is_initializer(value)) return twin;
    const qn_value *current = qn_graph_find(c->sweep->graph[c->side], value->name);
    qn_value_set_data(twin, current && qn_value_is_initializer(current) ? current->data : value->data);
    return twin;
}

static void copy_nodes(const cutter *c, const qn_graph *shaped) {
    QN_EACH_NODE_REVERSED (node, shaped) {
        if (!is_in_part(c, node)) continue;
        const qn_node *quantizer =
            node->op == &qn_op_dynamic_range ? qn_value_first_reader(node->out[0], &qn_op_fake_quant) : node;
        const bool is_cut = quantizer && quantizer->op == &qn_op_fake_quant && is_held(c, quantizer->out[0]);
        for (int i = 0; i < node->input_count; i++)
            if (node->in[i] && !(is_cut && i == QN_IN_X)) c->is_needed[node->in[i]->id] = true;
    }
    QN_EACH_NODE (node, shaped) {
        if (!is_in_part(c, node)) continue;
        for (int i = 0; i < node->input_count; i++) twin_of(c, node->in[i]);
        for (int i = 0; i < node->output_count; i++) twin_of(c, node->out[i]);
        qn_graph_append_twin(c->part, node, c->twins);
    }
}

static qn_status cut(const cutter *c, const qn_graph *shaped, qn_value *const *wanted, int count) {
    qn_graph *part = c->part;
    qn_properties_copy(part, &part->header.metadata, shaped->header.metadata);
    qn_properties_copy(part, &part->header.imports, shaped->header.imports);
    for (int i = 0; i < count; i++) c->is_needed[qn_graph_find(shaped, wanted[i]->name)->id] = true;
    copy_nodes(c, shaped);
    for (int i = 0; i < count; i++) {
        const qn_cursor end = {part, NULL, qn_graph_format(part, "%s.wanted", wanted[i]->name)};
        qn_value *value = twin_of(c, qn_graph_find(shaped, wanted[i]->name));
        qn_graph_add_output(part, (qn_port){.value = QN_EMIT(end, identity, value), .type = wanted[i]->type});
    }
    QN_TRY(part->status);
    QN_EACH_VALUE (value, shaped)
        if (c->is_needed[value->id] && is_held(c, value)) cut_before(part, c->twins[value->id]);
    qn_graph_drop_dead(part);
    QN_EACH_VALUE (value, part) {
        const qn_tensor *held = held_for(value, c->sweep, c->side, c->batch);
        if (held)
            qn_graph_add_input(
                part, (qn_port){.value = value, .type = held->type, .has_example = true, .example = held->shape});
    }
    return qn_infer_shapes(part);
}

qn_status qn_sweep_cut(qn_graph **out, const qn_sweep *sweep, qn_side side, int batch, qn_value *const *wanted,
                       int count) {
    const qn_graph *shaped = sweep->batch[sweep->batch[batch].kind].shaped[side];
    const size_t values = (size_t)shaped->value_count;
    QN_TRY(qn_graph_create(out, shaped->header.opset));
    const cutter c = {sweep, side, batch, *out, qn_alloc(values, sizeof(qn_value *)), qn_alloc(values, sizeof(bool))};
    const qn_status status = c.twins && c.is_needed ? cut(&c, shaped, wanted, count) : QN_ERR_NO_MEMORY;
    qn_free(c.twins);
    qn_free(c.is_needed);
    return status;
}

qn_status qn_sweep_load(qn_plan *plan, const qn_graph *part, const qn_sweep *sweep, qn_side side, int batch) {
    bool stops = false;
    QN_TRY(qn_context_poll_stop(&stops, sweep->job->context));
    if (stops) return qn_fail(QN_ERR_STOPPED, "stopped on request");
    for (size_t i = 0; i < part->inputs.count; i++) {
        const qn_value *input = part->inputs.port[i].value;
        const qn_tensor *held = held_for(input, sweep, side, batch);
        if (!held) continue;
        QN_TRY(qn_plan_write(plan, input, held->values, QN_PLAIN));
        qn_evict(held->values, qn_tensor_bytes(held));
    }
    return QN_OK;
}

void qn_sweep_part_release(qn_sweep_part *part) {
    qn_plan_destroy(part->plan);
    qn_graph_destroy(part->graph);
    part->plan = NULL;
    part->graph = NULL;
}

static qn_status plan_for(qn_sweep_part *part, const qn_sweep *sweep, int batch) {
    if (part->plan && part->kind == sweep->batch[batch].kind) return QN_OK;
    qn_sweep_part_release(part);
    part->kind = sweep->batch[batch].kind;
    QN_TRY(qn_sweep_cut(&part->graph, sweep, part->side, batch, part->wanted, part->count));
    QN_TRY(qn_compile(part->graph, (qn_compile_config){0}));
    return qn_plan_create(&part->plan, sweep->job->context->device, part->graph);
}

qn_status qn_sweep_compute(qn_tensor **tensors, qn_sweep_part *part, const qn_sweep *sweep, int batch) {
    QN_TRY(plan_for(part, sweep, batch));
    QN_TRY(qn_sweep_load(part->plan, part->graph, sweep, part->side, batch));
    QN_TRY(qn_plan_run(part->plan));
    for (int i = 0; i < part->count; i++)
        QN_TRY(qn_plan_read_tensor(&tensors[i], part->plan, part->graph->outputs.port[i].value));
    return QN_OK;
}

qn_status qn_sweep_run(const qn_sweep *sweep, qn_side side, qn_value *const *wanted, int count, int first, int step,
                       qn_take_tensor *take, void *state) {
    qn_sweep_part part = {.side = side, .wanted = wanted, .count = count};
    qn_tensor **tensors = qn_alloc((size_t)count + 1, sizeof(qn_tensor *));
    qn_status status = tensors ? QN_OK : QN_ERR_NO_MEMORY;
    for (int batch = first; status == QN_OK && batch < sweep->batch_count; batch += step) {
        status = qn_sweep_compute(tensors, &part, sweep, batch);
        for (int i = 0; i < count; i++) {
            if (status == QN_OK) status = take(state, batch, i, tensors[i]);
            qn_tensor_destroy(tensors[i]);
            tensors[i] = NULL;
        }
    }
    qn_free(tensors);
    qn_sweep_part_release(&part);
    return status;
}
