#include "ops/contrib/packed_weights.h"

#include <inttypes.h>

#include "ops/contrib/contrib.h"
#include "ops/groups.h"
#include "quant/groups.h"

bool qn_has_packed_weights(const qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (qn_reads_packed_weights(node)) return true;
    return false;
}

/* Older files have a list where newer ones have a matrix. */
static qn_status expect_rows(const qn_value *value, qn_type type, int64_t rows, int64_t columns) {
    return qn_expect(value, type, value && value->shape.rank == 1 ? QN_DIMS(rows * columns) : QN_DIMS(rows, columns));
}

/* Packed zero points are codes too, in rows of whole bytes. */
static qn_value *emit_weights(qn_cursor at, qn_grouped_codes matrix, int64_t rows) {
    const int64_t groups = qn_count_groups(matrix.length, matrix.group_size);
    matrix.is_packed = true;
    matrix.usual_zero = (float)(1 << (matrix.bits - 1));
    if (matrix.zero && matrix.zero->type == QN_U8) {
        const qn_cursor for_zeros = {at.graph, at.before, matrix.zero->name};
        qn_value *codes = qn_emit_view(for_zeros, matrix.zero, QN_DIMS(rows, qn_packed_bytes(groups, matrix.bits)));
        const qn_grouped_codes zeros = {
            .codes = codes, .length = groups, .group_size = groups, .bits = matrix.bits, .is_packed = true};
        matrix.zero = qn_emit_dequantize_groups(for_zeros, &zeros);
    }
    return qn_emit_dequantize_groups(at, &matrix);
}

/* ---- MatMulNBits ---- */

static qn_status check_product_settings(const qn_node *node) {
    const int64_t k = qn_get_int(node, "K", 0), n = qn_get_int(node, "N", 0), bits = qn_packed_bits(node);
    const int64_t size = qn_packed_group_size(node);
    if (k < 1 || n < 1 || k > INT32_MAX / n)
        return qn_fail(QN_ERR_INVALID, "K = %" PRId64 " and N = %" PRId64 " do not give 1 to 2^31 - 1 weights", k, n);
    if (bits != 2 && bits != 4 && bits != 8) return qn_fail(QN_ERR_INVALID, "bits is 2, 4 or 8, not %" PRId64, bits);
    if (!qn_is_packed_group_size(size))
        return qn_fail(QN_ERR_UNSUPPORTED, "block_size is a power of two from %d to %d, not %" PRId64,
                       QN_LEAST_GROUP_SIZE, QN_MOST_GROUP_SIZE, size);
    if (qn_get_int(node, "weight_prepacked", 0))
        return qn_fail(QN_ERR_UNSUPPORTED, "weights that are prepacked for a GPU are not supported");
    return node->in[QN_NBITS_GROUP_INDEX] ? qn_fail(QN_ERR_UNSUPPORTED, "g_idx is not supported") : QN_OK;
}

static qn_grouped_codes weights_of_product(const qn_node *node) {
    return (qn_grouped_codes){.codes = node->in[QN_NBITS_CODES],
                              .scale = node->in[QN_NBITS_SCALE],
                              .zero = node->in[QN_NBITS_ZERO],
                              .length = qn_get_int(node, "K", 0),
                              .group_size = qn_packed_group_size(node),
                              .bits = (int)qn_packed_bits(node)};
}

static qn_status infer_product(qn_node *node) {
    QN_TRY(check_product_settings(node));
    const qn_grouped_codes w = weights_of_product(node);
    const int64_t n = qn_get_int(node, "N", 0), groups = qn_count_groups(w.length, w.group_size);
    const bool packs_zeros = w.zero && w.zero->type == QN_U8;
    qn_shape y = node->in[QN_NBITS_X]->shape;
    QN_TRY(qn_expect_type(node->in[QN_NBITS_X], QN_F32));
    if (y.rank == 0 || y.dim[y.rank - 1] != w.length)
        return qn_fail(QN_ERR_INVALID, "its input of shape %s does not end in K = %" PRId64, qn_shape_text(&y).text,
                       w.length);
    QN_TRY(qn_expect(w.codes, QN_U8, QN_DIMS(n, groups, qn_packed_bytes(w.group_size, w.bits))));
    QN_TRY(expect_rows(w.scale, QN_F32, n, groups));
    QN_TRY(
        expect_rows(w.zero, packs_zeros ? QN_U8 : QN_F32, n, packs_zeros ? qn_packed_bytes(groups, w.bits) : groups));
    QN_TRY(qn_expect(node->in[QN_NBITS_BIAS], QN_F32, QN_DIMS(n)));
    y.dim[y.rank - 1] = n;
    qn_infer_set(node->out[0], QN_F32, y);
    return QN_OK;
}

/* The runtime has no integer kernel for 2 bits or for zero points that are floats, and then ignores the level. */
static bool rounds_input(const qn_node *node, const qn_grouped_codes *w) {
    return qn_get_int(node, "accuracy_level", 0) == QN_ACCURACY_OF_INT8 && w->bits > 2 &&
           (!w->zero || w->zero->type == QN_U8);
}

static qn_status decompose_product(qn_value **y, qn_cursor at, const qn_node *node) {
    const qn_grouped_codes w = weights_of_product(node);
    qn_value *x = node->in[QN_NBITS_X];
    qn_shape shape = x->shape;
    if (shape.rank != 2) x = qn_emit_view(at, x, QN_DIMS(qn_shape_span(&shape, 0, shape.rank - 1), w.length));
    if (rounds_input(node, &w)) x = qn_emit_round_groups(at, x, w.group_size);
    shape.dim[shape.rank - 1] = qn_get_int(node, "N", 0);
    qn_value *weights = emit_weights(at, w, shape.dim[shape.rank - 1]);
    y[0] = QN_EMIT(at, gemm, x, weights, node->in[QN_NBITS_BIAS]);
    qn_set_int(y[0]->producer, "transB", 1);
    y[0]->producer->name = qn_node_label(node);
    if (shape.rank != 2) y[0] = qn_emit_view(at, y[0], shape);
    return QN_OK;
}

static qn_sample_axis follow_product(const qn_sample_trace *trace, const qn_node *node) {
    const qn_sample_axis x = qn_samples_in_first(trace, node);
    return x.axis < node->in[QN_NBITS_X]->shape.rank - 1 ? x : QN_AXIS_MIXED;
}

static double count_product_terms(const qn_node *node) { return (double)qn_get_int(node, "K", 0); }

QN_FILE_OP(matmul_nbits) = {
    .name = "MatMulNBits",
    .domain = QN_CONTRIB_DOMAIN,
    .min_inputs = 3,
    .max_inputs = 6,
    .max_outputs = 1,
    .attributes = "K:i N:i bits:i block_size:i accuracy_level:i weight_prepacked:i",
    .infer = infer_product,
    QN_DIFFERENTIABLE_PARTS(decompose_product, QN_SLOT(QN_NBITS_X) | QN_SLOT(QN_NBITS_BIAS)),
    .follow_samples = follow_product,
    .count_terms = count_product_terms,
};

/* ---- GatherBlockQuantized ---- */

typedef struct table {
    qn_grouped_codes matrix;
    qn_shape shape, groups; /* of its values, and of its scales */
    int gather_axis, group_axis;
} table;

/* Codes are either 4-bit elements, or are packed into uint8 along the last axis. */
static qn_status describe_table(table *t, const qn_node *node) {
    qn_value *codes = node->in[QN_PACKED_TABLE_CODES];
    const int64_t bits = qn_packed_bits(node), size = qn_packed_group_size(node);
    const bool is_packed = codes->type == QN_U8;
    *t = (table){.shape = codes->shape};
    if (!qn_type_is_4_bit(codes->type)) QN_TRY(qn_expect_type(codes, QN_U8));
    if (bits != 4 && !(bits == 8 && is_packed))
        return qn_fail(QN_ERR_INVALID, "bits is 4, or for codes in uint8 also 8, not %" PRId64, bits);
    if (size < QN_LEAST_GROUP_SIZE || (size & (size - 1)) != 0)
        return qn_fail(QN_ERR_INVALID, "block_size is a power of two from %d on, not %" PRId64, QN_LEAST_GROUP_SIZE,
                       size);
    if (qn_shape_count(&t->shape) == 0) return qn_fail(QN_ERR_INVALID, "'%s' is empty", codes->name);
    QN_TRY(qn_resolve_axis(&t->gather_axis, qn_get_int(node, "gather_axis", 0), t->shape.rank));
    QN_TRY(qn_resolve_axis(&t->group_axis, qn_get_int(node, "quantize_axis", 1), t->shape.rank));
    if (is_packed && t->group_axis != t->shape.rank - 1)
        return qn_fail(QN_ERR_INVALID, "codes in uint8 have their groups along the last axis");
    if (is_packed) t->shape.dim[t->group_axis] *= 8 / bits;
    t->groups = t->shape;
    t->groups.dim[t->group_axis] = qn_count_groups(t->shape.dim[t->group_axis], size);
    t->matrix = (qn_grouped_codes){.codes = codes,
                                   .scale = node->in[QN_PACKED_TABLE_SCALE],
                                   .zero = node->in[QN_PACKED_TABLE_ZERO],
                                   .length = t->shape.dim[t->group_axis],
                                   .group_size = size,
                                   .bits = (int)bits,
                                   .is_packed = is_packed};
    qn_shape zeros = t->groups;
    if (is_packed) zeros.dim[t->group_axis] = qn_packed_bytes(zeros.dim[t->group_axis], (int)bits);
    QN_TRY(qn_expect(t->matrix.scale, QN_F32, t->groups));
    return qn_expect(t->matrix.zero, codes->type, zeros);
}

static qn_status infer_table(qn_node *node) {
    const qn_value *indices = node->in[QN_PACKED_TABLE_INDICES];
    qn_shape y = {0};
    table t;
    QN_TRY(describe_table(&t, node));
    QN_TRY(qn_expect_integers(indices, indices->shape));
    if (t.shape.rank - 1 + indices->shape.rank > QN_MAX_RANK)
        return qn_fail(QN_ERR_UNSUPPORTED, "ranks go up to %d", QN_MAX_RANK);
    for (int d = 0; d < t.shape.rank; d++) {
        for (int i = 0; d == t.gather_axis && i < indices->shape.rank; i++) y.dim[y.rank++] = indices->shape.dim[i];
        if (d != t.gather_axis) y.dim[y.rank++] = t.shape.dim[d];
    }
    qn_infer_set(node->out[0], QN_F32, y);
    return QN_OK;
}

/* No device has the 4-bit types. In memory each element has a byte already, which is negative or not as the type is. */
static qn_value *emit_unsigned(qn_cursor at, const qn_value *codes, qn_type type) {
    qn_value *copy = qn_graph_add_array(at.graph, at.stem, ".unsigned", type, codes->shape, NULL);
    const int8_t *from = codes->data->values;
    const int offset = codes->type == QN_I4 ? 8 : 0;
    for (int64_t i = 0, count = copy->data ? qn_tensor_count(copy->data) : 0; i < count; i++)
        if (type == QN_U8)
            ((uint8_t *)copy->data->values)[i] = (uint8_t)(from[i] + offset);
        else
            ((float *)copy->data->values)[i] = (float)(from[i] + offset);
    return copy;
}

static qn_value *emit_table(qn_cursor at, const table *t) {
    qn_grouped_codes m = t->matrix;
    const int rank = t->shape.rank;
    if (!m.is_packed && (t->group_axis != rank - 1 || !m.codes->data || (m.zero && !m.zero->data))) {
        qn_value *values = QN_EMIT(at, dequantize_linear, m.codes, m.scale, m.zero);
        qn_set_int(values->producer, "axis", t->group_axis);
        qn_set_int(values->producer, "block_size", m.group_size);
        return values;
    }
    const int64_t rows = qn_shape_span(&t->shape, 0, rank - 1);
    if (!m.is_packed) {
        m.usual_zero = m.codes->type == QN_I4 ? 8 : 0;
        m.codes = emit_unsigned(at, m.codes, QN_U8);
        m.zero = m.zero ? emit_unsigned(at, m.zero, QN_F32) : NULL;
    }
    if (rank != 2) m.codes = qn_emit_view(at, m.codes, QN_DIMS(rows, t->matrix.codes->shape.dim[rank - 1]));
    qn_value *values = m.is_packed ? emit_weights(at, m, rows) : qn_emit_dequantize_groups(at, &m);
    return rank == 2 ? values : qn_emit_view(at, values, t->shape);
}

static qn_status decompose_table(qn_value **y, qn_cursor at, const qn_node *node) {
    table t;
    QN_TRY(describe_table(&t, node));
    y[0] = qn_emit_gather(at, emit_table(at, &t), node->in[QN_PACKED_TABLE_INDICES], t.gather_axis);
    y[0]->producer->name = qn_node_label(node);
    return QN_OK;
}

static qn_sample_axis follow_table(const qn_sample_trace *trace, const qn_node *node) {
    const qn_sample_axis indices = qn_samples_in(trace, node->in[QN_PACKED_TABLE_INDICES]);
    const int64_t axis = qn_get_int(node, "gather_axis", 0);
    const qn_value *codes = node->in[QN_PACKED_TABLE_CODES];
    if (qn_samples_in(trace, codes).kind != QN_NO_SAMPLE || !qn_inputs_are_constant(trace, node, QN_PACKED_TABLE_SCALE))
        return QN_AXIS_MIXED;
    return qn_samples_moved(indices, indices.axis + (int)(axis < 0 ? axis + codes->shape.rank : axis));
}

static qn_type type_of_scales(const qn_node *node) { return node->in[QN_PACKED_TABLE_SCALE]->type; }

QN_FILE_OP(gather_block_quantized) = {
    .name = "GatherBlockQuantized",
    .domain = QN_CONTRIB_DOMAIN,
    .min_inputs = 3,
    .max_inputs = 4,
    .max_outputs = 1,
    .attributes = "bits:i block_size:i gather_axis:i quantize_axis:i",
    .infer = infer_table,
    QN_PARTS(decompose_table),
    .follow_samples = follow_table,
    .result_type = type_of_scales,
};
