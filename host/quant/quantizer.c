#include "quant/quantizer.h"

#include <math.h>
#include <string.h>

#include "graph/attribute.h"

/* The greatest float below 2^31: codes are clamped as floats. */
#define INT32_LIMIT 2147483520.0F

qn_quantizer qn_quantizer_of_type(qn_type type) {
    qn_quantizer quantizer = {type, {-INT32_LIMIT, INT32_LIMIT, -INFINITY, INFINITY}, QN_PER_TENSOR, false};
    if (type != QN_I32) {
        quantizer.bounds.qmin = type == QN_I8 ? INT8_MIN : 0;
        quantizer.bounds.qmax = type == QN_I8 ? INT8_MAX : UINT8_MAX;
    }
    return quantizer;
}

qn_quantizer qn_quantizer_get(const qn_node *node) {
    qn_quantizer quantizer = qn_quantizer_of_type((qn_type)qn_get_int(node, "to", QN_U8));
    qn_bounds *bounds = &quantizer.bounds;
    bounds->qmin = (float)qn_get_int(node, "qmin", (int64_t)bounds->qmin);
    bounds->qmax = (float)qn_get_int(node, "qmax", (int64_t)bounds->qmax);
    bounds->clip_min = qn_get_float(node, "clip_min", -INFINITY);
    bounds->clip_max = qn_get_float(node, "clip_max", INFINITY);
    quantizer.axis = (int)qn_get_int(node, "axis", QN_PER_TENSOR);
    quantizer.masked = strcmp(qn_get_text(node, "gradient", "plain"), "masked") == 0;
    return quantizer;
}

void qn_quantizer_set(qn_node *node, const qn_quantizer *quantizer) {
    const qn_bounds *bounds = &quantizer->bounds;
    qn_set_int(node, "to", quantizer->type);
    qn_set_int(node, "qmin", (int64_t)bounds->qmin);
    qn_set_int(node, "qmax", (int64_t)bounds->qmax);
    if (isfinite(bounds->clip_min)) qn_set_float(node, "clip_min", bounds->clip_min);
    if (isfinite(bounds->clip_max)) qn_set_float(node, "clip_max", bounds->clip_max);
    if (quantizer->axis != QN_PER_TENSOR) qn_set_int(node, "axis", quantizer->axis);
    if (quantizer->masked) qn_set_text(node, "gradient", "masked");
}

qn_status qn_quantizer_check(const qn_node *node) {
    const qn_quantizer quantizer = qn_quantizer_get(node);
    const qn_bounds bounds = quantizer.bounds, widest = qn_quantizer_of_type(quantizer.type).bounds;
    if (quantizer.type != QN_U8 && quantizer.type != QN_I8 && quantizer.type != QN_I32)
        return qn_fail(QN_ERR_UNSUPPORTED, "codes of type %s are not supported", qn_type_name(quantizer.type));
    if (!(widest.qmin <= bounds.qmin && bounds.qmin <= bounds.qmax && bounds.qmax <= widest.qmax))
        return qn_fail(QN_ERR_INVALID, "%g to %g is not a range of %s", bounds.qmin, bounds.qmax,
                       qn_type_name(quantizer.type));
    if (!(bounds.clip_min <= bounds.clip_max))
        return qn_fail(QN_ERR_INVALID, "clip_min %g is not below clip_max %g", bounds.clip_min, bounds.clip_max);
    return QN_OK;
}

bool qn_quantizer_is_narrowed(const qn_quantizer *quantizer) {
    const qn_bounds bounds = quantizer->bounds, widest = qn_quantizer_of_type(quantizer->type).bounds;
    return bounds.qmin > widest.qmin || bounds.qmax < widest.qmax || isfinite(bounds.clip_min) ||
           isfinite(bounds.clip_max);
}

int qn_quantizer_bits(const qn_quantizer *quantizer) {
    return (int)ceil(log2((double)quantizer->bounds.qmax - quantizer->bounds.qmin + 1));
}

float qn_quantizer_code(const qn_quantizer *quantizer, float x, float scale, int zero_point) {
    return fminf(fmaxf(rintf(x / scale) + (float)zero_point, quantizer->bounds.qmin), quantizer->bounds.qmax);
}
