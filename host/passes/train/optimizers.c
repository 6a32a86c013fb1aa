#include "passes/train/optimizers.h"

#include <math.h>

#define ADAM_BETA2 0.999
#define ADAM_EPSILON 1e-8F

static qn_node *add_optimizer(qn_graph *graph, const qn_optimizer_config *config, const qn_parameter *parameter,
                              qn_value *rates) {
    qn_value *w = parameter->value;
    qn_value *m = qn_graph_add_array(graph, w->name, ".moment", QN_F32, w->shape, NULL);
    qn_value *v = config->sgd ? NULL : qn_graph_add_array(graph, w->name, ".second_moment", QN_F32, w->shape, NULL);
    qn_node *node = QN_EMIT_NODE(((qn_cursor){graph, NULL, ""}), optimizer, w, m, v, parameter->gradient, rates);
    qn_set_int(node, "rule", config->sgd ? QN_OPTIMIZER_SGD : QN_OPTIMIZER_ADAM);
    qn_set_float(node, "beta1", (float)config->momentum);
    qn_set_float(node, "beta2", (float)ADAM_BETA2);
    qn_set_float(node, "epsilon", ADAM_EPSILON);
    qn_set_float(node, "weight_decay", w->shape.rank > 1 ? (float)config->weight_decay : 0);
    return node;
}

/* Adam moves the logarithm, so that a scale stays positive and changes by the same fraction whatever its size. It goes
 * before `*others`, with all optimizers, so that one all-reduce serves the gradients of all scales. */
static void add_scale_optimizer(qn_graph *graph, const qn_optimizer_config *config, const qn_parameter *scale,
                                qn_value *rates, qn_node **others) {
    const qn_optimizer_config adam = {.momentum = config->momentum};
    const qn_cursor end = {graph, NULL, scale->value->name};
    qn_value *first = qn_graph_add_tensor(graph, end.stem, ".first", scale->value->data);
    const qn_parameter exponent = {qn_graph_add_array(graph, end.stem, ".exponent", QN_F32, first->shape, NULL),
                                   scale->gradient, NULL};
    first->is_fixed = true;
    qn_node_move(add_optimizer(graph, &adam, &exponent, rates), *others);
    qn_value *power = qn_emit_affine(end, exponent.value, (float)config->scale_pace, 0);
    if (!*others) *others = power->producer;
    qn_value *moved = QN_EMIT(end, mul, first, QN_EMIT(end, exp, power));
    qn_move_weights_with_scale(end, scale->value, moved);
    qn_set_float(QN_EMIT_NODE(end, moving_average, scale->value, moved), "keep", 0);
}

qn_value *qn_add_optimizers(qn_graph *graph, const qn_parameter *parameters, const qn_optimizer_config *config) {
    qn_value *rates = qn_graph_add_value(graph, "rates", "");
    qn_graph_add_input(graph, (qn_port){.value = rates, .type = QN_F32, .has_shape = true, .shape = {1, {3}}});
    for (; parameters; parameters = parameters->next) add_optimizer(graph, config, parameters, rates);
    return rates;
}

qn_status qn_add_scale_optimizers(qn_graph *graph, qn_value *rates, const qn_optimizer_config *config) {
    qn_parameter *scales = NULL;
    QN_TRY(qn_add_scale_gradients(&scales, graph));
    for (qn_node *others = NULL; scales; scales = scales->next)
        add_scale_optimizer(graph, config, scales, rates, &others);
    return graph->status;
}

qn_rates qn_rates_at(const qn_optimizer_config *config, double learning_rate, int64_t step) {
    return (qn_rates){{(float)learning_rate, (float)(1 / (1 - pow(config->momentum, (double)step + 1))),
                       (float)(1 / (1 - pow(ADAM_BETA2, (double)step + 1)))}};
}
