/* The operators that passes name, and what passes need to know about some of them. */
#ifndef QN_OPS_OPS_H
#define QN_OPS_OPS_H

#include "device/kernels.h"
#include "ops/op.h"

/* Declared here so that any file can emit them or look for them. A new operator needs no line until one does. */
extern const qn_op qn_op_add, qn_op_sub, qn_op_mul, qn_op_div, qn_op_sqrt, qn_op_relu, qn_op_clip, qn_op_sigmoid,
    qn_op_hard_sigmoid, qn_op_hard_swish, qn_op_exp, qn_op_erf, qn_op_tanh, qn_op_leaky_relu, qn_op_swish, qn_op_gelu,
    qn_op_constant, qn_op_shape, qn_op_identity, qn_op_reshape, qn_op_flatten, qn_op_squeeze, qn_op_unsqueeze,
    qn_op_transpose, qn_op_concat, qn_op_reduce_mean, qn_op_reduce_sum, qn_op_softmax, qn_op_conv, qn_op_gemm,
    qn_op_matmul, qn_op_max_pool, qn_op_average_pool, qn_op_global_average_pool, qn_op_batch_norm, qn_op_neg, qn_op_pow,
    qn_op_log, qn_op_floor, qn_op_ceil, qn_op_round, qn_op_reciprocal, qn_op_prelu, qn_op_min, qn_op_max, qn_op_mod,
    qn_op_equal, qn_op_less, qn_op_less_or_equal, qn_op_greater, qn_op_greater_or_equal, qn_op_is_nan, qn_op_and,
    qn_op_or, qn_op_not, qn_op_where, qn_op_constant_of_shape, qn_op_range, qn_op_slice, qn_op_split, qn_op_expand,
    qn_op_pad, qn_op_gather, qn_op_log_softmax, qn_op_layer_norm, qn_op_conv_transpose, qn_op_dynamic_quantize_linear,
    qn_op_conv_integer, qn_op_matmul_integer, qn_op_cast, qn_op_quantize_linear, qn_op_dequantize_linear,
    qn_op_fake_quant, qn_op_quantize, qn_op_dequantize, qn_op_mask, qn_op_weight_scale, qn_op_packed_range,
    qn_op_abs_max, qn_op_update_threshold, qn_op_batch_matmul, qn_op_affine, qn_op_cross_entropy, qn_op_live_batch_norm,
    qn_op_moving_average, qn_op_level_slope, qn_op_clip_grad, qn_op_sigmoid_grad, qn_op_hard_sigmoid_grad,
    qn_op_hard_swish_grad, qn_op_transpose_grad, qn_op_concat_grad, qn_op_reduce_like, qn_op_reduce_mean_grad,
    qn_op_reduce_sum_grad, qn_op_conv_grad_input, qn_op_conv_grad_weight, qn_op_dense_grad_input,
    qn_op_dense_grad_weight, qn_op_gelu_grad, qn_op_slice_grad, qn_op_pad_grad, qn_op_gather_grad,
    qn_op_layer_norm_grad, qn_op_conv_transpose_grad_input, qn_op_conv_transpose_grad_weight, qn_op_max_pool_grad,
    qn_op_average_pool_grad, qn_op_global_average_pool_grad, qn_op_live_batch_norm_grad;
/* These exist only between compiling and planning, and so in no file. */
extern const qn_op qn_op_relayout, qn_op_observe, qn_op_histogram, qn_op_update_range, qn_op_scale_grad,
    qn_op_optimizer, qn_op_qconv, qn_op_qgemm, qn_op_qmatmul, qn_op_qadd, qn_op_qmul, qn_op_qaverage_pool,
    qn_op_qglobal_average_pool, qn_op_lookup, qn_op_lookup_grad, qn_op_requantize, qn_op_half_swish, qn_op_all_reduce,
    qn_op_unpack;
/* What ConvInteger and MatMulInteger are compiled to. */
extern const qn_op qn_op_conv_sums, qn_op_matmul_sums;

/* Inputs of FakeQuant, Quantize and Dequantize. Only an observed FakeQuant has a range, and only the Dequantize of a
 * product of codes that are held in floats has a second scale. */
enum { QN_IN_X, QN_IN_SCALE, QN_IN_ZERO, QN_IN_RANGE, QN_IN_SECOND_SCALE = QN_IN_RANGE };
/* Inputs of a quantizer that is given limits instead of a scale. */
enum { QN_FQ_X, QN_FQ_INPUT_LOW, QN_FQ_INPUT_HIGH, QN_FQ_OUTPUT_LOW, QN_FQ_OUTPUT_HIGH, QN_FQ_INPUTS };
/* Outputs of whatever quantizes: see the epilogue in device/kernels.h. */
enum { QN_OUT_Y, QN_OUT_MASK, QN_OUT_SEEN, QN_OUT_SUMS };
/* Outputs of CrossEntropy. */
enum { QN_OUT_LOSSES, QN_OUT_RANKS, QN_OUT_GRADIENT };
/* Inputs of the integer operators: the output's quantizer, then the codes of each operand with theirs. Layers have
 * weights and a bias as their second operand; the bias's scale and the weights' zero point are only there to be
 * checked. */
enum {
    QN_INT_Y_SCALE,
    QN_INT_Y_ZERO,
    QN_INT_A,
    QN_INT_A_SCALE,
    QN_INT_A_ZERO,
    QN_INT_B,
    QN_INT_B_SCALE,
    QN_INT_B_ZERO
};
enum { QN_INT_BIAS = QN_INT_B_ZERO, QN_INT_BIAS_SCALE, QN_INT_W_ZERO };

/* ONNX's defaults for batch normalization. */
#define QN_NORM_EPSILON 1e-5F
#define QN_NORM_MOMENTUM 0.9F

/* An initializer or a Constant's result. Shape arithmetic has contents too, but only for the shapes last inferred. */
static inline bool qn_value_is_literal(const qn_value *value) {
    return qn_value_is_initializer(value) || qn_value_made_by(value, &qn_op_constant);
}
/* A literal's contents, also before shapes are inferred. NULL for any other value, or for none. */
static inline const qn_tensor *qn_literal_contents(const qn_value *value) {
    if (!value || !qn_value_is_literal(value)) return NULL;
    return !value->data && value->producer->attributes ? value->producer->attributes->tensor : value->data;
}
/* Whether it is part of the compressed form of weights: a Cast of constant codes, or the Sub or the Mul after it. */
bool qn_decompresses(const qn_node *node);
qn_value *qn_emit_cast(qn_cursor at, qn_value *x, qn_type type);
/* The level of x between limits, from 0 to `steps`, with each operation rounded to the float type `arithmetic`. */
double qn_level_of(qn_type arithmetic, double x, double input_low, double input_high, double steps);

/* Whether a QuantizeLinear or DequantizeLinear whose shapes are known can become our Quantize or Dequantize. */
bool qn_linear_has_kernel(const qn_node *node);
/* Makes a MatMul-like node with an operand of rank 1 a product of matrices. Tells whether it had one. */
bool qn_expand_vector_product(qn_node *node);
/* Refuses `values` for a graph input if a Gather would take one of them as an index that is out of range. */
qn_status qn_check_input_indices(const qn_value *input, const void *values);
/* False for an input whose values that never looks at. */
bool qn_may_hold_indices(const qn_value *value);

/* The bounds of a Relu or Clip whose shapes are known. */
void qn_clamp_bounds(const qn_node *node, float *low, float *high);
/* The line alpha * x + beta that a HardSigmoid or a HardSwish clips to [0, 1]. */
void qn_hard_sigmoid_line(const qn_node *node, float *alpha, float *beta);
/* Which axes a ReduceMean or ReduceSum of an input of that rank sums over. */
qn_status qn_reduced_axes(bool reduced[QN_MAX_RANK], const qn_node *node, int rank);

#endif
