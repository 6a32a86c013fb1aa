/* The range rule of dynamic quantization, which finds a scale and a zero point from each run's own values. */
#ifndef QN_OPS_DYNAMIC_RANGE_H
#define QN_OPS_DYNAMIC_RANGE_H

#include "ops/ops.h"

extern const qn_op qn_op_dynamic_range;

/* Outputs of DynamicRange. The last one is for its own use. */
enum { QN_RANGE_SCALE, QN_RANGE_ZERO, QN_RANGE_SEEN };

/* `scale` may be NULL. */
static inline bool qn_is_dynamic_scale(const qn_value *scale) { return qn_value_made_by(scale, &qn_op_dynamic_range); }

/* Whether it is a quantizer, or a half of one, whose range is dynamic. `node` may be NULL. */
static inline bool qn_has_dynamic_range(const qn_node *node) {
    return node && node->op && node->op->flags & QN_OP_QUANTIZATION && qn_is_dynamic_scale(node->in[QN_IN_SCALE]);
}

#endif
