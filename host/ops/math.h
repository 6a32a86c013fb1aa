/* The mathematical operators that decompositions and gradient rules emit, beyond those of ops.h. */
#ifndef QN_OPS_MATH_H
#define QN_OPS_MATH_H

#include "ops/ops.h"

/* qn_emit_reduce takes any of the Reduce operators. */
extern const qn_op qn_op_abs, qn_op_sin, qn_op_cos, qn_op_atan, qn_op_softplus, qn_op_bit_cast, qn_op_cast_like,
    qn_op_eye_like, qn_op_reduce_max, qn_op_reduce_min, qn_op_reduce_prod, qn_op_reduce_l2, qn_op_reduce_sum_square,
    qn_op_arg_max, qn_op_arg_min, qn_op_top_k, qn_op_cum_sum, qn_op_cum_prod, qn_op_gather_elements, qn_op_gather_nd,
    qn_op_scatter_elements, qn_op_scatter_nd;
/* exp(x) - 1 and log(1 + x), with all their digits near 0. These are only ever parts, and so in no file. */
extern const qn_op qn_op_expm1, qn_op_log1p;
/* The greatest finite magnitude of floats. Only jobs emit it. */
extern const qn_op qn_op_reduce_abs_max;

/* The fields of an operator that is a function of one float, made of elementwise parts. */
#define QN_FUNCTION_OF_PARTS(rule, more_flags)                                                                         \
    .min_inputs = 1, .max_inputs = 1, .max_outputs = 1, .flags = QN_OP_ELEMENTWISE | (more_flags),                     \
    .infer = qn_infer_map, QN_DIFFERENTIABLE_PARTS(rule, QN_SLOT(0))

static inline qn_value *qn_emit_float(qn_cursor at, double value) { return qn_emit_scalar(at, QN_F32, value); }

static inline qn_value *qn_emit_zeros_like(qn_cursor at, qn_value *x) {
    return QN_EMIT(at, expand, qn_emit_float(at, 0), QN_EMIT(at, shape, x));
}

/* Where a float tensor is 0. */
static inline qn_value *qn_emit_is_zero(qn_cursor at, qn_value *x) {
    return QN_EMIT(at, equal, x, qn_emit_float(at, 0));
}

/* x, negated where the condition holds. Unlike Abs, it has a slope at 0. */
static inline qn_value *qn_emit_negated_where(qn_cursor at, qn_value *condition, qn_value *x) {
    return QN_EMIT(at, where, condition, QN_EMIT(at, neg, x), x);
}

/* The root that ends a norm. A norm of zeros gets the slope 0, as in PyTorch, where the root has an infinite one. */
qn_value *qn_emit_root(qn_cursor at, qn_value *sum, int64_t degree);

#endif
