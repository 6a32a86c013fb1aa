#include "quant/stage.h"

#include <string.h>

static const struct {
    const char *name, *described, *reached_by;
} stages[] = {
    [QN_STAGE_FLOAT] = {"float", "a float model", NULL},
    [QN_STAGE_PREPARED] = {"prepared", "a prepared model without ranges", "prepare"},
    [QN_STAGE_CALIBRATED] = {"calibrated", "a prepared and calibrated model", "calibrate"},
    [QN_STAGE_FROZEN] = {"frozen", "a frozen model", "freeze"},
    [QN_STAGE_INT8] = {"int8", "an int8 model", "convert"},
    [QN_STAGE_MOBILE] = {"mobile", "a mobile model", "convert"},
    [QN_STAGE_QDQ] = {"qdq", "a QDQ model", "export"},
    [QN_STAGE_DIFFERENTIATED] = {"differentiated", "a differentiated model", "differentiate"},
};

qn_stage qn_stage_of(const qn_graph *graph) {
    const char *recorded = qn_property_get(graph->header.metadata, QN_KEY_STAGE);
    for (int stage = 0; recorded && stage < QN_COUNTOF(stages); stage++)
        if (strcmp(recorded, stages[stage].name) == 0) return (qn_stage)stage;
    /* Packed weights from elsewhere leave a model a float one, as compressed weights do. */
    const bool is_weight_only = qn_activations_of(graph) == QN_ACTIVATIONS_FLOAT;
    QN_EACH_NODE (node, graph)
        if (is_weight_only && strcmp(node->op_type, "MatMulNBits") == 0) return QN_STAGE_QDQ;
    static const char *const quantized[] = {"QuantizeLinear", "DequantizeLinear", "ConvInteger", "MatMulInteger"};
    QN_EACH_NODE (node, graph)
        for (int i = 0; i < QN_COUNTOF(quantized); i++)
            if (strcmp(node->op_type, quantized[i]) == 0) return QN_STAGE_QDQ;
    return QN_STAGE_FLOAT;
}

const char *qn_stage_name(qn_stage stage) { return stages[stage].name; }

void qn_stage_set(qn_graph *graph, qn_stage stage) {
    qn_property_set(graph, &graph->header.metadata, QN_KEY_STAGE, stage == QN_STAGE_QDQ ? NULL : stages[stage].name);
}

qn_status qn_stage_require(const qn_graph *graph, unsigned allowed, const char *action) {
    const unsigned stage = qn_stage_of(graph);
    if (allowed >> stage & 1) return QN_OK;
    /* What takes a float model needs its float weights, so freezing is no way to reach another stage that it takes. */
    const unsigned goals = allowed & QN_STAGE_BIT(FLOAT) ? allowed & QN_STAGES_UNFROZEN : allowed;
    if (goals >> stage == 0)
        return qn_fail(QN_ERR_INVALID, "cannot %s %s: use the model from an earlier step", action,
                       stages[stage].described);
    return qn_fail(QN_ERR_INVALID, "cannot %s %s: %s it first", action, stages[stage].described,
                   stages[stage + 1].reached_by);
}

static const char *const modes[] = {
    [QN_ACTIVATIONS_STATIC] = "static", [QN_ACTIVATIONS_DYNAMIC] = "dynamic", [QN_ACTIVATIONS_FLOAT] = "float"};

static qn_activations mode_named(const char *name) {
    for (int mode = 0; name && mode < QN_COUNTOF(modes); mode++)
        if (strcmp(name, modes[mode]) == 0) return (qn_activations)mode;
    return QN_ACTIVATIONS_STATIC;
}

qn_activations qn_activations_of(const qn_graph *graph) {
    return mode_named(qn_property_get(graph->header.metadata, QN_KEY_ACTIVATIONS));
}

qn_activations qn_activations_asked(const qn_options *options) {
    return mode_named(qn_option_text(options, "activations"));
}

const char *qn_activations_name(qn_activations mode) { return modes[mode]; }

void qn_activations_set(qn_graph *graph, qn_activations mode) {
    qn_property_set(graph, &graph->header.metadata, QN_KEY_ACTIVATIONS,
                    mode == QN_ACTIVATIONS_STATIC ? NULL : modes[mode]);
}

qn_status qn_target_of(const qn_target **out, const qn_graph *graph) {
    QN_TRY(qn_target_find(out, qn_property_get(graph->header.metadata, QN_KEY_TARGET)));
    return qn_target_in_format(out, qn_property_get(graph->header.metadata, QN_KEY_NUMBER_FORMAT));
}

void qn_target_set(qn_graph *graph, const qn_target *target) {
    qn_property_set(graph, &graph->header.metadata, QN_KEY_TARGET, target->name);
    qn_property_set(graph, &graph->header.metadata, QN_KEY_NUMBER_FORMAT,
                    target->formula == &qn_fp8_formula ? qn_number_format(target) : NULL);
}

const qn_target *qn_target_for(const qn_graph *graph) {
    const qn_target *target = NULL;
    if (qn_target_of(&target, graph) != QN_OK) qn_target_find(&target, NULL);
    return target;
}

bool qn_quantizes_operands(const qn_graph *graph) {
    const qn_target *target = NULL;
    return qn_target_of(&target, graph) == QN_OK && target->quantizes_operands;
}

bool qn_has_float_results(const qn_graph *graph) {
    const qn_target *target = NULL;
    return qn_target_of(&target, graph) == QN_OK && target->has_float_results;
}

qn_status qn_require_training_state(const qn_graph *graph, const char *action) {
    if (!qn_property_get(graph->header.metadata, QN_KEY_FOR_TEST)) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "cannot %s a test graph: let it share the parameters of a training graph", action);
}

const char *qn_deployed_arithmetic(const qn_graph *graph) {
    return qn_target_for(graph)->formula == &qn_fp8_formula ? "fp8" : "integer";
}

bool qn_is_simulated(const qn_graph *graph) {
    const char *arithmetic = qn_property_get(graph->header.metadata, QN_KEY_ARITHMETIC);
    return arithmetic && strcmp(arithmetic, "simulated") == 0;
}
