/* OpenVINO's CPU plugin, and the passes with which OpenVINO compresses weights. */
#include "quant/target.h"

#include "targets/openvino/openvino.h"

static qn_status compress_quantizers(qn_outcomes *outcomes, qn_graph *graph, const qn_options *options) {
    QN_TRY(qn_openvino_restore_casts(graph));
    return qn_openvino_compress_quantized(outcomes, graph, options);
}

static qn_status compress_quantized(qn_graph *graph, const qn_options *options) {
    QN_TRY(qn_compression_check_skip(graph, options));
    return qn_openvino_compress_quantized(&(qn_outcomes){0}, graph, options);
}

static const qn_named_pass passes[] = {
    {"openvino_compress_quantized", NULL, compress_quantized},
    {"openvino_quantize_data", NULL, qn_openvino_quantize_data},
    {"openvino_dequantize_data", NULL, qn_openvino_dequantize_data},
    {"openvino_remove_casts", qn_openvino_remove_casts, NULL},
    {"openvino_restore_casts", qn_openvino_restore_casts, NULL},
    {"openvino_strict_precision", qn_openvino_strict_precision, NULL},
    {"openvino_optimize_zero_points", qn_optimize_zero_points, NULL},
    {"openvino_clean_up", qn_fold_uncompressed, NULL},
    {"openvino_fold_all", qn_fold_everything, NULL},
    {NULL, NULL, NULL},
};

const qn_target qn_openvino_target = {
    .name = "openvino",
    .formula = &qn_onnx_formula,
    .calibrator = "mse",
    .has_float_results = true,
    .allowance = 1,
    .roles = {[QN_KIND_CONVOLUTION] = QN_ROLE_HEAD,
              [QN_KIND_TRANSPOSED_CONVOLUTION] = QN_ROLE_HEAD,
              [QN_KIND_DENSE] = QN_ROLE_HEAD,
              [QN_KIND_PRODUCT] = QN_ROLE_PRODUCT,
              [QN_KIND_SUM] = QN_ROLE_OPERANDS,
              [QN_KIND_AVERAGE_POOL] = QN_ROLE_OPERANDS,
              [QN_KIND_MAX_POOL] = QN_ROLE_MOVER,
              [QN_KIND_MOVER] = QN_ROLE_MOVER,
              [QN_KIND_COPIER] = QN_ROLE_MOVER,
              [QN_KIND_CLAMP] = QN_ROLE_CLAMP},
    .pairing = QN_PAIRING_ONEDNN,
    .features = QN_FEATURE_MIXED_WIDTHS | QN_FEATURE_CALIBRATORS | QN_FEATURE_EQUALIZATION,
    .has_exact_qdq = true,
    .gathers_codes = true,
    .passes = passes,
    .compress_quantizers = compress_quantizers,
    .finish_compression = qn_openvino_strict_precision,
};
