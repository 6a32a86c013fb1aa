/* Elementwise functions of host tensors of any type, computed in float64 and then rounded. */
#include <math.h>

#include "ops/rules.h"

#define GREATEST_EXACT_INTEGER 0x1p53

typedef struct position {
    int64_t index[QN_MAX_RANK], at[QN_MOST_ELEMENT_OPERANDS];
    qn_strides strides[QN_MOST_ELEMENT_OPERANDS];
} position;

static void advance(position *p, const qn_shape *shape, int operands) {
    for (int d = shape->rank - 1; d >= 0; d--) {
        const bool wraps = ++p->index[d] == shape->dim[d];
        for (int k = 0; k < operands; k++) p->at[k] += p->strides[k].of[d] * (wraps ? 1 - shape->dim[d] : 1);
        if (!wraps) return;
        p->index[d] = 0;
    }
}

static bool is_beyond_float64(qn_type type, double value) {
    return (type == QN_I64 || type == QN_U64) && isfinite(value) && fabs(value) >= GREATEST_EXACT_INTEGER;
}

static qn_status fill(qn_tensor *y, const qn_tensor *const *operands, int count, qn_element_rule *rule,
                      const void *context) {
    position p = {0};
    double operand[QN_MOST_ELEMENT_OPERANDS];
    for (int k = 0; k < count; k++)
        p.strides[k] = qn_strides_broadcast(&(qn_value){.shape = operands[k]->shape}, &y->shape);
    for (int64_t i = 0, end = qn_tensor_count(y); i < end; i++, advance(&p, &y->shape, count)) {
        bool is_inexact = false;
        for (int k = 0; k < count; k++) {
            operand[k] = qn_tensor_get(operands[k], p.at[k]);
            is_inexact |= is_beyond_float64(operands[k]->type, operand[k]);
        }
        const double result = qn_type_round(y->type, rule(operand, context));
        if (!qn_type_is_float(y->type) && (is_inexact || is_beyond_float64(y->type, result)))
            return qn_fail(QN_ERR_UNSUPPORTED, "integers of 2^53 and more are not computed with");
        QN_TRY(qn_element_set(y->type, y->values, i, result));
    }
    return QN_OK;
}

qn_status qn_map_elements(qn_tensor **out, qn_type type, const qn_tensor *const *operands, int count,
                          qn_element_rule *rule, const void *context) {
    qn_shape shape = {0};
    *out = NULL;
    for (int k = 0; k < count; k++) QN_TRY(qn_broadcast(&shape, &shape, &operands[k]->shape));
    QN_TRY(qn_tensor_zeros(out, type, &shape));
    const qn_status status = fill(*out, operands, count, rule, context);
    if (status == QN_OK) return QN_OK;
    qn_tensor_destroy(*out);
    *out = NULL;
    return status;
}

qn_status qn_compute_elements(qn_node *node, qn_element_rule *rule, const void *context) {
    const qn_tensor *operands[QN_MOST_ELEMENT_OPERANDS];
    qn_tensor *result = NULL;
    for (int k = 0; k < node->input_count; k++) operands[k] = node->in[k]->data;
    QN_TRY(qn_map_elements(&result, node->out[0]->type, operands, node->input_count, rule, context));
    qn_value_set_data(node->out[0], result);
    qn_tensor_destroy(result);
    return QN_OK;
}
