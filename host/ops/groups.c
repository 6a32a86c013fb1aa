#include "ops/groups.h"

#include "ops/quantizer_rules.h"
#include "ops/sequence.h"
#include "quant/groups.h"

static qn_groups_params params_of(const qn_node *node, const qn_value *matrix) {
    const int64_t length = matrix->shape.dim[1];
    return (qn_groups_params){.rows = (int)matrix->shape.dim[0],
                              .length = (int)length,
                              .group = (int)QN_MIN(qn_quantizer_get(node).block_size, length),
                              .bits = 8,
                              .row_bytes = (int)length};
}

qn_status qn_lower_grouped_quantizer(qn_lowering *lowering, const qn_node *node) {
    qn_value *const *in = node->in, *const *out = node->out;
    qn_groups_params params = params_of(node, in[QN_IN_X]);
    params.qmax = qn_quantizer_get(node).bounds.qmax;
    if (node->op->variant == QN_TO_CODES)
        QN_LOWER(lowering, QUANTIZE_GROUPS, .groups = params, out[QN_OUT_Y], out[QN_OUT_MASK], in[QN_IN_X],
                 in[QN_IN_SCALE], in[QN_IN_ZERO]);
    else
        QN_LOWER(lowering, DEQUANTIZE_GROUPS, .groups = params, out[0], in[QN_IN_X], in[QN_IN_SCALE], in[QN_IN_ZERO]);
    return QN_OK;
}

qn_value *qn_emit_dequantize_groups(qn_cursor at, const qn_grouped_codes *matrix) {
    qn_node *node = QN_EMIT_NODE(at, dequantize_groups, matrix->codes, matrix->scale, matrix->zero);
    node->name = at.stem;
    qn_set_int(node, "length", matrix->length);
    qn_set_int(node, "group_size", matrix->group_size);
    qn_set_int(node, "bits", matrix->bits);
    qn_set_int(node, "packed", matrix->is_packed);
    qn_set_float(node, "usual_zero", matrix->usual_zero);
    return qn_emit_output(at, node);
}

qn_grouped_codes qn_grouped_codes_of(const qn_node *node) {
    return (qn_grouped_codes){.codes = node->in[QN_IN_X],
                              .scale = node->in[QN_IN_SCALE],
                              .zero = node->in[QN_IN_ZERO],
                              .length = qn_get_int(node, "length", 0),
                              .group_size = qn_get_int(node, "group_size", 1),
                              .bits = (int)qn_get_int(node, "bits", 8),
                              .is_packed = qn_get_int(node, "packed", 0) != 0,
                              .usual_zero = qn_get_float(node, "usual_zero", 0)};
}

/* The operator that it stands for has checked the operands. */
static qn_status infer_dequantize_groups(qn_node *node) {
    qn_infer_set(node->out[0], QN_F32, QN_DIMS(node->in[QN_IN_X]->shape.dim[0], qn_get_int(node, "length", 0)));
    return QN_OK;
}

static qn_status lower_dequantize_groups(qn_lowering *lowering, const qn_node *node) {
    const qn_grouped_codes matrix = qn_grouped_codes_of(node);
    qn_groups_params params = params_of(node, node->out[0]);
    params.bits = matrix.is_packed ? matrix.bits : 8;
    params.row_bytes = qn_value_count(matrix.codes) / params.rows;
    params.usual_zero = matrix.usual_zero;
    QN_LOWER(lowering, DEQUANTIZE_GROUPS, .groups = params, node->out[0], matrix.codes, matrix.scale, matrix.zero);
    return QN_OK;
}

const qn_op qn_op_dequantize_groups = {
    .name = "DequantizeGroups",
    .domain = QN_DOMAIN,
    .max_outputs = 1,
    .flags = QN_OP_QUANTIZATION | QN_OP_EXACT | QN_OP_EACH_RUN,
    .infer = infer_dequantize_groups,
    .lower = lower_dequantize_groups,
};

qn_value *qn_emit_round_groups(qn_cursor at, qn_value *x, int64_t group_size) {
    qn_node *node = QN_EMIT_NODE(at, round_groups, x);
    node->name = at.stem;
    qn_set_int(node, "group_size", group_size);
    return qn_emit_output(at, node);
}

void qn_spell_out_rounding(qn_node *node) {
    static const int64_t within_group = 2;
    const qn_cursor at = qn_before(node);
    qn_value *x = node->in[0];
    const int64_t rows = x->shape.dim[0], length = x->shape.dim[1];
    if (rows == 0 || length == 0) return;
    const int64_t size = params_of(node, x).group, groups = qn_count_groups(length, size);
    if (groups * size > length)
        x = QN_EMIT(at, pad, x, qn_emit_ints(at, (int64_t[]){0, 0, 0, groups * size - length}, 4));
    x = qn_emit_view(at, x, QN_DIMS(rows, groups, size));
    qn_value *greatest = qn_emit_reduce(at, &qn_op_reduce_max, QN_EMIT(at, abs, x), &within_group, 1);
    qn_value *last_code = qn_emit_float(at, QN_GREATEST_INPUT_CODE);
    qn_value *is_tiny = QN_EMIT(at, less, greatest, qn_emit_float(at, QN_LEAST_INPUT_MAGNITUDE));
    qn_value *factor = QN_EMIT(at, where, is_tiny, qn_emit_float(at, 0), QN_EMIT(at, div, last_code, greatest));
    qn_value *codes = QN_EMIT(at, round, QN_EMIT(at, mul, x, factor));
    qn_value *y = QN_EMIT(at, mul, codes, QN_EMIT(at, div, greatest, last_code));
    y = qn_emit_view(at, y, QN_DIMS(rows, groups * size));
    qn_replace_node(node, groups * size > length ? qn_emit_slice(at, y, 1, 0, length, 1) : y);
}

static qn_status infer_round_groups(qn_node *node) {
    qn_infer_set(node->out[0], QN_F32, node->in[0]->shape);
    return QN_OK;
}

static void pass_straight_through(qn_gradients *gradients, qn_node *node, qn_value *dy) {
    qn_gradient_add(gradients, node->in[0], dy);
}

static qn_status lower_round_groups(qn_lowering *lowering, const qn_node *node) {
    QN_LOWER(lowering, ROUND_GROUPS, .groups = params_of(node, node->in[0]), node->out[0], node->in[0]);
    return QN_OK;
}

const qn_op qn_op_round_groups = {
    .name = "RoundGroups",
    .domain = QN_DOMAIN,
    .max_outputs = 1,
    .flags = QN_OP_QUANTIZATION | QN_OP_EXACT,
    .differentiable = QN_SLOT(0),
    .infer = infer_round_groups,
    .gradient = pass_straight_through,
    .lower = lower_round_groups,
    .follow_samples = qn_follow_images,
};

const qn_node *qn_grouped_operand(const qn_node *node) {
    if (node->op == &qn_op_dequantize_groups) return NULL;
    return qn_value_made_by(node->in[node->op == &qn_op_gemm], &qn_op_dequantize_groups);
}

bool qn_multiplies_groups(const qn_node *node) {
    return node->op == &qn_op_gemm && qn_grouped_operand(node) && qn_value_made_by(node->in[0], &qn_op_round_groups);
}

enum { GRAD_DY, GRAD_CODES, GRAD_ZERO };

static qn_status infer_scale_grad(qn_node *node) {
    qn_infer_set(node->out[0], QN_F32, node->in[GRAD_ZERO]->shape);
    return QN_OK;
}

static qn_status lower_scale_grad(qn_lowering *lowering, const qn_node *node) {
    qn_value *const *in = node->in;
    QN_LOWER(lowering, GROUP_SCALE_GRAD, .groups = params_of(node, in[GRAD_DY]), node->out[0], in[GRAD_DY],
             in[GRAD_CODES], in[GRAD_ZERO]);
    return QN_OK;
}

/* The gradient of each group's scale, while its codes stay. */
const qn_op qn_op_group_scale_grad = {
    .name = "GroupScaleGrad",
    .domain = QN_DOMAIN,
    .max_outputs = 1,
    .infer = infer_scale_grad,
    .lower = lower_scale_grad,
};
