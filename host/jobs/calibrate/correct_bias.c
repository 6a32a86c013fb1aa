/* Empirical bias correction: the mean error that quantization adds to each channel of a layer leaves its bias. */
#include "jobs/calibrate/correct_bias.h"

#include <string.h>

#include "jobs/calibrate/blocks.h"
#include "jobs/calibrate/statistics.h"
#include "passes/layer.h"
#include "passes/quantize/quantize_parameters.h"
#include "passes/tokens/weights.h"
#include "quant/stage.h"

static void give_a_bias(const qn_block *block) {
    if (!block->layer->in[QN_LAYER_BIAS]) qn_add_quantized_bias(block->layer, block->input_scale);
}

static qn_value *emit_mean_error(const qn_twins *twins) {
    static const int64_t spatial[] = {2, 3, 4}, rows[] = {1};
    const qn_cursor at = twins->after;
    const qn_shape *shape = &twins->exact->shape;
    qn_value *error = qn_emit_for_mean_of_tokens(at, QN_EMIT(at, sub, twins->quantized, twins->exact));
    if (twins->layer->op == &qn_op_conv) return qn_emit_reduce(at, &qn_op_reduce_mean, error, spatial, shape->rank - 2);
    const qn_shape by_sample = {3, {qn_sample_parts(twins->exact, twins->batch), -1, shape->dim[1]}};
    return qn_emit_reduce(at, &qn_op_reduce_mean, qn_emit_reshape(at, error, by_sample), rows, 1);
}

/* So that the model without its quantizers, which teaches and judges the other, is still the float model. */
static void note_correction(const qn_block *block, const double *mean_error) {
    qn_node *quantizer = qn_value_made_by(block->layer->in[QN_LAYER_BIAS], &qn_op_fake_quant);
    if (!quantizer) quantizer = block->layer->in[QN_LAYER_WEIGHTS]->producer;
    const qn_attribute *earlier = qn_attribute_find(quantizer, QN_CORRECTION);
    const bool adds = earlier && earlier->tensor->type == QN_F32 && qn_tensor_count(earlier->tensor) == block->channels;
    const qn_value *sum = qn_graph_add_array(quantizer->graph, QN_CORRECTION, "", QN_F32,
                                             (qn_shape){1, {block->channels}}, adds ? earlier->tensor->values : NULL);
    if (!sum->data) return;
    for (int64_t i = 0; i < block->channels; i++) ((float *)sum->data->values)[i] += (float)mean_error[i];
    qn_attribute_set(quantizer, (qn_attribute){QN_CORRECTION, QN_ATTRIBUTE_TENSOR, .tensor = sum->data});
}

/* The corrected bias is a new initializer, since other layers may share the old one. */
static qn_status subtract_from_bias(const qn_block *block, const double *mean_error) {
    enum { BETA = 2 };
    qn_node *owner = block->norm ? block->norm : block->layer;
    const qn_value *old = block->norm ? owner->in[BETA] : qn_layer_parameter(owner, QN_LAYER_BIAS);
    qn_value *bias = qn_graph_add_array(owner->graph, old->name, ".corrected", QN_F32, old->shape, old->data->values);
    QN_TRY(owner->graph->status);
    for (int64_t i = 0; i < block->channels; i++) ((float *)bias->data->values)[i] -= (float)mean_error[i];
    if (!qn_tensor_is_finite(bias->data)) return qn_fail_at(qn_fail(QN_ERR_INVALID, "its output is not finite"), owner);
    note_correction(block, mean_error);
    if (block->norm) qn_property_set(owner->graph, &bias->metadata, QN_KEY_BIAS_CORRECTION, "true");
    if (block->norm)
        qn_node_set_input(owner, BETA, bias);
    else
        qn_layer_set_parameter(owner, QN_LAYER_BIAS, bias);
    return QN_OK;
}

const qn_block_method qn_bias_correction = {.stage = "correcting biases",
                                            .prepare = give_a_bias,
                                            .observe = emit_mean_error,
                                            .update = subtract_from_bias,
                                            .key = QN_KEY_BIAS_CORRECTION,
                                            .value = "empirical"};

static qn_status only_note(const qn_block *block, const double *mean_error) {
    if (block->layer->in[QN_LAYER_BIAS]) note_correction(block, mean_error);
    return block->layer->graph->status;
}

bool qn_lacks_its_corrections(const qn_graph *model) {
    const char *kind = qn_property_get(model->header.metadata, QN_KEY_BIAS_CORRECTION);
    QN_EACH_NODE (node, model)
        if (qn_attribute_find(node, QN_CORRECTION)) return false;
    return kind && strcmp(kind, qn_bias_correction.value) == 0;
}

qn_status qn_job_recover_corrections(const qn_job *job, qn_graph *model) {
    enum { MOST_SAMPLES = 128 };
    qn_block_method method = qn_bias_correction;
    qn_job first = *job;
    first.samples.count = QN_MIN(job->samples.count, MOST_SAMPLES);
    method.stage = "recovering the teacher's biases";
    method.prepare = NULL;
    method.update = only_note;
    return qn_job_run_block_method(&first, model, &method);
}
