/* Operators whose result is known as soon as shapes are. */
#include "ops/rules.h"

static qn_status set_result(qn_node *node, qn_type type, int rank, int64_t count, const void *values) {
    qn_tensor *tensor = NULL;
    QN_TRY(qn_tensor_create(&tensor, type, rank, &count, values));
    qn_value_set_data(node->out[0], tensor);
    qn_tensor_destroy(tensor);
    return QN_OK;
}

static qn_status infer_constant(qn_node *node) {
    const qn_attribute *value = node->attributes;
    if (!value || value->next) return qn_fail(QN_ERR_INVALID, "it needs exactly one value");
    switch (value->type) {
    case QN_ATTRIBUTE_INT: return set_result(node, QN_I64, 0, 1, &value->integer);
    case QN_ATTRIBUTE_FLOAT: return set_result(node, QN_F32, 0, 1, &value->real);
    case QN_ATTRIBUTE_INTS: return set_result(node, QN_I64, 1, (int64_t)value->count, value->integers);
    case QN_ATTRIBUTE_FLOATS: return set_result(node, QN_F32, 1, (int64_t)value->count, value->reals);
    default: qn_value_set_data(node->out[0], value->tensor); return QN_OK;
    }
}

const qn_op qn_op_constant = {
    .name = "Constant",
    .max_outputs = 1,
    .attributes = "value:t value_int:i value_float:f value_ints:I value_floats:F",
    .infer = infer_constant,
};

static int64_t clamp_position(int64_t position, int rank) {
    return position < 0 ? QN_MAX(position + rank, 0) : QN_MIN(position, rank);
}

static qn_status infer_shape(qn_node *node) {
    const qn_shape *shape = &node->in[0]->shape;
    const int64_t start = clamp_position(qn_get_int(node, "start", 0), shape->rank);
    const int64_t end = clamp_position(qn_get_int(node, "end", shape->rank), shape->rank);
    return set_result(node, QN_I64, 1, QN_MAX(end - start, 0), shape->dim + start);
}

const qn_op qn_op_shape = {
    .name = "Shape",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .attributes = "start:i end:i",
    .infer = infer_shape,
};
