/* Abs. It has no kernel of its own. */
#include "ops/decomposition.h"

static qn_value *emit_abs(qn_cursor at, qn_value *x) {
    const bool is_integer = !qn_type_is_float(x->type);
    if (is_integer && !qn_type_holds(x->type, -1)) return QN_EMIT(at, identity, x);
    qn_value *negated = QN_EMIT(at, neg, x);
    if (is_integer) return QN_EMIT(at, max, x, negated);
    /* Unlike a maximum, this sum is +0 for either zero, and has the slope 0 there. */
    qn_value *above_zero = QN_EMIT(at, relu, x);
    return QN_EMIT(at, add, above_zero, QN_EMIT(at, relu, negated));
}

static qn_status decompose_abs(qn_value **y, qn_cursor at, const qn_node *node) {
    y[0] = emit_abs(at, node->in[0]);
    return QN_OK;
}

QN_FILE_OP(abs) = {
    .name = "Abs",
    .kind = QN_KIND_ACTIVATION,
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = QN_OP_ELEMENTWISE | QN_OP_NEVER_NEGATIVE | QN_OP_HOMOGENEOUS,
    QN_DECOMPOSITION(decompose_abs),
};
