/* Cutting a part out of a model, and running it on what a sweep holds. */
#include "jobs/calibrate/reconstruct/sweep.h"

/* The metadata of a part's input gives the name of the value that it stands for. */
#define KEY_HELD "quench.held"

/* Whatever follows from shapes becomes a constant, since the tensors that were asked for them may lie outside. */
static qn_status fix_shapes(qn_graph *graph, const qn_shape *input_shapes) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        graph->inputs.port[i].example = input_shapes[i];
        graph->inputs.port[i].has_example = true;
    }
    QN_TRY(qn_infer_shapes(graph));
    QN_EACH_NODE (node, graph)
        if (node->out[0] && node->out[0]->data) qn_node_remove(node);
    for (size_t i = 0; i < graph->inputs.count; i++) graph->inputs.port[i].value->is_input = false;
    graph->inputs.count = 0;
    return QN_OK;
}

/* A quantizer's result is quantized again, which changes nothing, so that its readers still run on integers. */
static void cut_before(qn_graph *graph, qn_value *value) {
    qn_value *input = qn_graph_add_value(graph, value->name, ".held");
    qn_node *quantizer = qn_value_made_by(value, &qn_op_fake_quant);
    qn_property_set(graph, &input->metadata, KEY_HELD, value->name);
    if (quantizer)
        qn_node_set_input(quantizer, QN_IN_X, input);
    else
        qn_value_replace_uses(value, input);
}

static const qn_tensor *held_for(const qn_value *input, const qn_sweep *sweep, qn_side side, int batch) {
    const char *name = qn_property_get(input->metadata, KEY_HELD);
    return name ? sweep->batch[batch].held[side][qn_graph_find(sweep->graph[QN_QUANTIZED], name)->id] : NULL;
}

qn_status qn_sweep_cut(qn_graph **out, const qn_sweep *sweep, qn_side side, int batch, qn_value *const *wanted,
                       int count) {
    QN_TRY(qn_graph_clone(out, sweep->graph[side]));
    qn_graph *part = *out;
    QN_TRY(fix_shapes(part, sweep->batch[batch].input_shapes));
    qn_graph_clear_outputs(part);
    for (int i = 0; i < count; i++) {
        const qn_cursor end = {part, NULL, wanted[i]->name};
        qn_graph_add_output(
            part, (qn_port){.value = QN_EMIT(end, identity, qn_graph_find(part, end.stem)), .type = wanted[i]->type});
    }
    QN_EACH_VALUE (value, sweep->graph[QN_QUANTIZED])
        if (sweep->batch[batch].held[side][value->id]) cut_before(part, qn_graph_find(part, value->name));
    qn_graph_drop_dead(part);
    QN_EACH_VALUE (value, part) {
        const qn_tensor *held = held_for(value, sweep, side, batch);
        if (held)
            qn_graph_add_input(
                part, (qn_port){.value = value, .type = held->type, .has_example = true, .example = held->shape});
    }
    return qn_infer_shapes(part);
}

qn_status qn_sweep_load(qn_plan *plan, const qn_graph *part, const qn_sweep *sweep, qn_side side, int batch) {
    bool stops = false;
    QN_TRY(qn_context_poll_stop(&stops, sweep->job->context));
    if (stops) return qn_fail(QN_ERR_STOPPED, "stopped on request");
    for (size_t i = 0; i < part->inputs.count; i++) {
        const qn_value *input = part->inputs.port[i].value;
        const qn_tensor *held = held_for(input, sweep, side, batch);
        if (held) QN_TRY(qn_plan_write(plan, input, held->values, QN_PLAIN));
    }
    return QN_OK;
}

typedef struct planned_part {
    qn_graph *graph;
    qn_plan *plan;
    int kind;
} planned_part;

static void release(planned_part *part) {
    qn_plan_destroy(part->plan);
    qn_graph_destroy(part->graph);
    *part = (planned_part){0};
}

static qn_status plan_for(planned_part *part, const qn_sweep *sweep, qn_side side, int batch, qn_value *const *wanted,
                          int count) {
    if (part->plan && part->kind == sweep->batch[batch].kind) return QN_OK;
    release(part);
    part->kind = sweep->batch[batch].kind;
    QN_TRY(qn_sweep_cut(&part->graph, sweep, side, batch, wanted, count));
    QN_TRY(qn_compile(part->graph, (qn_compile_config){0}));
    return qn_plan_create(&part->plan, sweep->job->context->device, part->graph);
}

static qn_status hand_over(const planned_part *part, int batch, qn_take_tensor *take, void *state) {
    qn_status status = qn_plan_run(part->plan);
    for (size_t i = 0; status == QN_OK && i < part->graph->outputs.count; i++) {
        qn_tensor *tensor = NULL;
        status = qn_plan_read_tensor(&tensor, part->plan, part->graph->outputs.port[i].value);
        if (status == QN_OK) status = take(state, batch, (int)i, tensor);
        qn_tensor_destroy(tensor);
    }
    return status;
}

qn_status qn_sweep_run(const qn_sweep *sweep, qn_side side, qn_value *const *wanted, int count, int first, int step,
                       qn_take_tensor *take, void *state) {
    planned_part part = {0};
    qn_status status = QN_OK;
    for (int batch = first; status == QN_OK && batch < sweep->batch_count; batch += step) {
        status = plan_for(&part, sweep, side, batch, wanted, count);
        if (status == QN_OK) status = qn_sweep_load(part.plan, part.graph, sweep, side, batch);
        if (status == QN_OK) status = hand_over(&part, batch, take, state);
    }
    release(&part);
    return status;
}
