/* TensorRT's own fp8 quantizers, which NVIDIA's exporters for PyTorch write. Each is ONNX's operator of that name. */
#include "ops/ops.h"

static qn_status respell(qn_node *node) {
    const bool quantizes = node->op->variant;
    const qn_value *scale = node->in[QN_IN_SCALE];
    const qn_tensor *scales = qn_literal_contents(scale);
    const qn_shape shape = scales ? scales->shape : (qn_shape){0};
    qn_node_set_op(node, quantizes ? &qn_op_quantize_linear : &qn_op_dequantize_linear);
    qn_node_set_input(node, QN_IN_ZERO,
                      qn_graph_add_array(node->graph, scale->name, ".zero_point", QN_F8E4M3, shape, NULL));
    return node->graph->status;
}

#define FP8_QUANTIZER                                                                                                  \
    .domain = "trt", .min_inputs = 2, .max_inputs = 2, .max_outputs = 1, .attributes = "axis:i",                       \
    .flags = QN_OP_QUANTIZATION, .rewrite = respell

QN_FILE_OP(trt_quantize) = {.name = "TRT_FP8QuantizeLinear", .variant = true, FP8_QUANTIZER};
QN_FILE_OP(trt_dequantize) = {.name = "TRT_FP8DequantizeLinear", FP8_QUANTIZER};
