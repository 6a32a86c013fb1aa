/* ONNX Runtime's CPU provider, which fuses Dequantize, operator and Quantize into one integer kernel. */
#include "quant/target.h"

#include "targets/ort/ort.h"

const qn_target qn_ort_target = {
    .name = "ort",
    .formula = &qn_onnx_formula,
    .calibrator = "mse",
    .allowance = 1,
    .roles = {[QN_KIND_CONVOLUTION] = QN_ROLE_LAYER,
              [QN_KIND_TRANSPOSED_CONVOLUTION] = QN_ROLE_LAYER,
              [QN_KIND_DENSE] = QN_ROLE_HEAD,
              [QN_KIND_PRODUCT] = QN_ROLE_PRODUCT,
              [QN_KIND_SUM] = QN_ROLE_FOLLOWER,
              [QN_KIND_SCALING] = QN_ROLE_FOLLOWER,
              [QN_KIND_AVERAGE_POOL] = QN_ROLE_FOLLOWER,
              [QN_KIND_ACTIVATION] = QN_ROLE_FOLLOWER,
              [QN_KIND_MAX_POOL] = QN_ROLE_MOVER,
              [QN_KIND_MOVER] = QN_ROLE_MOVER,
              [QN_KIND_COPIER] = QN_ROLE_MOVER,
              [QN_KIND_JOIN] = QN_ROLE_JOIN,
              [QN_KIND_CLAMP] = QN_ROLE_CLAMP},
    .pairing = QN_PAIRING_MLAS,
    .features = QN_FEATURE_MIXED_WIDTHS | QN_FEATURE_CALIBRATORS | QN_FEATURE_EQUALIZATION | QN_FEATURE_DYNAMIC |
                QN_FEATURE_WEIGHT_ONLY,
    .has_exact_qdq = true,
    .gathers_codes = true,
    .halves = QN_HALVES_STORED, /* it has few float16 kernels on a CPU, and no integer ones with such scales */
    .before_export = qn_ort_keep_movers_on_codes,
    .warn = qn_ort_warn,
    .runtime = &qn_onnx_runtime,
};
