/* Describing a model by what compiling it gives, so that the description is what would run. */

#include "jobs/inference.h"
#include "jobs/tail.h"
#include "jobs/verify/saturation.h"
#include "ops/contrib/packed_weights.h"
#include "passes/halves/halves.h"
#include "passes/quantize/dynamic.h"
#include "quant/groups.h"
#include "quant/stage.h"

static json_t *describe_quantizer(const qn_node *node, bool has_ranges) {
    const qn_quantizer quantizer = qn_quantizer_get(node);
    const qn_value *scale = node->in[QN_IN_SCALE], *zero = node->in[QN_IN_ZERO];
    const qn_type type = node->op == &qn_op_dequantize_linear ? node->in[QN_IN_X]->type
                         : quantizer.formula->linear_type     ? quantizer.formula->linear_type
                                                              : quantizer.type;
    const bool is_known = has_ranges && scale->data && qn_shape_count(&scale->shape) == 1 && (!zero || zero->data);
    return json_pack("{s:o, s:s, s:i, s:I, s:o, s:o, s:b, s:o}", "tensor", qn_json_text(node->out[0]->name), "type",
                     qn_type_name(type), "bits", type == QN_I32 ? 32 : qn_quantizer_bits(&quantizer), "scales",
                     (json_int_t)qn_shape_count(&scale->shape), "scale",
                     is_known ? qn_json_real(qn_tensor_get(scale->data, 0)) : json_null(), "zero_point",
                     is_known ? json_integer(zero ? (json_int_t)qn_tensor_get(zero->data, 0) : 0) : json_null(),
                     "dynamic", qn_is_dynamic_scale(scale), "group_size",
                     qn_is_grouped(node) ? json_integer(quantizer.block_size) : json_null());
}

static json_t *describe_packed_weights(const qn_node *node) {
    const qn_value *codes = node->in[node->op == &qn_op_matmul_nbits ? QN_NBITS_CODES : QN_PACKED_TABLE_CODES];
    return json_pack("{s:o, s:s, s:I, s:I, s:n, s:n, s:b, s:I}", "tensor", qn_json_text(codes->name), "type",
                     qn_type_name(codes->type), "bits", (json_int_t)qn_packed_bits(node), "scales",
                     (json_int_t)qn_shape_count(&node->in[QN_NBITS_SCALE]->shape), "scale", "zero_point", "dynamic",
                     false, "group_size", (json_int_t)qn_packed_group_size(node));
}

/* Under any name. */
static bool is_dequantize(const qn_op *op) {
    return op->lower == qn_op_dequantize.lower && op->variant == qn_op_dequantize.variant;
}

static qn_status list_quantizers(json_t *list, qn_graph *graph) {
    const bool has_ranges = qn_stage_of(graph) != QN_STAGE_PREPARED;
    QN_TRY(qn_infer_shapes(graph));
    QN_EACH_NODE (node, graph) {
        if (qn_reads_packed_weights(node)) QN_TRY(qn_json_append(list, describe_packed_weights(node)));
        if (node->op == &qn_op_fake_quant || is_dequantize(node->op) || node->op == &qn_op_dequantize_linear)
            QN_TRY(qn_json_append(list, describe_quantizer(node, has_ranges)));
    }
    return QN_OK;
}

static qn_status list_ports(json_t *list, const qn_ports *ports) {
    for (size_t i = 0; i < ports->count; i++) {
        const qn_port *port = &ports->port[i];
        json_t *shape = port->has_shape ? json_array() : json_null();
        QN_TRY(qn_json_append(list, json_pack("{s:o, s:s, s:o}", "name", qn_json_text(port->value->name), "type",
                                              qn_type_name(port->type), "shape", shape)));
        for (int d = 0; d < port->shape.rank; d++)
            QN_TRY(qn_json_append(shape, port->shape.dim[d] < 0
                                             ? qn_json_text(port->dim_name[d] ? port->dim_name[d] : "?")
                                             : json_integer(port->shape.dim[d])));
    }
    return QN_OK;
}

qn_status qn_describe_ports(json_t *result, const qn_graph *model) {
    QN_TRY(qn_json_set(result, "inputs", json_array()));
    QN_TRY(qn_json_set(result, "outputs", json_array()));
    QN_TRY(list_ports(json_object_get(result, "inputs"), &model->inputs));
    return list_ports(json_object_get(result, "outputs"), &model->outputs);
}

static qn_status list_unsupported(json_t *list, const qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (!node->op) QN_TRY(qn_list_node(list, node));
    return QN_OK;
}

static qn_status list_names(json_t *list, qn_value *const *values, int count) {
    while (count > 0 && !values[count - 1]) count--;
    for (int i = 0; i < count; i++) QN_TRY(qn_json_append(list, qn_json_text(values[i] ? values[i]->name : "")));
    return QN_OK;
}

static qn_status list_nodes(json_t *list, const qn_graph *graph) {
    QN_EACH_NODE (node, graph) {
        json_t *entry = json_pack("{s:o, s:o, s:[], s:[], s:b}", "name", qn_json_text(qn_node_label(node)), "op",
                                  qn_json_text(node->op_type), "inputs", "outputs", "only_observer",
                                  qn_get_int(node, "only_observer", 0) != 0);
        QN_TRY(qn_json_append(list, entry));
        QN_TRY(list_names(json_object_get(entry, "inputs"), node->in, node->input_count));
        QN_TRY(list_names(json_object_get(entry, "outputs"), node->out, node->output_count));
        QN_TRY(qn_json_set(entry, "gradient_of", qn_json_text(qn_property_get(node->metadata, QN_KEY_GRADIENT_OF))));
    }
    return QN_OK;
}

/* A file whose layers end in codes is taken to be for the default target's runtime. */
static qn_status examine(json_t *result, const qn_graph *source, const qn_graph *compiled) {
    const qn_target *usual = NULL;
    QN_TRY(qn_list_saturating_layers(json_object_get(result, "saturating"), source, compiled));
    if (qn_stage_of(source) != QN_STAGE_QDQ || qn_has_float_results(source)) return QN_OK;
    QN_TRY(qn_target_find(&usual, NULL));
    return usual->warn(json_object_get(result, "warnings"), source, json_object_get(result, "layers"));
}

/* What quench prepares from a float model has no such faults, so only a model that came with quantizers is examined. */
static qn_status list_layers(json_t *result, qn_graph *model, bool was_float) {
    qn_graph *source = NULL;
    json_t *layers = NULL;
    if (!was_float) QN_TRY(qn_graph_clone(&source, model));
    qn_status status = qn_json_set(result, "once_quantized", json_boolean(was_float));
    if (status == QN_OK) status = qn_import_dynamic_layers(model);
    if (status == QN_OK)
        status = qn_json_set(result, "activations", json_string(qn_activations_name(qn_activations_of(model))));
    if (status == QN_OK) status = list_quantizers(json_object_get(result, "quantizers"), model);
    if (status == QN_OK) status = qn_compile(model, (qn_compile_config){0});
    if (status == QN_OK) status = qn_record(result, "layers", &layers, qn_list_layers(&layers, model, false));
    if (status == QN_OK && source) status = examine(result, source, model);
    qn_graph_destroy(source);
    return status;
}

static qn_status describe_computation(json_t *result, qn_graph *model, bool was_float) {
    QN_TRY(qn_fold_batch_norm(model));
    return list_layers(result, model, was_float);
}

/* What `quantize` would refuse is a finding here, and not a failure. */
static qn_status note_refusal(json_t *result, qn_status status) {
    return status == QN_ERR_UNSUPPORTED ? qn_json_set(result, "refusal", qn_json_text(qn_last_error())) : status;
}

static qn_status prepare_as_usual(qn_graph *model) {
    const qn_activations mode = qn_usual_activations(model, qn_target_for(model), NULL);
    qn_options *options = NULL;
    qn_status status = qn_options_copy(&options, NULL);
    if (status == QN_OK) status = qn_options_set(options, "activations", qn_activations_name(mode));
    if (status == QN_OK) status = qn_prepare(model, options);
    qn_options_destroy(options);
    return status;
}

/* A float model is described as it would be quantized, or else as it is. */
static qn_status describe_float(json_t *result, qn_graph *model) {
    qn_graph *prepared = NULL;
    QN_TRY(qn_simplify(model));
    QN_TRY(qn_graph_clone(&prepared, model));
    const qn_status preparation = prepare_as_usual(prepared);
    qn_status status = note_refusal(result, preparation);
    if (status == QN_OK && preparation != QN_OK) status = qn_normalize_layers(model);
    if (status == QN_OK) status = describe_computation(result, preparation == QN_OK ? prepared : model, true);
    qn_graph_destroy(prepared);
    return status;
}

qn_status qn_job_inspect(json_t **out, qn_graph *model) {
    const qn_target *target = NULL;
    int64_t bytes = 0;
    QN_TRY(qn_target_of(&target, model));
    QN_EACH_VALUE (value, model)
        bytes += qn_value_is_initializer(value) ? (int64_t)qn_tensor_file_bytes(value->data) : 0;
    QN_TRY(qn_json_give(out, json_pack("{s:s, s:s, s:i, s:I, s:[], s:[], s:[], s:[], s:[], s:[], s:[]}", "stage",
                                       qn_stage_name(qn_stage_of(model)), "target", target->name, "opset",
                                       model->header.opset, "initializer_bytes", (json_int_t)bytes, "inputs", "outputs",
                                       "nodes", "unsupported", "layers", "quantizers", "warnings")));
    QN_TRY(qn_json_set(*out, "number_format", json_string(qn_number_format(target))));
    QN_TRY(qn_json_set(*out, "keeps_float16", json_boolean(qn_keeps_halves(model))));
    QN_TRY(qn_json_set(*out, "saturating", json_array()));
    QN_TRY(qn_describe_ports(*out, model));
    QN_TRY(list_nodes(json_object_get(*out, "nodes"), model));
    QN_TRY(list_unsupported(json_object_get(*out, "unsupported"), model));
    QN_TRY(qn_json_set(*out, "refusal", json_null()));
    QN_TRY(qn_json_set(*out, "activations", json_null()));
    const qn_status status = qn_cut_tail(model, NULL);
    if (status != QN_OK) return note_refusal(*out, status);
    QN_TRY(qn_describe_tail(*out, model));
    if (qn_stage_of(model) == QN_STAGE_FLOAT && !qn_has_packed_weights(model)) return describe_float(*out, model);
    return describe_computation(*out, model, false);
}
