#include "jobs/calibrate/blocks.h"

#include "ops/branches.h"
#include "passes/layer.h"
#include "passes/quantize/quantizers.h"

typedef struct observed_block {
    qn_block block;
    const char *name; /* of the layer's quantized weights, which folding batch norm keeps */
    const qn_value *statistic;
    const qn_value *is_taken; /* for a layer in a branch of an If: 1 if the batch takes that, and else 0 */
    int64_t width;
    double *sums; /* of each column of the statistic, and then the number of rows */
} observed_block;

typedef struct driver {
    const qn_block_method *method;
    qn_program program;
    observed_block *item;
    size_t count;
} driver;

static const qn_node *input_quantizer(const qn_node *layer) {
    const qn_node *norm = qn_hosted_norm(layer, layer->in[QN_LAYER_X]->producer);
    return qn_value_made_by((norm ? norm : layer)->in[0], &qn_op_fake_quant);
}

static bool is_quantized_layer(const qn_node *node) {
    return qn_layer_is_plain(node) && qn_value_made_by(node->in[QN_LAYER_WEIGHTS], &qn_op_fake_quant) &&
           qn_reader_besides_gathers(node->in[QN_LAYER_WEIGHTS]) && input_quantizer(node) &&
           qn_shape_count(&node->out[0]->shape) > 0;
}

static qn_status list_blocks(driver *d, qn_graph *model) {
    size_t count = 0;
    QN_EACH_NODE (node, model) count += is_quantized_layer(node);
    d->item = qn_graph_alloc(model, count, sizeof *d->item);
    QN_EACH_NODE (layer, model) {
        if (model->status != QN_OK || !is_quantized_layer(layer)) continue;
        const qn_block block = {.layer = layer,
                                .norm = qn_hosted_norm(layer, qn_value_sole_reader(layer->out[0])),
                                .input_scale = input_quantizer(layer)->in[QN_IN_SCALE],
                                .channels = qn_layer_parameter(layer, QN_LAYER_WEIGHTS)->shape.dim[0]};
        if (d->method->prepare) d->method->prepare(&block);
        d->item[d->count++] = (observed_block){.block = block, .name = layer->in[QN_LAYER_WEIGHTS]->name};
    }
    return model->status;
}

/* Whether it is one of the cheap operators that run on codes between layers. */
static bool lies_between_layers(const qn_node *node) {
    const qn_op_kind kind = qn_kind_of(node);
    return node->op == &qn_op_fake_quant || node->op->flags & (QN_OP_ELEMENTWISE | QN_OP_MOVES_CODES) ||
           kind == QN_KIND_AVERAGE_POOL || kind == QN_KIND_JOIN;
}

/* The value as it would be with every rounding since the layers before it. The copy of a quantizer is split into its
 * two halves, and so is not bypassed with the float model's quantizers. `twins` has those made so far, by id. */
static qn_value *emit_quantized(qn_cursor at, qn_value **twins, qn_value *value) {
    const qn_node *node = value ? value->producer : NULL;
    if (!node || value->type != QN_F32 || node->out[1] || !lies_between_layers(node)) return value;
    if (twins[value->id]) return twins[value->id];
    const bool is_quantizer = node->op == &qn_op_fake_quant;
    const int count = is_quantizer ? QN_IN_RANGE : node->input_count;
    qn_value **operands = qn_graph_alloc(at.graph, (size_t)count, sizeof(qn_value *));
    bool differs = is_quantizer;
    if (!operands) return value;
    for (int i = 0; i < count; i++) {
        operands[i] = is_quantizer && i != QN_IN_X ? node->in[i] : emit_quantized(at, twins, node->in[i]);
        differs |= operands[i] != node->in[i];
    }
    if (!differs) return twins[value->id] = value;
    qn_value *copy = qn_emit_output(at, qn_emit_node(at, node->op, operands, count));
    qn_attributes_copy(copy->producer, node);
    if (is_quantizer) qn_split_quantizer(copy->producer);
    return twins[value->id] = copy;
}

static qn_twins emit_twin(qn_node *layer, qn_value **twins, int batch) {
    const qn_cursor after = {layer->graph, layer->next, layer->out[0]->name};
    qn_value *operands[QN_LAYER_BIAS + 1];
    for (int i = 0; i <= QN_LAYER_BIAS; i++) operands[i] = emit_quantized(after, twins, layer->in[i]);
    qn_node *twin = qn_emit_node(after, layer->op, operands, QN_COUNTOF(operands));
    qn_attributes_copy(twin, layer);
    return (qn_twins){after, layer, layer->out[0], qn_emit_output(after, twin), batch};
}

static const qn_value *keep_whether_taken(qn_graph *graph, const qn_branch *branch) {
    const qn_cursor end = {graph, NULL, "is_taken"};
    if (!branch->owner) return NULL;
    qn_value *is_taken =
        qn_emit_if_taken(end, branch, 0, qn_emit_scalar(end, QN_F32, 1), qn_emit_scalar(end, QN_F32, 0));
    is_taken->is_kept = true;
    return is_taken;
}

static qn_status emit_statistics(driver *d) {
    qn_graph *graph = d->program.graph;
    qn_branches branches;
    qn_value **made = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof(qn_value *));
    QN_TRY(graph->status);
    QN_TRY(qn_find_branches(&branches, &graph->pool, graph, QN_READERS_BEFORE_OUTPUTS));
    for (observed_block *item = d->item; item < d->item + d->count; item++) {
        const qn_twins twins =
            emit_twin(qn_reader_besides_gathers(qn_graph_find(graph, item->name)), made, d->program.batch);
        qn_value *statistic = d->method->observe(&twins);
        QN_TRY(graph->status);
        statistic->is_kept = true;
        item->statistic = statistic;
        item->is_taken = keep_whether_taken(graph, qn_branch_of(&branches, twins.exact));
    }
    return graph->status;
}

/* The statistics have shapes once they are planned. */
static qn_status allocate_sums(driver *d, qn_graph *model) {
    for (observed_block *item = d->item; item < d->item + d->count; item++) {
        item->width = qn_shape_span(&item->statistic->shape, 1, item->statistic->shape.rank);
        item->sums = qn_graph_alloc(model, (size_t)item->width + 1, sizeof(double));
    }
    return model->status;
}

static qn_status add_batch(void *state, int samples) {
    const driver *d = state;
    for (observed_block *item = d->item; item < d->item + d->count; item++) {
        qn_tensor *statistic = NULL;
        float is_taken = 1;
        if (item->is_taken) QN_TRY(qn_plan_read(&is_taken, d->program.plan, item->is_taken, QN_PLAIN));
        if (is_taken == 0) continue;
        QN_TRY(qn_plan_read_tensor(&statistic, d->program.plan, item->statistic));
        /* The last batch is padded, and the padding must not count. */
        const int64_t rows = statistic->shape.dim[0];
        const int64_t used = rows % d->program.batch ? rows : rows / d->program.batch * samples;
        for (int64_t i = 0; i < used * item->width; i++) item->sums[i % item->width] += qn_tensor_get(statistic, i);
        item->sums[item->width] += (double)used;
        qn_tensor_destroy(statistic);
    }
    return QN_OK;
}

static qn_status update_block(const driver *d, const observed_block *item) {
    QN_TRY(qn_ranks_reduce(d->program.ranks, item->sums, (size_t)item->width + 1, QN_SUM_F64));
    if (item->sums[item->width] == 0) return QN_OK;
    for (int64_t i = 0; i < item->width; i++) item->sums[i] /= item->sums[item->width];
    return qn_graph_blame(item->block.layer->graph, d->method->update(&item->block, item->sums));
}

static qn_status drive(driver *d, const qn_job *job, qn_graph *model) {
    int batch = 1;
    QN_TRY(qn_fit_model(model, &job->samples, &batch));
    QN_TRY(list_blocks(d, model));
    QN_TRY(qn_job_begin_folded(&d->program, job, model));
    QN_TRY(emit_statistics(d));
    QN_TRY(qn_bypass_quantizers(d->program.graph));
    QN_TRY(qn_program_plan(&d->program, job->context->device, (qn_compile_config){.simulated = true}));
    QN_TRY(allocate_sums(d, model));
    QN_TRY(qn_job_each_batch(&d->program, job, d->method->stage, add_batch, d));
    for (size_t i = 0; i < d->count; i++) QN_TRY(update_block(d, &d->item[i]));
    qn_property_set(model, &model->header.metadata, d->method->key, d->method->value);
    qn_graph_drop_dead(model);
    return model->status;
}

qn_status qn_job_run_block_method(const qn_job *job, qn_graph *model, const qn_block_method *method) {
    driver d = {.method = method};
    const qn_status status = drive(&d, job, model);
    qn_program_release(&d.program);
    return status;
}
