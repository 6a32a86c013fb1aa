/* Cast. Devices compute in float32, so one that changes the type must be of a constant. */
#include <inttypes.h>

#include "ops/rules.h"

static qn_status infer_cast(qn_node *node) {
    const int64_t to = qn_get_int(node, "to", QN_TYPE_NONE);
    if (!qn_attribute_find(node, "to")) return qn_fail(QN_ERR_INVALID, "it needs the attribute 'to'");
    if (to < 0 || to > INT8_MAX || !qn_type_size((qn_type)to))
        return qn_fail(QN_ERR_UNSUPPORTED, "element type %" PRId64 " is not supported", to);
    qn_infer_set(node->out[0], (qn_type)to, node->in[0]->shape);
    return QN_OK;
}

static qn_status lower_cast(qn_lowering *lowering, const qn_node *node) {
    const qn_value *x = node->in[0], *y = node->out[0];
    if (x->type == y->type) return qn_lower_view(lowering, node);
    return qn_fail(QN_ERR_UNSUPPORTED, "a Cast from %s to %s is supported only of constants, and '%s' is not one",
                   qn_type_name(x->type), qn_type_name(y->type), x->name);
}

static double unchanged(const double *operand, const void *context) {
    (void)context;
    return operand[0];
}

static qn_status compute_cast(qn_node *node) {
    if (node->in[0]->type != node->out[0]->type) return qn_compute_elements(node, unchanged, NULL);
    qn_value_set_data(node->out[0], node->in[0]->data);
    return QN_OK;
}

const qn_op qn_op_cast = {
    .name = "Cast",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .attributes = "to:i saturate:i round_mode:s", /* the last two concern 8-bit floats only */
    .layout = QN_NEEDS_SAME,
    .infer = infer_cast,
    .lower = lower_cast,
    .compute = compute_cast,
};

qn_value *qn_emit_cast(qn_cursor at, qn_value *x, qn_type type) {
    qn_value *y = QN_EMIT(at, cast, x);
    qn_set_int(y->producer, "to", type);
    return y;
}

bool qn_decompresses(const qn_node *node) {
    if (node->op == &qn_op_mul) node = node->in[0]->producer;
    if (node && node->op == &qn_op_sub) node = node->in[0]->producer;
    return node && node->op == &qn_op_cast && qn_value_is_literal(node->in[0]) && qn_type_is_code(node->in[0]->type);
}
