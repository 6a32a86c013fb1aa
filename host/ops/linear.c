/* ONNX's linear quantizers. Compiling turns those that the quantize kernels take into our Quantize and Dequantize, and
 * spells out the rest element by element. */
#include <inttypes.h>

#include "ops/rules.h"

static bool quantizes(const qn_node *node) { return node->op == &qn_op_quantize_linear; }

static qn_type code_type_of(const qn_node *node) {
    if (!quantizes(node)) return node->in[QN_IN_X]->type;
    const int64_t declared = qn_get_int(node, "output_dtype", QN_TYPE_NONE);
    if (node->in[QN_IN_ZERO]) return node->in[QN_IN_ZERO]->type;
    return declared ? (qn_type)QN_MIN(QN_MAX(declared, 0), INT8_MAX) : QN_U8;
}

static bool is_code_type(qn_type type) {
    return (qn_type_size(type) == 1 && type != QN_BOOL) || type == QN_U16 || type == QN_I16 || type == QN_I32;
}

static qn_status check_blocks(const qn_node *node, int64_t block, qn_type code_type) {
    qn_shape blocks = node->in[QN_IN_X]->shape;
    int axis = 0;
    QN_TRY(qn_resolve_axis(&axis, qn_get_int(node, "axis", 1), blocks.rank));
    if (block < 0) return qn_fail(QN_ERR_INVALID, "block_size %" PRId64 " is negative", block);
    blocks.dim[axis] = blocks.dim[axis] / block + (blocks.dim[axis] % block != 0);
    QN_TRY(qn_expect(node->in[QN_IN_SCALE], QN_F32, blocks));
    return qn_expect(node->in[QN_IN_ZERO], code_type, blocks);
}

static bool is_per_tensor(const qn_node *node) { return qn_shape_count(&node->in[QN_IN_SCALE]->shape) == 1; }

static qn_status infer_linear(qn_node *node) {
    const qn_type code_type = code_type_of(node), result = quantizes(node) ? code_type : QN_F32;
    const int64_t declared = qn_get_int(node, "output_dtype", QN_TYPE_NONE), block = qn_get_int(node, "block_size", 0);
    if (quantizes(node)) QN_TRY(qn_expect_type(node->in[QN_IN_X], QN_F32));
    if (!is_code_type(code_type))
        return qn_fail(QN_ERR_UNSUPPORTED, "codes of type %s are not supported", qn_type_name(code_type));
    if (declared && declared != result)
        return qn_fail(QN_ERR_INVALID, "its output_dtype is %" PRId64 ", but it gives %s", declared,
                       qn_type_name(result));
    QN_TRY(block ? check_blocks(node, block, code_type)
                 : qn_check_scale(node, qn_get_int(node, "axis", 1), is_per_tensor(node), code_type));
    qn_infer_set(node->out[0], result, node->in[QN_IN_X]->shape);
    return QN_OK;
}

bool qn_linear_has_kernel(const qn_node *node) {
    const qn_type type = code_type_of(node);
    const qn_value *zero = node->in[QN_IN_ZERO];
    return (type == QN_U8 || type == QN_I8 || type == QN_I32) && !qn_get_int(node, "block_size", 0) &&
           (!zero || zero->data);
}

/* A scale or a zero point as floats that broadcast to x. */
static qn_value *spread(qn_node *node, int slot) {
    const qn_cursor at = qn_before(node);
    const qn_shape *x = &node->in[QN_IN_X]->shape;
    const int64_t given = qn_get_int(node, "axis", 1), block = qn_get_int(node, "block_size", 0);
    qn_value *floats = qn_emit_cast(at, node->in[slot], QN_F32);
    if (is_per_tensor(node)) return qn_emit_reshape(at, floats, (qn_shape){0});
    const int axis = (int)(given < 0 ? given + x->rank : given);
    if (!block) return qn_emit_along_axis(at, floats, axis, x->rank);
    qn_value *owners = qn_graph_add_array(at.graph, at.stem, ".blocks", QN_I64, (qn_shape){1, {x->dim[axis]}}, NULL);
    for (int64_t i = 0; owners->data && i < x->dim[axis]; i++) ((int64_t *)owners->data->values)[i] = i / block;
    qn_value *repeated = QN_EMIT(at, gather, floats, owners);
    qn_set_int(repeated->producer, "axis", axis);
    return repeated;
}

static qn_value *emit_saturated(qn_cursor at, qn_value *x, qn_type type) {
    const double highest = type == QN_I32 ? 0x1p31 - 128 : qn_type_saturate(type, 0x1p31); /* which float32 holds */
    return QN_EMIT(at, clip, x, qn_emit_scalar(at, QN_F32, qn_type_saturate(type, -0x1p31)),
                   qn_emit_scalar(at, QN_F32, highest));
}

static qn_value *emit_codes(qn_node *node, qn_value *scale, qn_value *zero) {
    const qn_cursor at = qn_before(node);
    const qn_type type = code_type_of(node);
    qn_value *steps = QN_EMIT(at, div, node->in[QN_IN_X], scale);
    if (!qn_type_is_float(type)) steps = QN_EMIT(at, round, steps);
    /* That of an 8-bit float is unused, and adding it would take the sign from a zero. */
    if (zero && !qn_type_is_8_bit_float(type)) steps = QN_EMIT(at, add, steps, zero);
    qn_value *codes = qn_emit_cast(at, qn_type_is_float(type) ? steps : emit_saturated(at, steps, type), type);
    qn_set_int(codes->producer, "saturate", qn_get_int(node, "saturate", 1));
    return codes;
}

static bool expand_linear(qn_node *node) {
    if (qn_linear_has_kernel(node)) return false;
    const qn_cursor at = qn_before(node);
    qn_value *scale = spread(node, QN_IN_SCALE), *zero = node->in[QN_IN_ZERO] ? spread(node, QN_IN_ZERO) : NULL;
    if (quantizes(node)) {
        qn_replace_node(node, emit_codes(node, scale, zero));
        return true;
    }
    qn_value *steps = qn_emit_cast(at, node->in[QN_IN_X], QN_F32);
    qn_replace_node(node, QN_EMIT(at, mul, zero ? QN_EMIT(at, sub, steps, zero) : steps, scale));
    return true;
}

/* Codes are never in half precision. */
static qn_type result_type(const qn_node *node) {
    if (node->op == &qn_op_quantize_linear) return QN_TYPE_NONE;
    const int64_t named = qn_get_int(node, "output_dtype", QN_TYPE_NONE);
    if (named == QN_TYPE_NONE) return node->in[QN_IN_SCALE]->type;
    return named == QN_F16 || named == QN_BF16 ? (qn_type)named : QN_TYPE_NONE;
}

#define LINEAR                                                                                                         \
    .min_inputs = 2, .max_inputs = 3, .max_outputs = 1,                                                                \
    .attributes = "axis:i block_size:i output_dtype:i precision:i saturate:i", .flags = QN_OP_QUANTIZATION,            \
    .best_known = QN_SLOT(QN_IN_SCALE) | QN_SLOT(QN_IN_ZERO), .infer = infer_linear, .expand = expand_linear,          \
    .result_type = result_type

QN_FILE_OP(quantize_linear) = {.name = "QuantizeLinear", LINEAR};
QN_FILE_OP(dequantize_linear) = {.name = "DequantizeLinear", LINEAR};
