/* Checking a quantizer's scales against the tensor that they are for. */
#include <inttypes.h>
#include <math.h>

#include "ops/quantizer_rules.h"
#include "quant/groups.h"

static qn_status check_entries(const qn_value *scale, bool may_be_zero) {
    const int64_t count = scale && scale->data ? qn_tensor_count(scale->data) : 0;
    for (int64_t i = 0; i < count; i++) {
        const double entry = qn_tensor_get(scale->data, i);
        if (!(isfinite(entry) && (entry > 0 || (entry == 0 && may_be_zero))))
            return qn_fail(QN_ERR_INVALID, "scale '%s' holds %g; scales are finite and positive", scale->name, entry);
    }
    return QN_OK;
}

/* `value` is a scale or a zero point, here and below. */
static qn_status check_channels(const qn_value *value, const qn_shape *x, int64_t axis, bool per_tensor) {
    int resolved = 0;
    if (!per_tensor) QN_TRY(qn_resolve_axis(&resolved, axis, x->rank));
    const int64_t channels = per_tensor ? 1 : x->dim[resolved];
    if (!value || qn_shape_count(&value->shape) == channels) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "'%s' needs %" PRId64 " entries", value->name, channels);
}

static qn_status check_blocks(const qn_value *value, const qn_shape *x, int64_t size) {
    const qn_shape *rows = &value->shape;
    if (x->rank == 2 && rows->rank == 2 && size > 0 && x->dim[0] % size == 0 && x->dim[0] / size == rows->dim[0] &&
        (rows->dim[1] == 1 || rows->dim[1] == x->dim[1]))
        return QN_OK;
    return qn_fail(QN_ERR_INVALID, "'%s' of shape %s does not have a row for each %" PRId64 " rows of %s", value->name,
                   qn_shape_text(rows).text, size, qn_shape_text(x).text);
}

static qn_status check_groups(const qn_value *value, const qn_shape *x, int64_t size) {
    if (x->rank != 2 || size < 1)
        return qn_fail(QN_ERR_INVALID, "%s has no rows to split into groups of %" PRId64, qn_shape_text(x).text, size);
    return qn_expect(value, QN_F32, (qn_shape){2, {x->dim[0], qn_count_groups(x->dim[1], size)}});
}

static qn_status check_granularity(const qn_value *value, const qn_shape *x, const qn_quantizer *quantizer) {
    if (!value) return QN_OK;
    switch (quantizer->formula->granularity) {
    case QN_GRANULARITY_BLOCK: return check_blocks(value, x, quantizer->block_size);
    case QN_GRANULARITY_GROUP: return check_groups(value, x, quantizer->block_size);
    case QN_GRANULARITY_BROADCAST: return qn_expect_broadcasts_to(&value->shape, x);
    default: return check_channels(value, x, quantizer->axis, quantizer->axis == QN_PER_TENSOR);
    }
}

qn_status qn_check_scaling(const qn_node *node, const qn_quantizer *quantizer) {
    const qn_formula *formula = quantizer->formula;
    const qn_shape *x = &node->in[QN_IN_X]->shape;
    if (formula->scaling == QN_SCALING_LIMITS) {
        for (int i = QN_FQ_INPUT_LOW; i < QN_FQ_INPUTS; i++) QN_TRY(check_granularity(node->in[i], x, quantizer));
        return QN_OK;
    }
    const qn_value *scale = node->in[QN_IN_SCALE], *zero = formula->has_zero_point ? node->in[QN_IN_ZERO] : NULL;
    QN_TRY(qn_expect_type(scale, QN_F32));
    const bool has_groups = formula->granularity == QN_GRANULARITY_GROUP;
    QN_TRY(qn_expect_type(zero, formula->has_float_codes || has_groups ? QN_F32 : QN_I32));
    QN_TRY(check_granularity(scale, x, quantizer));
    QN_TRY(check_granularity(zero, x, quantizer));
    /* The threshold of a tensor of zeros is 0, which only a formula that does not divide by it can take. */
    QN_TRY(check_entries(scale, !qn_divides_by_scale(formula) && !quantizer->eager));
    if (node->op->variant != QN_FROM_CODES) return QN_OK;
    if (has_groups) QN_TRY(qn_expect_type(node->in[QN_IN_X], QN_U8));
    const qn_value *second = node->in[QN_IN_SECOND_SCALE];
    if (second && !formula->has_float_codes) return qn_fail(QN_ERR_INVALID, "it has a second scale");
    QN_TRY(qn_expect(second, QN_F32, (qn_shape){1, {1}}));
    return check_entries(second, true);
}

qn_status qn_check_scale(const qn_node *node, int64_t axis, bool per_tensor, qn_type zero_type) {
    QN_TRY(qn_expect_type(node->in[QN_IN_SCALE], QN_F32));
    QN_TRY(qn_expect_type(node->in[QN_IN_ZERO], zero_type));
    for (int i = QN_IN_SCALE; i <= QN_IN_ZERO; i++)
        QN_TRY(check_channels(node->in[i], &node->in[QN_IN_X]->shape, axis, per_tensor));
    return check_entries(node->in[QN_IN_SCALE], false);
}
