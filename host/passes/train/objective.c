/* What training minimizes. */
#include "passes/train/objective.h"

#include "ops/loss.h"
#include "passes/train/data_parallel.h"

typedef struct terms {
    qn_cursor at;
    qn_seed *seeds;
    int count;
    qn_value *total;
} terms;

static void add_to_total(terms *t, qn_value *loss) { t->total = t->total ? QN_EMIT(t->at, add, t->total, loss) : loss; }

/* The gradient of a sum is 1 for each term, so backpropagation starts at the terms and need not pass through it. */
static void add_term(terms *t, qn_value *loss) {
    static const float one = 1;
    t->seeds[t->count++] =
        (qn_seed){loss, qn_graph_add_array(t->at.graph, t->at.stem, ".one", QN_F32, (qn_shape){0}, &one)};
    add_to_total(t, loss);
}

static qn_value *add_float_input(qn_graph *graph, const char *stem, const char *suffix, qn_shape shape) {
    qn_value *input = qn_graph_add_value(graph, stem, suffix);
    qn_graph_add_input(graph, (qn_port){.value = input, .type = QN_F32, .has_example = true, .example = shape});
    return input;
}

static qn_status add_host_loss(qn_host_loss *host, terms *t) {
    qn_graph *graph = t->at.graph;
    const int outputs = (int)graph->outputs.count;
    qn_value **operands = qn_graph_alloc(graph, (size_t)outputs + 1, sizeof(qn_value *));
    host->gradients = qn_graph_alloc(graph, (size_t)outputs, sizeof(qn_value *));
    QN_TRY(graph->status);
    operands[0] = host->value = add_float_input(graph, t->at.stem, ".of_host", (qn_shape){0});
    for (int i = 0; i < outputs; i++) {
        qn_value *output = operands[i + 1] = graph->outputs.port[i].value;
        if (!qn_type_is_float(output->type)) continue;
        host->gradients[i] = add_float_input(graph, output->name, ".gradient", output->shape);
        t->seeds[t->count++] = (qn_seed){output, host->gradients[i]};
    }
    add_to_total(t, qn_emit_output(t->at, qn_emit_node(t->at, &qn_op_host_loss, operands, outputs + 1)));
    return t->count ? QN_OK : qn_fail(QN_ERR_INVALID, "the model has no float output to train");
}

void qn_host_loss_fit(const qn_host_loss *host, qn_graph *graph, const qn_graph *model) {
    for (size_t i = 0; host->gradients && i < model->outputs.count; i++)
        if (host->gradients[i])
            qn_input_named(graph, host->gradients[i]->name)->example = model->outputs.port[i].value->shape;
}

qn_status qn_add_objective(qn_objective *objective, qn_graph *graph, qn_objective_config config) {
    enum { TERMS_IN_GRAPH = 2 };
    terms t = {
        {graph, NULL, "loss"}, qn_graph_alloc(graph, graph->outputs.count + TERMS_IN_GRAPH, sizeof(qn_seed)), 0, NULL};
    qn_value *distance = NULL;
    *objective = (qn_objective){0};
    QN_TRY(graph->status);
    /* The teacher is copied while batch norm still has its stored statistics. */
    if (config.distills) QN_TRY(qn_add_distillation(&distance, graph, config.teacher, config.is_sharded));
    QN_TRY(config.live_batch_norm ? qn_batch_norm_to_training_mode(graph) : qn_fold_batch_norm(graph));
    if (config.is_sharded) QN_TRY(qn_sync_batch_norm(graph));
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_expand_batch_norm(graph));
    if (config.loss) {
        objective->loss = qn_add_loss(graph, config.loss, config.form, config.with_mask);
        add_term(&t, qn_emit_mean_loss(t.at, &objective->loss, config.is_sharded));
    }
    if (config.with_host_loss) QN_TRY(add_host_loss(&objective->host, &t));
    if (distance) add_term(&t, distance);
    objective->total = t.total;
    QN_TRY(graph->status);
    return qn_differentiate(&objective->parameters, graph, t.seeds, t.count);
}
