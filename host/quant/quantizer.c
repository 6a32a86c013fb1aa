#include "quant/quantizer.h"

#include <math.h>
#include <string.h>

#include "graph/attribute.h"

/* The greatest float below 2^31: codes are clamped as floats. */
#define INT32_LIMIT 2147483520.0F

enum { LEAST_BITS = 2, MOST_BITS = 16, DEFAULT_BLOCK_SIZE = 128, ZERO_POINT_INPUT = 2 };

qn_quantizer qn_quantizer_of_type(qn_type type) {
    qn_quantizer quantizer = {.formula = &qn_onnx_formula,
                              .type = type,
                              .bounds = {-INT32_LIMIT, INT32_LIMIT, -INFINITY, INFINITY},
                              .axis = QN_PER_TENSOR};
    if (type != QN_I32) {
        quantizer.bounds.qmin = type == QN_I8 ? INT8_MIN : 0;
        quantizer.bounds.qmax = type == QN_I8 ? INT8_MAX : UINT8_MAX;
    }
    return quantizer;
}

qn_quantizer qn_quantizer_of_formula(const qn_formula *formula, int bits) {
    static const float greatest[] = {[QN_FORMAT_E4M3] = 448, [QN_FORMAT_E5M2] = 57344};
    qn_quantizer quantizer = qn_quantizer_of_type(QN_U8);
    quantizer.formula = formula;
    if (!formula->has_float_codes) return quantizer;
    const bool is_integer = formula->element == QN_FORMAT_INTEGER;
    const float qmax = is_integer ? ldexpf(1, bits - 1) - 1 : greatest[formula->element];
    quantizer.type = QN_F32;
    quantizer.bounds.qmin = is_integer && !formula->is_symmetric ? -qmax - 1 : -qmax;
    quantizer.bounds.qmax = qmax;
    return quantizer;
}

qn_quantizer qn_quantizer_of_weights(int bits) {
    qn_quantizer quantizer = qn_quantizer_of_type(QN_I8);
    quantizer.bounds.qmax = (float)((1 << (bits - 1)) - 1);
    quantizer.bounds.qmin = -quantizer.bounds.qmax;
    quantizer.axis = 0;
    return quantizer;
}

void qn_quantizer_narrow(qn_quantizer *quantizer, int bits) {
    const float codes = ldexpf(1, bits);
    quantizer->bounds.qmin = quantizer->is_signed ? QN_SIGNED_OFFSET - codes / 2 : 0;
    quantizer->bounds.qmax = quantizer->bounds.qmin + codes - 1;
}

static qn_quantizer default_quantizer(const qn_node *node) {
    const qn_formula *formula = qn_formula_of(node);
    if (!formula || formula == &qn_onnx_formula) return qn_quantizer_of_type((qn_type)qn_get_int(node, "to", QN_U8));
    const int64_t bits = qn_get_int(node, "bit_length", 8);
    return qn_quantizer_of_formula(formula, (int)QN_MIN(QN_MAX(bits, LEAST_BITS), MOST_BITS));
}

qn_quantizer qn_quantizer_get(const qn_node *node) {
    qn_quantizer quantizer = default_quantizer(node);
    qn_bounds *bounds = &quantizer.bounds;
    bounds->qmin = (float)qn_get_int(node, "qmin", (int64_t)bounds->qmin);
    bounds->qmax = (float)qn_get_int(node, "qmax", (int64_t)bounds->qmax);
    bounds->clip_min = qn_get_float(node, "clip_min", -INFINITY);
    bounds->clip_max = qn_get_float(node, "clip_max", INFINITY);
    quantizer.axis = (int)qn_get_int(node, "axis", QN_PER_TENSOR);
    quantizer.masked = strcmp(qn_get_text(node, "gradient", "plain"), "masked") == 0;
    quantizer.only_observer = qn_get_int(node, "only_observer", 0) != 0;
    quantizer.eager = qn_get_int(node, "eager", 0) != 0;
    quantizer.is_signed = qn_get_int(node, "signed", 0) != 0;
    quantizer.learned = qn_get_int(node, "learned", 0) != 0;
    quantizer.block_size = qn_get_int(node, "group_size", DEFAULT_BLOCK_SIZE);
    quantizer.levels = qn_get_int(node, "levels", 0);
    return quantizer;
}

void qn_quantizer_set(qn_node *node, const qn_quantizer *quantizer) {
    const qn_bounds *bounds = &quantizer->bounds;
    if (quantizer->formula == &qn_onnx_formula)
        qn_set_int(node, "to", quantizer->type);
    else
        qn_set_text(node, "formula", quantizer->formula->name);
    qn_set_int(node, "qmin", (int64_t)bounds->qmin);
    qn_set_int(node, "qmax", (int64_t)bounds->qmax);
    if (isfinite(bounds->clip_min)) qn_set_float(node, "clip_min", bounds->clip_min);
    if (isfinite(bounds->clip_max)) qn_set_float(node, "clip_max", bounds->clip_max);
    if (quantizer->axis != QN_PER_TENSOR) qn_set_int(node, "axis", quantizer->axis);
    if (quantizer->masked) qn_set_text(node, "gradient", "masked");
    if (quantizer->only_observer) qn_set_int(node, "only_observer", 1);
    if (quantizer->eager) qn_set_int(node, "eager", 1);
    if (quantizer->is_signed) qn_set_int(node, "signed", 1);
    if (quantizer->learned) qn_set_int(node, "learned", 1);
    const qn_granularity granularity = quantizer->formula->granularity;
    if (granularity == QN_GRANULARITY_BLOCK || granularity == QN_GRANULARITY_GROUP)
        qn_set_int(node, "group_size", quantizer->block_size);
}

void qn_quantizer_limit(qn_node *node, qn_interval limits) {
    if (isfinite(limits.low)) qn_set_float(node, "range_min", limits.low);
    if (isfinite(limits.high)) qn_set_float(node, "range_max", limits.high);
}

void qn_quantizer_drop_notes(qn_node *node) {
    qn_attribute_remove(node, "range_min");
    qn_attribute_remove(node, "range_max");
    qn_attribute_remove(node, QN_CEILINGS);
    qn_attribute_remove(node, QN_CORRECTION);
}

qn_interval qn_quantizer_reach(const qn_node *node) {
    const qn_bounds bounds = qn_quantizer_get(node).bounds;
    const float low = fminf(qn_get_float(node, "range_min", -INFINITY), bounds.clip_max);
    const float high = fmaxf(qn_get_float(node, "range_max", INFINITY), bounds.clip_min);
    return (qn_interval){fmaxf(fminf(low, 0), bounds.clip_min), fminf(fmaxf(high, 0), bounds.clip_max)};
}

/* Whether its formula has each of the settings that it asks for. */
static qn_status check_settings(const qn_node *node, const qn_quantizer *quantizer) {
    const qn_formula *formula = quantizer->formula;
    const bool clips = isfinite(quantizer->bounds.clip_min) || isfinite(quantizer->bounds.clip_max);
    if (quantizer->eager && formula->element == QN_FORMAT_INTEGER)
        return qn_fail(QN_ERR_UNSUPPORTED, "only the 8-bit floats have an eager form");
    if (quantizer->eager && formula->scaling != QN_SCALING_THRESHOLD)
        return qn_fail(QN_ERR_UNSUPPORTED, "the formula '%s' has no eager form", formula->name);
    const bool has_groups = formula->granularity == QN_GRANULARITY_GROUP;
    if (has_groups && (quantizer->axis != 1 || quantizer->bounds.qmin != 0 || clips || !node->in[ZERO_POINT_INPUT]))
        return qn_fail(QN_ERR_INVALID, "groups need the axis 1, zero points, a qmin of 0 and no clip limits");
    if ((quantizer->is_signed || (quantizer->learned && !has_groups)) && formula != &qn_onnx_formula)
        return qn_fail(QN_ERR_UNSUPPORTED, "only ONNX's formula can be signed or learned");
    if (quantizer->is_signed && quantizer->type != QN_U8)
        return qn_fail(QN_ERR_INVALID, "only uint8 codes can stand for signed ones");
    if (formula->granularity == QN_GRANULARITY_TENSOR &&
        (quantizer->axis != QN_PER_TENSOR || (formula->has_zero_point && !node->in[ZERO_POINT_INPUT])))
        return qn_fail(QN_ERR_INVALID, "the formula '%s' needs one scale and one zero point", formula->name);
    if (quantizer->only_observer && !formula->has_float_codes)
        return qn_fail(QN_ERR_UNSUPPORTED, "the formula '%s' cannot just observe", formula->name);
    if ((quantizer->masked && !qn_formula_is_calibrated(formula)) || (clips && formula->has_float_codes))
        return qn_fail(QN_ERR_UNSUPPORTED, "the formula '%s' takes no clip limits and no masked gradient",
                       formula->name);
    return QN_OK;
}

static qn_status check_float_bounds(const qn_node *node, qn_bounds bounds) {
    const int64_t bits = qn_get_int(node, "bit_length", 8);
    if (bits < LEAST_BITS || bits > MOST_BITS)
        return qn_fail(QN_ERR_UNSUPPORTED, "bit_length %lld is outside %d to %d", (long long)bits, LEAST_BITS,
                       MOST_BITS);
    if (!(bounds.qmin <= bounds.qmax && bounds.qmax >= 1 && qn_get_float(node, "max_range", 1) > 0))
        return qn_fail(QN_ERR_INVALID, "qmax and max_range must be positive, and qmin at most qmax");
    return QN_OK;
}

static qn_status check_integer_bounds(qn_type type, qn_bounds bounds) {
    const qn_bounds widest = qn_quantizer_of_type(type).bounds;
    if (type != QN_U8 && type != QN_I8 && type != QN_I32)
        return qn_fail(QN_ERR_UNSUPPORTED, "codes of type %s are not supported", qn_type_name(type));
    if (!(widest.qmin <= bounds.qmin && bounds.qmin <= bounds.qmax && bounds.qmax <= widest.qmax))
        return qn_fail(QN_ERR_INVALID, "%g to %g is not a range of %s", bounds.qmin, bounds.qmax, qn_type_name(type));
    if (!(bounds.clip_min <= bounds.clip_max))
        return qn_fail(QN_ERR_INVALID, "clip_min %g is not below clip_max %g", bounds.clip_min, bounds.clip_max);
    return QN_OK;
}

qn_status qn_quantizer_check(const qn_node *node) {
    if (!qn_formula_of(node))
        return qn_fail(QN_ERR_UNSUPPORTED, "formula '%s' is not supported", qn_get_text(node, "formula", ""));
    const qn_quantizer quantizer = qn_quantizer_get(node);
    QN_TRY(check_settings(node, &quantizer));
    return quantizer.formula->has_float_codes ? check_float_bounds(node, quantizer.bounds)
                                              : check_integer_bounds(quantizer.type, quantizer.bounds);
}

bool qn_quantizer_is_narrowed(const qn_quantizer *quantizer) {
    const qn_bounds bounds = quantizer->bounds, widest = qn_quantizer_of_type(quantizer->type).bounds;
    return bounds.qmin > widest.qmin || bounds.qmax < widest.qmax || isfinite(bounds.clip_min) ||
           isfinite(bounds.clip_max);
}

int qn_quantizer_bits(const qn_quantizer *quantizer) {
    if (quantizer->formula->element != QN_FORMAT_INTEGER) return 8;
    return (int)ceil(log2((double)quantizer->bounds.qmax - quantizer->bounds.qmin + 1));
}

float qn_quantizer_code(const qn_quantizer *quantizer, float x, float scale, int zero_point) {
    return fminf(fmaxf(rintf(x / scale) + (float)zero_point, quantizer->bounds.qmin), quantizer->bounds.qmax);
}

bool qn_is_threshold(const qn_value *value) {
    const char *at = strrchr(value->name, '@');
    return qn_value_is_initializer(value) && at && strcmp(at, QN_THRESHOLD_SUFFIX) == 0;
}
