/* Compressing a model's weights, and saying what became of them. */
#include "passes/compress/compress.h"
#include "api/model.h"
#include "io/json.h"

/* What initializers and Constant nodes' tensors take in a file. */
static json_int_t constant_bytes(const qn_graph *graph) {
    size_t bytes = 0;
    QN_EACH_VALUE (value, graph) bytes += qn_value_is_initializer(value) ? qn_tensor_file_bytes(value->data) : 0;
    QN_EACH_NODE (node, graph)
        for (const qn_attribute *attribute = node->attributes; attribute; attribute = attribute->next)
            bytes += attribute->tensor ? qn_tensor_file_bytes(attribute->tensor) : 0;
    return (json_int_t)bytes;
}

static json_t *describe(const qn_outcome *outcome) {
    return json_pack("{s:o, s:I, s:s?, s:o, s:s?, s:b, s:o}", "name", qn_json_text(outcome->name), "levels",
                     (json_int_t)outcome->levels, "type", outcome->reason ? NULL : qn_type_name(outcome->type),
                     "group_size", outcome->group_size ? json_integer(outcome->group_size) : json_null(), "reason",
                     outcome->reason, "packed", outcome->is_packed, "error",
                     outcome->reason ? json_null() : qn_json_real(outcome->error));
}

static qn_status compress(json_t **out, qn_graph *graph, const qn_options *options) {
    const json_int_t before = constant_bytes(graph);
    qn_outcomes outcomes = {0};
    int compressed = 0;
    if (graph->outputs.count == 0) return qn_fail(QN_ERR_INVALID, "the model has no output");
    QN_TRY(qn_compress(&outcomes, graph, options));
    for (const qn_outcome *outcome = outcomes.first; outcome; outcome = outcome->next) compressed += !outcome->reason;
    QN_TRY(qn_json_give(out, json_pack("{s:i, s:I, s:I, s:i, s:[]}", "compressed", compressed, "bytes_before", before,
                                       "bytes_after", constant_bytes(graph), "opset", graph->header.opset, "weights")));
    for (const qn_outcome *outcome = outcomes.first; outcome; outcome = outcome->next)
        QN_TRY(qn_json_append(json_object_get(*out, "weights"), describe(outcome)));
    return QN_OK;
}

qn_status qn_model_compress(qn_result **out, qn_model *model, const qn_options *options) {
    qn_graph *graph = NULL;
    json_t *result = NULL;
    qn_status status = qn_graph_clone(&graph, model->graph);
    if (status == QN_OK) status = qn_graph_blame(graph, compress(&result, graph, options));
    return qn_model_commit(model, graph, qn_result_finish(out, result, status));
}
