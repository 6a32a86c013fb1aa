#include "passes/quantize/pack_groups.h"

#include "ops/contrib/packed_weights.h"
#include "ops/sequence.h"
#include "passes/canonicalize/rows.h"
#include "passes/layer.h"
#include "passes/quantize/spelled_lookup.h"
#include "quant/groups.h"

typedef struct packed {
    qn_value *codes, *scale, *zero;
    int64_t rows, length, group_size, groups;
    int bits;
    bool spells_lookups;
} packed;

static void put_code(uint8_t *row, int64_t index, int bits, uint8_t code) {
    row[index * bits / 8] |= (uint8_t)(code << index * bits % 8);
}

static qn_status pack_zero_points(packed *p, qn_graph *graph, const qn_value *zero) {
    const int64_t row_bytes = qn_packed_bytes(p->groups, p->bits);
    p->zero = qn_graph_add_array(graph, zero->name, ".packed", QN_U8, QN_DIMS(p->rows, row_bytes), NULL);
    QN_TRY(graph->status);
    for (int64_t i = 0; i < p->rows * p->groups; i++) {
        const float z = ((const float *)zero->data->values)[i];
        if (!(z >= 0 && z < (float)(1 << p->bits) && z == (float)(int)z))
            return qn_fail(QN_ERR_INVALID, "'%s' holds %g, which is no code of %d bits", zero->name, z, p->bits);
        put_code((uint8_t *)p->zero->data->values + i / p->groups * row_bytes, i % p->groups, p->bits, (uint8_t)z);
    }
    return QN_OK;
}

static qn_status pack_codes(packed *p, qn_graph *graph, const qn_value *codes) {
    const qn_shape shape = QN_DIMS(p->rows, p->groups, qn_packed_bytes(p->group_size, p->bits));
    uint8_t all_bits = 0;
    p->codes = qn_graph_add_array(graph, codes->name, ".packed", QN_U8, shape, NULL);
    QN_TRY(graph->status);
    for (int64_t row = 0; row < p->rows; row++) {
        const uint8_t *from = (const uint8_t *)codes->data->values + row * p->length;
        uint8_t *to = (uint8_t *)p->codes->data->values + row * shape.dim[1] * shape.dim[2];
        for (int64_t i = 0; i < p->length; i++) {
            put_code(to, i, p->bits, from[i]);
            all_bits |= from[i];
        }
    }
    return all_bits >> p->bits ? qn_fail(QN_ERR_INVALID, "'%s' holds codes beyond its qmax", codes->name) : QN_OK;
}

static qn_status pack(packed *p, const qn_node *dequantize) {
    const qn_quantizer quantizer = qn_quantizer_get(dequantize);
    qn_value *const *in = dequantize->in;
    for (int i = QN_IN_X; i <= QN_IN_ZERO; i++)
        if (!qn_value_is_initializer(in[i])) return qn_fail(QN_ERR_UNSUPPORTED, "'%s' is no initializer", in[i]->name);
    if (!qn_is_packed_group_size(quantizer.block_size))
        return qn_fail(QN_ERR_UNSUPPORTED, "only groups of a power of two from %d to %d can be exported",
                       QN_LEAST_GROUP_SIZE, QN_MOST_GROUP_SIZE);
    *p = (packed){.scale = in[QN_IN_SCALE],
                  .rows = in[QN_IN_X]->shape.dim[0],
                  .length = in[QN_IN_X]->shape.dim[1],
                  .group_size = quantizer.block_size,
                  .groups = in[QN_IN_SCALE]->shape.dim[1],
                  .bits = qn_quantizer_bits(&quantizer) <= 4 ? 4 : 8};
    QN_TRY(pack_zero_points(p, dequantize->graph, in[QN_IN_ZERO]));
    return pack_codes(p, dequantize->graph, in[QN_IN_X]);
}

static void take_over(qn_node *packed_reader, qn_node *reader, const packed *p) {
    packed_reader->name = reader->name;
    reader->name = NULL;
    qn_properties_copy(reader->graph, &packed_reader->metadata, reader->metadata);
    qn_set_int(packed_reader, "bits", p->bits);
    qn_set_int(packed_reader, "block_size", p->group_size);
}

static void pack_product(qn_node *layer, const packed *p) {
    qn_around_rows ends = qn_look_around_rows(layer->in[QN_LAYER_X], layer->out[0]);
    if (ends.x->shape.rank == 0 || ends.x->shape.dim[ends.x->shape.rank - 1] != p->length)
        ends = (qn_around_rows){layer->in[QN_LAYER_X], layer->out[0]};
    qn_node *last = ends.y->producer;
    qn_value *y =
        QN_EMIT(qn_before(layer), matmul_nbits, ends.x, p->codes, p->scale, p->zero, NULL, layer->in[QN_LAYER_BIAS]);
    qn_node *product = y->producer;
    qn_set_int(product, "K", p->length);
    qn_set_int(product, "N", p->rows);
    qn_set_int(product, "accuracy_level", QN_ACCURACY_OF_INT8);
    take_over(product, layer, p);
    qn_replace_node(last, y);
    if (last != layer) qn_node_remove(layer);
}

static qn_value *emit_padded(qn_cursor at, qn_value *matrix, int64_t columns) {
    return QN_EMIT(at, pad, matrix, qn_emit_ints(at, (int64_t[]){0, 0, 0, columns}, 4));
}

/* A table has the same codes as a product, in another shape. ONNX Runtime 1.26 takes the zero points of a table for one
 * list, though each row begins in a new byte, so a row must have an even number of 4-bit groups. The runtime computes
 * all this once, when it loads the model. */
static void pack_table(qn_node *gather, const packed *p) {
    const qn_cursor at = qn_before(gather);
    const int64_t group_bytes = qn_packed_bytes(p->group_size, p->bits);
    const bool adds_group = p->bits == 4 && p->groups % 2;
    qn_value *codes = qn_emit_reshape(at, p->codes, QN_DIMS(p->rows, p->groups * group_bytes)), *scale = p->scale;
    if (adds_group) {
        codes = emit_padded(at, codes, group_bytes);
        scale = emit_padded(at, scale, 1);
    }
    qn_value *y = QN_EMIT(at, gather_block_quantized, codes, gather->in[1], scale, p->zero);
    qn_set_int(y->producer, "gather_axis", 0);
    qn_set_int(y->producer, "quantize_axis", 1);
    take_over(y->producer, gather, p);
    if (adds_group || p->length % p->group_size) y = qn_emit_slice(at, y, -1, 0, p->length, 1);
    qn_replace_node(gather, y);
}

static void spell_lookup(qn_node *gather, const packed *p) {
    const qn_grouped_codes table = {.codes = p->codes,
                                    .scale = p->scale,
                                    .zero = p->zero,
                                    .length = p->length,
                                    .group_size = p->group_size,
                                    .bits = p->bits,
                                    .is_packed = true};
    qn_replace_node(gather, qn_emit_spelled_lookup(qn_before(gather), &table, gather->in[1]));
}

static bool is_plain_product(const qn_node *node, const packed *p) {
    const qn_value *bias = node->in[QN_LAYER_BIAS];
    return node->op == &qn_op_gemm && qn_get_int(node, "transB", 0) && !qn_get_int(node, "transA", 0) &&
           qn_get_float(node, "alpha", 1) == 1 &&
           (!bias || (qn_get_float(node, "beta", 1) == 1 && qn_shape_equal(&bias->shape, &QN_DIMS(p->rows))));
}

static qn_status pack_reader(qn_node *reader, int slot, const packed *p) {
    const int64_t axis = qn_get_int(reader, "axis", 0);
    if (slot == QN_LAYER_WEIGHTS && is_plain_product(reader, p))
        pack_product(reader, p);
    else if (slot == 0 && reader->op == &qn_op_gather && (axis == 0 || axis == -2))
        (p->spells_lookups ? spell_lookup : pack_table)(reader, p);
    else
        return qn_fail_at(qn_fail(QN_ERR_UNSUPPORTED, "it has no form that reads packed weights"), reader);
    return reader->graph->status;
}

qn_status qn_pack_grouped_weights(qn_graph *graph, qn_tied_lookups tied) {
    bool has_packed = false;
    QN_EACH_NODE (node, graph) {
        if (node->op != &qn_op_dequantize || !qn_is_grouped(node)) continue;
        packed p;
        const qn_status status = pack(&p, node);
        if (status != QN_OK) return qn_fail_at(status, node);
        p.spells_lookups = tied == QN_TIED_LOOKUPS_SPELLED && qn_value_first_reader(node->out[0], &qn_op_gemm);
        for (const qn_use *use = NULL; (use = node->out[0]->uses);) QN_TRY(pack_reader(use->node, use->slot, &p));
        has_packed = true;
    }
    if (has_packed) qn_graph_drop_dead(graph);
    return graph->status;
}
