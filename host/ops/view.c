/* Operators that change a shape and leave the elements where they are. */
#include "ops/view.h"

#include <inttypes.h>

#include "ops/rules.h"

static qn_status set_view(qn_node *node, qn_shape shape) {
    qn_infer_set(node->out[0], node->in[0]->type, shape);
    return QN_OK;
}

static qn_status infer_identity(qn_node *node) { return set_view(node, node->in[0]->shape); }

static qn_status infer_reshape(qn_node *node) {
    const qn_shape *x = &node->in[0]->shape;
    qn_shape asked, shape;
    QN_TRY(qn_read_list(&asked, node, 1, NULL));
    qn_shape known = asked;
    int open_axis = -1;
    for (int d = 0; d < asked.rank; d++) {
        if (asked.dim[d] == 0 && d < x->rank && !qn_get_int(node, "allowzero", 0)) known.dim[d] = x->dim[d];
        if (asked.dim[d] == -1 && open_axis < 0) {
            open_axis = d;
            known.dim[d] = 1;
        }
    }
    QN_TRY(qn_shape_init(&shape, known.rank, known.dim));
    if (open_axis >= 0 && qn_shape_count(&known) > 0) shape.dim[open_axis] = qn_shape_count(x) / qn_shape_count(&known);
    if (qn_shape_count(&shape) != qn_shape_count(x))
        return qn_fail(QN_ERR_INVALID, "cannot reshape %s to %s", qn_shape_text(x).text, qn_shape_text(&asked).text);
    return set_view(node, shape);
}

static qn_status infer_flatten(qn_node *node) {
    const qn_shape *x = &node->in[0]->shape;
    int axis = x->rank;
    if (qn_get_int(node, "axis", 1) != x->rank) QN_TRY(qn_resolve_axis(&axis, qn_get_int(node, "axis", 1), x->rank));
    return set_view(node, (qn_shape){2, {qn_shape_span(x, 0, axis), qn_shape_span(x, axis, x->rank)}});
}

static qn_status mark_axes(bool marked[QN_MAX_RANK], const qn_shape *axes, int rank) {
    for (int i = 0; i < axes->rank; i++) {
        int axis = 0;
        QN_TRY(qn_resolve_axis(&axis, axes->dim[i], rank));
        if (marked[axis]) return qn_fail(QN_ERR_INVALID, "axis %d is named twice", axis);
        marked[axis] = true;
    }
    return QN_OK;
}

static qn_status infer_squeeze(qn_node *node) {
    const qn_shape *x = &node->in[0]->shape;
    qn_shape axes, shape = {0};
    bool dropped[QN_MAX_RANK] = {false};
    QN_TRY(qn_read_list(&axes, node, 1, "axes"));
    QN_TRY(mark_axes(dropped, &axes, x->rank));
    for (int d = 0; d < x->rank; d++) {
        if (dropped[d] && x->dim[d] != 1)
            return qn_fail(QN_ERR_INVALID, "axis %d has size %" PRId64 ", not 1", d, x->dim[d]);
        if (axes.rank > 0 ? !dropped[d] : x->dim[d] != 1) shape.dim[shape.rank++] = x->dim[d];
    }
    return set_view(node, shape);
}

static qn_status infer_unsqueeze(qn_node *node) {
    const qn_shape *x = &node->in[0]->shape;
    qn_shape axes;
    bool added[QN_MAX_RANK] = {false};
    QN_TRY(qn_read_list(&axes, node, 1, "axes"));
    qn_shape shape = {.rank = x->rank + axes.rank};
    if (shape.rank > QN_MAX_RANK) return qn_fail(QN_ERR_UNSUPPORTED, "ranks go up to %d", QN_MAX_RANK);
    QN_TRY(mark_axes(added, &axes, shape.rank));
    for (int d = 0, from = 0; d < shape.rank; d++) shape.dim[d] = added[d] ? 1 : x->dim[from++];
    return set_view(node, shape);
}

static void identity_gradient(qn_gradients *g, qn_node *node, qn_value *dy) { qn_gradient_add(g, node->in[0], dy); }

qn_value *qn_emit_reshape_to(qn_cursor at, qn_value *x, qn_value *shape) {
    qn_node *reshape = QN_EMIT_NODE(at, reshape, x, shape);
    if (at.graph->header.opset >= QN_OPSET_OF_ALLOWZERO) qn_set_int(reshape, "allowzero", 1);
    return qn_emit_output(at, reshape);
}

static void view_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_gradient_add(g, node->in[0], qn_emit_reshape_to(g->at, dy, QN_EMIT(g->at, shape, node->in[0])));
}

/* No element moves, so the samples keep their distance in memory, and one axis of the result must span all of them.
 * The operand that gives the shape may follow the batch: only the shape that comes of it matters. */
static qn_sample_axis follow_view(const qn_sample_trace *trace, const qn_node *node) {
    const qn_sample_axis x = qn_samples_in(trace, node->in[0]);
    const qn_shape *from = &node->in[0]->shape, *to = &node->out[0]->shape;
    if (x.kind != QN_ONE_SAMPLE) return x;
    const int64_t distance = x.stride * qn_shape_span(from, x.axis + 1, from->rank);
    for (int d = 0; d < to->rank; d++) {
        const int64_t inner = qn_shape_span(to, d + 1, to->rank);
        if (distance % inner == 0 && to->dim[d] % (distance / inner * trace->batch) == 0)
            return (qn_sample_axis){QN_ONE_SAMPLE, d, distance / inner};
    }
    return QN_AXIS_MIXED;
}

static void upgrade_axes(qn_node *node, int opset) {
    (void)opset;
    qn_move_attribute_to_input(node, "axes", 1);
}

#define VIEW(least, most)                                                                                              \
    .min_inputs = (least), .max_inputs = (most), .max_outputs = 1, .flags = QN_OP_MOVES_CODES,                         \
    .differentiable = QN_SLOT(0), .on_host = QN_SLOT(1), .lower = qn_lower_view

QN_FILE_OP(identity) = {.name = "Identity",
                        VIEW(1, 1),
                        .layout = QN_NEEDS_SAME,
                        .infer = infer_identity,
                        .gradient = identity_gradient,
                        .follow_samples = qn_follow_elements};
QN_FILE_OP(reshape) = {.name = "Reshape",
                       .kind = QN_KIND_MOVER,
                       VIEW(2, 2),
                       .attributes = "allowzero:i",
                       .infer = infer_reshape,
                       .gradient = view_gradient,
                       .follow_samples = follow_view};
QN_FILE_OP(flatten) = {.name = "Flatten",
                       .kind = QN_KIND_MOVER,
                       VIEW(1, 1),
                       .attributes = "axis:i",
                       .infer = infer_flatten,
                       .gradient = view_gradient,
                       .follow_samples = follow_view};
QN_FILE_OP(squeeze) = {.name = "Squeeze",
                       .kind = QN_KIND_MOVER,
                       VIEW(1, 2),
                       .attributes = "axes:I",
                       .infer = infer_squeeze,
                       .gradient = view_gradient,
                       .follow_samples = follow_view,
                       .upgrade = upgrade_axes};
QN_FILE_OP(unsqueeze) = {.name = "Unsqueeze",
                         .kind = QN_KIND_MOVER,
                         VIEW(1, 2),
                         .attributes = "axes:I",
                         .infer = infer_unsqueeze,
                         .gradient = view_gradient,
                         .follow_samples = follow_view,
                         .upgrade = upgrade_axes};
