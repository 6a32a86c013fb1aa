/* Distillation: the quantized model learns to give the outputs of its own float form. */
#include "passes/quantize/quantizers.h"
#include "passes/tokens/ports.h"
#include "passes/tokens/weights.h"
#include "passes/train/objective.h"
#include "quant/stage.h"

#define SUFFIX ".teacher"

/* `twins` is indexed by the ids of the teacher's values. */
static qn_value *twin_of(qn_value **twins, qn_graph *graph, const qn_value *value) {
    if (!value || twins[value->id]) return value ? twins[value->id] : NULL;
    qn_value *twin = value->is_input                  ? qn_graph_find(graph, value->name)
                     : qn_value_is_initializer(value) ? qn_graph_add_tensor(graph, value->name, SUFFIX, value->data)
                                                      : qn_graph_add_value(graph, value->name, SUFFIX);
    twin->is_fixed = !value->is_input;
    return twins[value->id] = twin;
}

static qn_value *emit_mean_square(qn_cursor at, qn_value *x) {
    return qn_emit_mean(at, qn_emit_zero_padding(at, QN_EMIT(at, mul, x, x)));
}

/* Relative, so that outputs of any size count alike. */
static qn_value *emit_squared_error(qn_cursor at, qn_value *y, qn_value *exact, bool is_sharded) {
    qn_value *error = emit_mean_square(at, QN_EMIT(at, sub, y, exact));
    return qn_emit_ratio(at, error, emit_mean_square(at, exact), is_sharded);
}

/* The mean over real tokens of the KL divergence from the teacher, in which an offset of the logits plays no part. */
static qn_value *emit_divergence(qn_cursor at, qn_value *y, qn_value *exact, bool is_sharded) {
    static const int64_t classes = 2;
    qn_value *logarithms[] = {QN_EMIT(at, log_softmax, exact), QN_EMIT(at, log_softmax, y)};
    for (int i = 0; i < QN_COUNTOF(logarithms); i++) qn_set_int(logarithms[i]->producer, "axis", -1);
    qn_value *probabilities = QN_EMIT(at, exp, logarithms[0]);
    qn_value *terms = QN_EMIT(at, mul, probabilities, QN_EMIT(at, sub, logarithms[0], logarithms[1]));
    qn_value *divergences = qn_emit_reduce(at, &qn_op_reduce_sum, terms, &classes, 1);
    qn_value *weights = qn_emit_token_weights(at, divergences);
    if (!weights) return qn_emit_mean(at, divergences);
    qn_value *weighted = qn_emit_mean(at, QN_EMIT(at, mul, divergences, weights));
    return qn_emit_ratio(at, weighted, qn_emit_mean(at, weights), is_sharded);
}

/* The scores follow from all that a cache holds, so that needs no term of its own. */
static qn_status add_teacher(qn_value **loss, qn_graph *graph, qn_graph *teacher, bool is_sharded) {
    const qn_cursor at = {graph, NULL, "distance"};
    QN_TRY(qn_fold_batch_norm(teacher));
    QN_TRY(qn_bypass_quantizers(teacher));
    qn_graph_drop_dead(teacher);
    QN_TRY(qn_infer_shapes(teacher));
    QN_TRY(qn_expand_batch_norm(teacher));
    const bool scores_tokens = qn_scores_tokens(teacher);
    qn_value **twins = qn_graph_alloc(teacher, (size_t)teacher->value_count, sizeof(qn_value *));
    QN_TRY(teacher->status);
    QN_EACH_NODE (node, teacher) {
        qn_node *copy = qn_graph_copy_node(graph, NULL, node);
        qn_property_set(graph, &copy->metadata, QN_KEY_TEACHER, "");
        for (int i = 0; i < node->input_count; i++) qn_node_set_input(copy, i, twin_of(twins, graph, node->in[i]));
        for (int i = 0; i < node->output_count; i++) qn_node_set_output(copy, i, twin_of(twins, graph, node->out[i]));
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const qn_value *exact = teacher->outputs.port[i].value;
        qn_value *pair[] = {graph->outputs.port[i].value, twin_of(twins, graph, exact)};
        if (!qn_type_is_float(exact->type) || (scores_tokens && qn_is_cache_output(teacher, exact))) continue;
        for (int k = 0; exact->type != QN_F32 && k < QN_COUNTOF(pair); k++) pair[k] = qn_emit_cast(at, pair[k], QN_F32);
        qn_value *term =
            (scores_tokens && i == 0 ? emit_divergence : emit_squared_error)(at, pair[0], pair[1], is_sharded);
        *loss = *loss ? QN_EMIT(at, add, *loss, term) : term;
    }
    if (!*loss) return qn_fail(QN_ERR_INVALID, "the model has no float output to distil");
    (*loss)->is_kept = true;
    return graph->status;
}

qn_status qn_add_distillation(qn_value **loss, qn_graph *graph, const qn_graph *uncalibrated, bool is_sharded) {
    qn_graph *teacher = NULL;
    *loss = NULL;
    if (qn_stage_of(graph) == QN_STAGE_FLOAT)
        return qn_fail(QN_ERR_INVALID, "a float model is its own teacher: prepare and calibrate it before distilling");
    if (qn_target_for(graph)->finds_ranges_in_runs)
        return qn_fail(QN_ERR_UNSUPPORTED, "the target '%s' trains on labels only", qn_target_for(graph)->name);
    if (!uncalibrated && qn_property_get(graph->header.metadata, QN_KEY_RECONSTRUCTION))
        return qn_fail(QN_ERR_INVALID,
                       "GPTQ or reconstruction has replaced its float weights, so it has no teacher: train it on "
                       "labels, or give quantize the float model and steps");
    QN_TRY(qn_graph_clone(&teacher, uncalibrated ? uncalibrated : graph));
    for (size_t i = 0; i < teacher->inputs.count; i++) {
        teacher->inputs.port[i].has_example = graph->inputs.port[i].has_example;
        teacher->inputs.port[i].example = graph->inputs.port[i].example;
    }
    const qn_status status = add_teacher(loss, graph, teacher, is_sharded);
    qn_graph_destroy(teacher);
    return status;
}
