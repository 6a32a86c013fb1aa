/* Describing a model by what compiling it gives, so that the description is what would run. */

#include "jobs/inference.h"
#include "passes/layer.h"
#include "passes/placement.h"
#include "quant/stage.h"

static bool is_plumbing(const qn_node *node) {
    const qn_op *op = node->op;
    return op == &qn_op_quantize || op == &qn_op_dequantize || op == &qn_op_relayout || op == &qn_op_cross_entropy ||
           op == &qn_op_abs_max || op == &qn_op_requantize || op->lower == qn_op_reshape.lower || !node->out[0];
}

static bool is_dequantized(const qn_value *value) {
    const qn_node *relayout = qn_value_made_by(value, &qn_op_relayout);
    return qn_value_made_by(relayout ? relayout->in[0] : value, &qn_op_dequantize) != NULL;
}

static const char *why_float(const qn_node *node, const qn_target *target) {
    if (qn_property_get(node->metadata, QN_KEY_SKIPPED)) return "it matches a skip pattern";
    if (node->op == &qn_op_half_swish) return "its output is not quantized, so it runs in half precision";
    if (qn_target_role(target, node->op_type) == QN_ROLE_FLOAT) return "the target has no integer form of it";
    if (target->quantizes_operands)
        return qn_property_get(node->metadata, "quantization_type") ? "its codes or shapes have no integer kernel"
                                                                    : "it is not a chosen layer with weights";
    if (qn_is_layer(node) && !is_dequantized(node->in[QN_LAYER_WEIGHTS]))
        return "its weights are not quantized constants";
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && !qn_slot_in(node->op->on_host, i) && !is_dequantized(node->in[i]))
            return qn_is_layer(node) && i == QN_LAYER_BIAS ? "its bias is not quantized" : "an input is not quantized";
    const qn_node *reader = qn_value_sole_reader(node->out[0]);
    if (node->op != &qn_op_gemm && !(reader && reader->op == &qn_op_quantize)) return "its output is not quantized";
    return "its quantizers or attributes have no integer kernel";
}

/* Marks the values that depend on an input. The caller frees the array. */
static bool *mark_activations(const qn_graph *graph) {
    bool *marked = qn_alloc((size_t)graph->value_count, sizeof(bool));
    for (size_t i = 0; marked && i < graph->inputs.count; i++) marked[graph->inputs.port[i].value->id] = true;
    QN_EACH_NODE (node, graph)
        for (int i = 0; marked && i < node->input_count; i++)
            for (int o = 0; node->in[i] && marked[node->in[i]->id] && o < node->output_count; o++)
                if (node->out[o]) marked[node->out[o]->id] = true;
    return marked;
}

qn_status qn_list_layers(json_t **out, const qn_graph *compiled, bool only_float) {
    const qn_target *target = NULL;
    QN_TRY(qn_target_of(&target, compiled));
    QN_TRY(qn_json_give(out, json_array()));
    bool *is_activation = mark_activations(compiled);
    qn_status status = is_activation ? QN_OK : QN_ERR_NO_MEMORY;
    for (const qn_node *node = compiled->first; node && status == QN_OK; node = node->next) {
        if (is_plumbing(node) || !is_activation[node->out[0]->id]) continue;
        const bool on_codes = node->op->flags & QN_OP_EXACT || node->out[0]->type == QN_U8;
        if (on_codes && only_float) continue;
        status = qn_json_append(*out, json_pack("{sossssss?}", "name", qn_json_text(qn_node_label(node)), "op",
                                                node->op_type, "arithmetic", on_codes ? "int8" : "float", "reason",
                                                on_codes ? NULL : why_float(node, target)));
    }
    qn_free(is_activation);
    return status;
}

static json_t *describe_quantizer(const qn_node *node, bool has_ranges) {
    const qn_quantizer quantizer = qn_quantizer_get(node);
    const qn_value *scale = node->in[QN_IN_SCALE], *zero = node->in[QN_IN_ZERO];
    const qn_type type = node->op == &qn_op_dequantize_linear ? node->in[QN_IN_X]->type : quantizer.type;
    const bool is_known = has_ranges && scale->data && qn_shape_count(&scale->shape) == 1 && (!zero || zero->data);
    return json_pack("{sosssisIsoso}", "tensor", qn_json_text(node->out[0]->name), "type", qn_type_name(type), "bits",
                     type == QN_I32 ? 32 : qn_quantizer_bits(&quantizer), "scales",
                     (json_int_t)qn_shape_count(&scale->shape), "scale",
                     is_known ? qn_json_real(qn_tensor_get(scale->data, 0)) : json_null(), "zero_point",
                     is_known ? json_integer(zero ? (json_int_t)qn_tensor_get(zero->data, 0) : 0) : json_null());
}

static qn_status list_quantizers(json_t *list, qn_graph *graph) {
    const bool has_ranges = qn_stage_of(graph) != QN_STAGE_PREPARED;
    QN_TRY(qn_infer_shapes(graph));
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_fake_quant || node->op->lower == qn_op_dequantize.lower ||
            node->op == &qn_op_dequantize_linear)
            QN_TRY(qn_json_append(list, describe_quantizer(node, has_ranges)));
    return QN_OK;
}

static qn_status list_ports(json_t *list, const qn_ports *ports) {
    for (size_t i = 0; i < ports->count; i++) {
        const qn_port *port = &ports->port[i];
        json_t *shape = port->has_shape ? json_array() : json_null();
        QN_TRY(qn_json_append(list, json_pack("{sossso}", "name", qn_json_text(port->value->name), "type",
                                              qn_type_name(port->type), "shape", shape)));
        for (int d = 0; d < port->shape.rank; d++)
            QN_TRY(qn_json_append(shape, port->shape.dim[d] < 0
                                             ? qn_json_text(port->dim_name[d] ? port->dim_name[d] : "?")
                                             : json_integer(port->shape.dim[d])));
    }
    return QN_OK;
}

static qn_status list_unsupported(json_t *list, const qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (!node->op)
            QN_TRY(qn_json_append(list, json_pack("{sososo}", "name", qn_json_text(qn_node_label(node)), "op",
                                                  qn_json_text(node->op_type), "domain", qn_json_text(node->domain))));
    return QN_OK;
}

static qn_status list_names(json_t *list, qn_value *const *values, int count) {
    while (count > 0 && !values[count - 1]) count--;
    for (int i = 0; i < count; i++) QN_TRY(qn_json_append(list, qn_json_text(values[i] ? values[i]->name : "")));
    return QN_OK;
}

static qn_status list_nodes(json_t *list, const qn_graph *graph) {
    QN_EACH_NODE (node, graph) {
        json_t *entry =
            json_pack("{sosos[]s[]sb}", "name", qn_json_text(qn_node_label(node)), "op", qn_json_text(node->op_type),
                      "inputs", "outputs", "only_observer", qn_get_int(node, "only_observer", 0) != 0);
        QN_TRY(qn_json_append(list, entry));
        QN_TRY(list_names(json_object_get(entry, "inputs"), node->in, node->input_count));
        QN_TRY(list_names(json_object_get(entry, "outputs"), node->out, node->output_count));
        QN_TRY(qn_json_set(entry, "gradient_of", qn_json_text(qn_property_get(node->metadata, QN_KEY_GRADIENT_OF))));
    }
    return QN_OK;
}

static qn_status describe_computation(json_t *result, qn_graph *model) {
    bool has_layer = false;
    if (qn_stage_of(model) == QN_STAGE_FLOAT) {
        QN_TRY(qn_simplify(model));
        QN_TRY(qn_normalize_layers(model));
        QN_EACH_NODE (node, model) has_layer |= qn_layer_is_plain(node);
    }
    if (has_layer) QN_TRY(qn_prepare(model, NULL)); /* a float model is described as it would be quantized */
    QN_TRY(qn_fold_batch_norm(model));
    QN_TRY(list_quantizers(json_object_get(result, "quantizers"), model));
    QN_TRY(qn_compile(model, (qn_compile_config){0}));
    json_t *layers = NULL;
    const qn_status status = qn_list_layers(&layers, model, false);
    if (status == QN_OK) return qn_json_set(result, "layers", layers);
    json_decref(layers);
    return status;
}

qn_status qn_job_inspect(json_t **out, qn_graph *model) {
    const qn_target *target = NULL;
    int64_t bytes = 0;
    QN_TRY(qn_target_of(&target, model));
    QN_EACH_VALUE (value, model)
        bytes += qn_value_is_initializer(value) ? (int64_t)qn_tensor_file_bytes(value->data) : 0;
    QN_TRY(qn_json_give(out,
                        json_pack("{sssssisIs[]s[]s[]s[]s[]s[]}", "stage", qn_stage_name(qn_stage_of(model)), "target",
                                  target->name, "opset", model->header.opset, "initializer_bytes", (json_int_t)bytes,
                                  "inputs", "outputs", "nodes", "unsupported", "layers", "quantizers")));
    QN_TRY(list_ports(json_object_get(*out, "inputs"), &model->inputs));
    QN_TRY(list_ports(json_object_get(*out, "outputs"), &model->outputs));
    QN_TRY(list_nodes(json_object_get(*out, "nodes"), model));
    QN_TRY(list_unsupported(json_object_get(*out, "unsupported"), model));
    return json_array_size(json_object_get(*out, "unsupported")) ? QN_OK : describe_computation(*out, model);
}
