/* ONNX Runtime runs most operators that only move values on the codes, once it finds them between a DequantizeLinear
 * and a QuantizeLinear of one scale. This restates the others so that it does, or does it faster, and adds some where
 * they speed up the next operator. No value changes. */
#include "ops/decomposition.h"
#include "ops/spatial.h"
#include "passes/compile/fusion.h"
#include "passes/quantize/color_input.h"
#include "passes/quantize/quantizers.h"
#include "targets/ort/ort.h"

/* Beyond this, a SpaceToDepth would take more Slices than are worth it. */
enum { LARGEST_SLICED_BLOCK = 4 };
/* With fewer, copying a pixel costs as much as copying its codes one by one. */
enum { FEWEST_TILED_CHANNELS = 16 };
/* With fewer, the nodes that tile a gate cost more than they save. */
enum { FEWEST_GATED_PIXELS = 2048 };
enum { FIRST_OPSET_OF_UNFUSED_POOL = 22 };

/* The Quantize that gives the node's result the very codes of its input, or NULL. */
static qn_node *restoring_quantizer(const qn_node *node) {
    const qn_node *dequantize = qn_activation_dequantizer(node->in[0]);
    qn_node *reader = qn_value_sole_reader(node->out[0]);
    return dequantize && reader && reader->op == &qn_op_quantize && qn_restores_codes(dequantize, reader) ? reader
                                                                                                          : NULL;
}

/* It has these in 8 bits, but does not put that form in place of the float one. */
static bool must_be_given_codes(const qn_node *node) {
    if (node->op == &qn_op_max_pool) return node->graph->header.opset >= FIRST_OPSET_OF_UNFUSED_POOL && !node->out[1];
    return node->op == &qn_op_pad && qn_kind_of(node) == QN_KIND_COPIER;
}

static void give_codes(qn_node *node) {
    qn_node *quantize = restoring_quantizer(node);
    const qn_tensor *zero = quantize ? quantize->in[QN_IN_ZERO]->data : NULL;
    if (!zero || qn_quantizer_get(quantize).is_signed) return;
    qn_node_set_input(node, 0, node->in[0]->producer->in[QN_IN_X]);
    if (node->op == &qn_op_pad)
        qn_node_set_input(node, QN_PAD_VALUE, qn_emit_scalar(qn_before(node), QN_U8, qn_tensor_get(zero, 0)));
    qn_replace_node(quantize, node->out[0]);
}

/* It has no 8-bit SpaceToDepth. Each position in a block becomes a strided Slice, and a Concat joins those. */
static void slice_blocks(qn_node *node) {
    const qn_cursor at = qn_before(node);
    const qn_node *quantize = restoring_quantizer(node);
    const int64_t block = qn_get_int(node, "blocksize", 0);
    const int64_t ends[] = {INT64_MAX, INT64_MAX}, axes[] = {2, 3}, steps[] = {block, block};
    qn_value *parts[LARGEST_SLICED_BLOCK * LARGEST_SLICED_BLOCK];
    if (!quantize || block > LARGEST_SLICED_BLOCK) return;
    for (int i = 0; i < block * block; i++) {
        const int64_t starts[] = {i / block, i % block};
        qn_value *part = QN_EMIT(at, slice, node->in[0], qn_emit_ints(at, starts, 2), qn_emit_ints(at, ends, 2),
                                 qn_emit_ints(at, axes, 2), qn_emit_ints(at, steps, 2));
        parts[i] = qn_emit_rounded(at, part, quantize);
    }
    qn_replace_node(node, qn_emit_concat(at, 1, parts, (int)(block * block)));
}

/* Between convolutions its nearest Resize copies channels-last codes one by one, several times slower than in float.
 * Its Tile copies whole pixels and rows, and Transposes that we state cancel its own. */
static void tile_pixels(qn_node *resize) {
    const qn_cursor at = qn_before(resize);
    const qn_node *quantize = restoring_quantizer(resize);
    qn_value *x = resize->in[QN_RESIZE_X];
    qn_shape times;
    if (!quantize || x->shape.rank != 4 || x->shape.dim[1] < FEWEST_TILED_CHANNELS ||
        !qn_resize_only_repeats(&times, resize) || times.dim[0] != 1 || times.dim[1] != 1)
        return;
    const int64_t tiles[] = {1, 1, times.dim[2], times.dim[3]}, growth[] = {1, times.dim[2], times.dim[3], 1};
    qn_value *pixels = qn_emit_rounded(at, qn_emit_transpose(at, x, (qn_shape){4, {0, 2, 3, 1}}), quantize);
    if (at.graph->status != QN_OK) return;
    qn_value *codes = pixels->producer->in[QN_IN_X];
    qn_value *shape = QN_EMIT(at, mul, QN_EMIT(at, shape, codes), qn_emit_ints(at, growth, 4));
    qn_value *tiled = qn_emit_rounded(at, QN_EMIT(at, tile, pixels, qn_emit_ints(at, tiles, 4)), quantize);
    qn_value *grown = qn_emit_rounded(at, QN_EMIT(at, reshape, tiled, shape), quantize);
    qn_replace_node(resize, qn_emit_transpose(at, grown, (qn_shape){4, {0, 3, 1, 2}}));
}

/* Its integer Mul starts anew at each pixel of a channels-last image if the other operand has only one, as the gate of
 * a squeeze-and-excitation does. With the gate repeated along a row, it starts once for each row. */
static void tile_gate(qn_node *mul) {
    static const int64_t only_width[] = {0, 0, 0, 1}, others[] = {1, 1, 1, 0};
    const qn_cursor at = qn_before(mul);
    const qn_node *image = qn_activation_dequantizer(mul->in[0]), *gate = qn_activation_dequantizer(mul->in[1]);
    const qn_shape *x = &mul->in[0]->shape;
    if (!image || !gate || x->rank != 4 || qn_shape_span(x, 2, 4) < FEWEST_GATED_PIXELS) return;
    if (!qn_shape_equal(&mul->in[1]->shape, &(qn_shape){4, {x->dim[0], x->dim[1], 1, 1}})) return;
    if (gate->in[QN_IN_X]->data || qn_quantizer_get(gate).is_signed) return;
    qn_value *width = QN_EMIT(at, mul, QN_EMIT(at, shape, image->in[QN_IN_X]), qn_emit_ints(at, only_width, 4));
    qn_value *repeats = QN_EMIT(at, add, width, qn_emit_ints(at, others, 4));
    qn_node_set_input(mul, 1, qn_emit_rounded(at, QN_EMIT(at, tile, mul->in[1], repeats), gate));
}

/* It would dequantize a whole tensor just to read its shape. */
static void measure_codes(qn_node *shape) {
    const qn_node *dequantize = qn_activation_dequantizer(shape->in[0]);
    if (dequantize) qn_node_set_input(shape, 0, dequantize->in[QN_IN_X]);
}

qn_status qn_ort_keep_movers_on_codes(qn_graph *graph) {
    QN_EACH_NODE (node, graph) {
        if (must_be_given_codes(node))
            give_codes(node);
        else if (node->op == &qn_op_space_to_depth)
            slice_blocks(node);
        else if (node->op == &qn_op_resize)
            tile_pixels(node);
        else if (node->op == &qn_op_conv)
            qn_widen_color_input(node);
        else if (node->op == &qn_op_mul)
            tile_gate(node);
        else if (node->op == &qn_op_shape)
            measure_codes(node);
        QN_TRY(graph->status);
    }
    qn_graph_drop_dead(graph);
    return graph->status;
}
