/* Operators that exist only between compiling and planning, and so in no file. */
#ifndef QN_OPS_PLAN_OPS_H
#define QN_OPS_PLAN_OPS_H

/* clang-format off */
#define QN_PLAN_OPS(X) \
    X(relayout) X(observe) X(histogram) X(update_range) X(scale_grad) X(optimizer) \
    X(qconv) X(qgemm) X(qmatmul) X(qadd) X(qmul) X(qaverage_pool) X(qglobal_average_pool) \
    X(lookup) X(requantize) X(half_swish) X(exchange) X(unpack)
/* clang-format on */

#endif
