/* Quantize and Dequantize by Paddle's formulas, whose codes are floats. Each is a short chain of maps, in place. */
#include <math.h>

#include "ops/rules.h"
#include "quant/quantizer.h"

static qn_status check_entries(const qn_value *scale, bool may_be_zero) {
    for (int64_t i = 0; scale && scale->data && i < qn_tensor_count(scale->data); i++) {
        const double entry = qn_tensor_get(scale->data, i);
        if (!(isfinite(entry) && (entry > 0 || (entry == 0 && may_be_zero))))
            return qn_fail(QN_ERR_INVALID, "scale '%s' holds %g", scale->name, entry);
    }
    return QN_OK;
}

/* A scale or zero point with a row for each group of x's rows. */
static qn_status check_groups(const qn_node *node, const qn_value *value) {
    const qn_shape *x = &node->in[QN_IN_X]->shape, *rows = &value->shape;
    const int64_t size = qn_quantizer_get(node).group_size;
    if (x->rank == 2 && rows->rank == 2 && size > 0 && x->dim[0] % size == 0 && x->dim[0] / size == rows->dim[0] &&
        (rows->dim[1] == 1 || rows->dim[1] == x->dim[1]))
        return QN_OK;
    return qn_fail(QN_ERR_INVALID, "'%s' of shape %s does not have a row for each %lld rows of %s", value->name,
                   qn_shape_text(rows).text, (long long)size, qn_shape_text(x).text);
}

static qn_status check_elementwise_scale(const qn_node *node, qn_formula formula) {
    for (int i = QN_IN_SCALE; i <= QN_IN_ZERO && node->in[i]; i++) {
        QN_TRY(qn_expect_type(node->in[i], QN_F32));
        QN_TRY(formula == QN_FORMULA_GROUP ? check_groups(node, node->in[i])
                                           : qn_expect_broadcasts_to(&node->in[i]->shape, &node->in[QN_IN_X]->shape));
    }
    return check_entries(node->in[QN_IN_SCALE], false);
}

qn_status qn_check_float_codes(const qn_node *node) {
    const qn_quantizer quantizer = qn_quantizer_get(node);
    const qn_value *x = node->in[QN_IN_X], *scale = node->in[QN_IN_SCALE], *second = node->in[QN_IN_SECOND_SCALE];
    QN_TRY(qn_expect_type(x, QN_F32));
    QN_TRY(qn_expect_type(scale, QN_F32));
    QN_TRY(qn_expect(second, QN_F32, (qn_shape){1, {1}}));
    if (quantizer.formula == QN_FORMULA_STEP || quantizer.formula == QN_FORMULA_GROUP)
        return check_elementwise_scale(node, quantizer.formula);
    int axis = 0;
    if (quantizer.axis != QN_PER_TENSOR) QN_TRY(qn_resolve_axis(&axis, quantizer.axis, x->shape.rank));
    const int64_t channels = quantizer.axis == QN_PER_TENSOR ? 1 : x->shape.dim[axis];
    if (qn_shape_count(&scale->shape) != channels)
        return qn_fail(QN_ERR_INVALID, "its scale '%s' needs %lld entries", scale->name, (long long)channels);
    QN_TRY(check_entries(scale, !quantizer.eager));
    return check_entries(second, true);
}

typedef struct chain {
    qn_lowering *lowering;
    const qn_node *node;
    qn_quantizer quantizer;
    qn_value *source; /* x for the first map, then the output itself */
    qn_shape shape;   /* x's, or with groups [groups, rows in one, columns] */
} chain;

static qn_strides strides_of_operand(const chain *c, const qn_value *value) {
    qn_strides strides = {{0}};
    if (!value || qn_value_count(value) == 1) return strides;
    if (c->quantizer.formula == QN_FORMULA_STEP) return qn_strides_broadcast(value, &c->shape);
    if (c->quantizer.formula == QN_FORMULA_GROUP)
        return (qn_strides){{value->shape.dim[1], 0, value->shape.dim[1] > 1}};
    strides.of[c->quantizer.axis] = 1;
    return strides;
}

/* The operand is the node's input in that slot; -1 gives none. */
static void apply(chain *c, int op, int slot, float alpha, float beta) {
    qn_value *y = c->node->out[0], *operand = slot >= 0 ? c->node->in[slot] : NULL;
    if (slot >= 0 && !operand) return;
    const qn_strides operands[] = {qn_strides_of(&c->shape, y->layout), strides_of_operand(c, operand)};
    const qn_map_params params = {qn_walk_over(&c->shape, y->layout, operands, 2), op, alpha, beta};
    QN_LOWER(c->lowering, MAP, .map = params, y, c->source, operand);
    c->source = y;
}

static void quantize(chain *c) {
    static const int rounding[] = {[QN_FORMULA_EVEN] = QN_MAP_ROUND_EVEN,
                                   [QN_FORMULA_AWAY] = QN_MAP_ROUND_AWAY,
                                   [QN_FORMULA_E4M3] = QN_MAP_ROUND_E4M3,
                                   [QN_FORMULA_E5M2] = QN_MAP_ROUND_E5M2};
    const qn_formula formula = c->quantizer.formula;
    const float qmin = c->quantizer.bounds.qmin, qmax = c->quantizer.bounds.qmax;
    if (formula != QN_FORMULA_STEP && formula != QN_FORMULA_GROUP) {
        if (c->quantizer.eager) {
            apply(c, QN_MAP_AFFINE, -1, qmax, 0);
            apply(c, QN_MAP_DIV, QN_IN_SCALE, 0, 0);
        } else {
            apply(c, formula == QN_FORMULA_AWAY ? QN_MAP_LEVELS_CLIPPED : QN_MAP_LEVELS, QN_IN_SCALE, qmax, 0);
        }
        apply(c, rounding[formula], -1, qmin, qmax);
        return;
    }
    apply(c, QN_MAP_DIV, QN_IN_SCALE, 0, 0);
    if (formula == QN_FORMULA_GROUP) apply(c, QN_MAP_AFFINE, -1, qmax, 0);
    apply(c, QN_MAP_ROUND_EVEN, -1, -INFINITY, INFINITY);
    apply(c, QN_MAP_ADD, QN_IN_ZERO, 0, 0);
    apply(c, QN_MAP_CLIP, -1, qmin, qmax);
}

static void dequantize(chain *c) {
    const qn_formula formula = c->quantizer.formula;
    const float divisor = qn_get_float(c->node, "max_range", c->quantizer.bounds.qmax);
    const bool divides_first = formula == QN_FORMULA_GROUP || c->quantizer.eager;
    if (formula == QN_FORMULA_STEP || formula == QN_FORMULA_GROUP) apply(c, QN_MAP_SUB, QN_IN_ZERO, 0, 0);
    if (divides_first) apply(c, QN_MAP_DIVIDE_BY, -1, divisor, 0);
    apply(c, QN_MAP_MUL, QN_IN_SCALE, 0, 0);
    if (divides_first || formula == QN_FORMULA_STEP) return;
    apply(c, QN_MAP_MUL, QN_IN_SECOND_SCALE, 0, 0);
    apply(c, QN_MAP_DIVIDE_BY, -1, divisor, 0);
}

qn_status qn_lower_float_codes(qn_lowering *lowering, const qn_node *node) {
    chain c = {lowering, node, qn_quantizer_get(node), node->in[QN_IN_X], node->in[QN_IN_X]->shape};
    if (c.quantizer.only_observer) return qn_lower_view(lowering, node);
    if (c.quantizer.formula == QN_FORMULA_GROUP) {
        const int64_t groups = node->in[QN_IN_SCALE]->shape.dim[0];
        c.shape = (qn_shape){3, {groups, c.shape.dim[0] / groups, c.shape.dim[1]}};
    }
    (node->op->lower == qn_op_quantize.lower ? quantize : dequantize)(&c);
    return QN_OK;
}
