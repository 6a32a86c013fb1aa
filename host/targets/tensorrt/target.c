/* NVIDIA's TensorRT, which takes symmetric int8 or fp8 on a layer's inputs. It computes everything else in the types
 * that the file states. */
#include "targets/tensorrt/tensorrt.h"

static qn_status check_fp8_options(const qn_options *options) {
    const char *refused = qn_option_int(options, "weight-bits") != 8      ? "weight-bits"
                          : qn_option_int(options, "act-bits") != 8       ? "act-bits"
                          : qn_option_is(options, "reduce-range", "true") ? "reduce-range"
                                                                          : NULL;
    return refused ? qn_fail(QN_ERR_UNSUPPORTED, "fp8 codes have 8 bits, so %s needs int8", refused) : QN_OK;
}

const qn_target qn_tensorrt_fp8_target = {
    .name = "tensorrt",
    .formula = &qn_fp8_formula,
    .calibrator = "minmax",
    .has_float_results = true,
    .allowance = 1,
    .roles =
        {[QN_KIND_CONVOLUTION] = QN_ROLE_HEAD, [QN_KIND_DENSE] = QN_ROLE_HEAD, [QN_KIND_PRODUCT] = QN_ROLE_PRODUCT},
    .features = QN_FEATURE_CALIBRATORS,
    .has_exact_qdq = true,
    .halves = QN_HALVES_KEPT,
    .check_options = check_fp8_options,
    .place = qn_tensorrt_place_fp8,
};

const qn_target qn_tensorrt_target = {
    .name = "tensorrt",
    .in_fp8 = &qn_tensorrt_fp8_target,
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
    .halves = QN_HALVES_KEPT,
};
