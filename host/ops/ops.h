/* Every operator, and what passes need to know about some of them. */
#ifndef QN_OPS_OPS_H
#define QN_OPS_OPS_H

#include "kernels/params.h"
#include "ops/op.h"

/* clang-format off */
/* Operators that a file may hold: ONNX's, then those of our domain, which docs/formats.md describes. */
#define QN_FILE_OPS(X) \
    X(add) X(sub) X(mul) X(div) X(sqrt) \
    X(relu) X(clip) X(sigmoid) X(hard_sigmoid) X(hard_swish) \
    X(constant) X(shape) X(identity) X(reshape) X(flatten) X(squeeze) X(unsqueeze) X(transpose) X(concat) \
    X(reduce_mean) X(reduce_sum) X(softmax) \
    X(conv) X(gemm) X(matmul) X(max_pool) X(average_pool) X(global_average_pool) X(batch_norm) \
    X(quantize_linear) X(dequantize_linear) \
    X(fake_quant) X(quantize) X(dequantize) X(mobile_quantize) X(mobile_dequantize) X(mask) \
    X(weight_scale) X(abs_max) X(update_threshold) X(batch_matmul) \
    X(affine) X(cross_entropy) X(live_batch_norm) X(moving_average) \
    X(clip_grad) X(sigmoid_grad) X(hard_sigmoid_grad) X(hard_swish_grad) X(transpose_grad) X(concat_grad) \
    X(reduce_like) X(reduce_mean_grad) X(reduce_sum_grad) X(conv_grad_input) X(conv_grad_weight) \
    X(max_pool_grad) X(average_pool_grad) X(global_average_pool_grad) X(live_batch_norm_grad)

/* Operators that exist only between compiling and planning. */
#define QN_PLAN_OPS(X) \
    X(relayout) X(observe) X(update_range) X(optimizer) \
    X(qconv) X(qgemm) X(qadd) X(qmul) X(qaverage_pool) X(qglobal_average_pool) X(lookup)
/* clang-format on */

#define QN_DECLARE_OP(name) extern const qn_op qn_op_##name;
QN_FILE_OPS(QN_DECLARE_OP)
QN_PLAN_OPS(QN_DECLARE_OP)

/* Inputs of FakeQuant, Quantize and Dequantize. Only an observed FakeQuant has a range, and only the Dequantize of a
 * product of Paddle's codes a second scale. */
enum { QN_IN_X, QN_IN_SCALE, QN_IN_ZERO, QN_IN_RANGE, QN_IN_SECOND_SCALE = QN_IN_RANGE };
/* Outputs of whatever quantizes: see the output stage in device/kernels.h. */
enum { QN_OUT_Y, QN_OUT_PASS, QN_OUT_SEEN, QN_OUT_SUMS };
/* Outputs of CrossEntropy. */
enum { QN_OUT_LOSSES, QN_OUT_RANKS, QN_OUT_GRADIENT };
/* Inputs of the integer operators: the output's quantizer, then the codes of each operand with theirs. Layers have
 * weights and a bias as their second operand; the bias's scale is only there to be checked. */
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
enum { QN_INT_BIAS = QN_INT_B_ZERO, QN_INT_BIAS_SCALE };

/* ONNX's defaults for batch normalization. */
#define QN_NORM_EPSILON 1e-5F
#define QN_NORM_MOMENTUM 0.9F

/* The bounds of a Relu or Clip whose shapes are known. */
void qn_clamp_bounds(const qn_node *node, float *low, float *high);
/* Which axes a ReduceMean or ReduceSum of an input of that rank sums over. */
qn_status qn_reduced_axes(bool reduced[QN_MAX_RANK], const qn_node *node, int rank);

#endif
