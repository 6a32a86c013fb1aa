/* NVIDIA's TensorRT, which takes symmetric int8 on a layer's inputs, and chooses the type of its result itself. */
#include "quant/target.h"

const qn_target qn_tensorrt_target = {
    .name = "tensorrt",
    .formula = &qn_onnx_formula,
    .calibrator = "mse",
    .has_float_results = true,
    .is_signed = true,
    .allowance = 1,
    .roles = {[QN_KIND_CONVOLUTION] = QN_ROLE_HEAD,
              [QN_KIND_TRANSPOSED_CONVOLUTION] = QN_ROLE_HEAD,
              [QN_KIND_DENSE] = QN_ROLE_HEAD,
              [QN_KIND_PRODUCT] = QN_ROLE_PRODUCT,
              [QN_KIND_SUM] = QN_ROLE_SHORTCUT,
              [QN_KIND_AVERAGE_POOL] = QN_ROLE_ENCLOSED,
              [QN_KIND_MAX_POOL] = QN_ROLE_MOVER,
              [QN_KIND_MOVER] = QN_ROLE_MOVER,
              [QN_KIND_COPIER] = QN_ROLE_MOVER,
              [QN_KIND_CLAMP] = QN_ROLE_CLAMP},
    .features = QN_FEATURE_MIXED_WIDTHS | QN_FEATURE_CALIBRATORS | QN_FEATURE_EQUALIZATION,
    .has_exact_qdq = true,
};
