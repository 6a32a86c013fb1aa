#ifndef QN_OPS_ROUND_TO_HALF_H
#define QN_OPS_ROUND_TO_HALF_H

#include "ops/op.h"

#define QN_GREATEST_HALF 65504.0F
/* The least magnitude that rounds to infinity. */
#define QN_HALF_OVERFLOW 65520.0F

typedef enum qn_half_rule {
    QN_HALF_AS_CAST,   /* to the nearest, with ties to even, and beyond the range to infinity */
    QN_HALF_UNBOUNDED, /* the same, as if the range had no end */
    /* To a finite and positive value. A subnormal one has few bits, so it is rounded up, and its range is not cut. */
    QN_HALF_AS_SCALE
} qn_half_rule;

/* Adds a node, still without its output, that rounds float32 values to those of float16. It has no gradient, and no
 * file can hold it. */
qn_node *qn_emit_round_to_half(qn_cursor at, qn_value *x, qn_half_rule rule);

#endif
