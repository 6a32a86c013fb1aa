/* Gather and its gradient. The indices may differ from run to run. */
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/rules.h"

/* The inputs of Gather, and the one that GatherGrad adds. */
enum { X, INDICES, X_SHAPE };
/* The variants. */
enum { FORWARD, BACKWARD };

static const qn_op gather_in_layout, gather_grad_in_layout;

static qn_status describe(qn_gather_params *p, qn_shape *y, const qn_node *node, const qn_shape *x) {
    const qn_value *indices = node->in[INDICES];
    int axis = 0;
    QN_TRY(qn_resolve_axis(&axis, qn_get_int(node, "axis", 0), x->rank));
    if (indices->type != QN_I32) QN_TRY(qn_expect_type(indices, QN_I64));
    if (x->rank - 1 + indices->shape.rank > QN_MAX_RANK)
        return qn_fail(QN_ERR_UNSUPPORTED, "ranks go up to %d", QN_MAX_RANK);
    const int64_t picks = qn_shape_count(&indices->shape);
    if (qn_value_is_literal(indices)) QN_TRY(qn_check_indices(indices, indices->data->values, &x->dim[axis], 1));
    *y = (qn_shape){0};
    for (int d = 0; d < x->rank; d++) {
        for (int i = 0; d == axis && i < indices->shape.rank; i++) y->dim[y->rank++] = indices->shape.dim[i];
        if (d != axis) y->dim[y->rank++] = x->dim[d];
    }
    *p = (qn_gather_params){.outer = (int)qn_shape_span(x, 0, axis),
                            .slices = (int)x->dim[axis],
                            .picks = (int)picks,
                            .inner = (int)qn_shape_span(x, axis + 1, x->rank),
                            .element_size = (int)qn_type_size(node->in[X]->type),
                            .index_size = (int)qn_type_size(indices->type)};
    return QN_OK;
}

static qn_status infer_gather(qn_node *node) {
    qn_gather_params params;
    qn_shape y;
    QN_TRY(describe(&params, &y, node, &node->in[X]->shape));
    qn_infer_set(node->out[0], node->in[X]->type, y);
    return QN_OK;
}

static qn_status lower_gather(qn_lowering *lowering, const qn_node *node) {
    const bool is_gradient = node->op->variant == BACKWARD;
    const qn_value *x = is_gradient ? node->out[0] : node->in[X];
    qn_gather_params params;
    qn_shape y;
    QN_TRY(describe(&params, &y, node, &x->shape));
    if (x->layout != QN_PLAIN && params.slices > 0) {
        params.inner = (int)qn_strides_of(&x->shape, x->layout).of[qn_axis_attribute(node, 0)];
        params.outer = (int)(qn_shape_count(&x->shape) / params.slices / params.inner);
    }
    qn_step *step = QN_LOWER(lowering, GATHER, .gather = params, node->out[0], node->in[X], node->in[INDICES]);
    if (is_gradient) step->call.kernel = QN_KERNEL_GATHER_GRAD;
    return QN_OK;
}

/* A list of indices leaves every axis in its place, so an image can stay in whichever layout it has. */
static bool expand_to_keep_layout(qn_node *node) {
    if (node->in[INDICES]->shape.rank != 1 || node->in[X]->shape.rank < 3) return false;
    qn_node_set_op(node, node->op->variant == BACKWARD ? &gather_grad_in_layout : &gather_in_layout);
    return true;
}

static void gather_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_value *dx = QN_EMIT(g->at, gather_grad, dy, node->in[INDICES], QN_EMIT(g->at, shape, node->in[X]));
    qn_attributes_copy(dx->producer, node);
    qn_gradient_add(g, node->in[X], dx);
}

/* Either a table that each sample looks up, or the same entries of each sample. */
static qn_sample_axis follow_gather(const qn_sample_trace *trace, const qn_node *node) {
    const qn_sample_axis x = qn_samples_in(trace, node->in[0]), indices = qn_samples_in(trace, node->in[1]);
    const int axis = qn_axis_attribute(node, 0);
    if (x.kind == QN_NO_SAMPLE) return qn_samples_moved(indices, axis + indices.axis);
    if (indices.kind != QN_NO_SAMPLE || x.axis == axis) return QN_AXIS_MIXED;
    return qn_samples_moved(x, x.axis < axis ? x.axis : x.axis + node->in[1]->shape.rank - 1);
}

QN_FILE_OP(gather) = {
    .name = "Gather",
    .kind = QN_KIND_COPIER,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .attributes = "axis:i",
    .flags = QN_OP_MOVES_CODES,
    .differentiable = QN_SLOT(X),
    .infer = infer_gather,
    .gradient = gather_gradient,
    .lower = lower_gather,
    .expand = expand_to_keep_layout,
    .follow_samples = follow_gather,
};

static const qn_op gather_in_layout = {
    .name = "Gather",
    .max_outputs = 1,
    .kind = QN_KIND_COPIER,
    .flags = QN_OP_MOVES_CODES,
    .layout = QN_NEEDS_SAME,
    .infer = infer_gather,
    .lower = lower_gather,
    .follow_samples = follow_gather,
};

static qn_status infer_gather_grad(qn_node *node) {
    qn_gather_params params;
    qn_shape x, y;
    QN_TRY(qn_read_shape(&x, node, X_SHAPE));
    QN_TRY(describe(&params, &y, node, &x));
    qn_infer_set(node->out[0], QN_F32, x);
    return qn_expect(node->in[X], QN_F32, y);
}

/* As a part of another operator, it adds slices into their places. */
static void gather_grad_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_value *dx = QN_EMIT(g->at, gather, dy, node->in[INDICES]);
    qn_attributes_copy(dx->producer, node);
    qn_gradient_add(g, node->in[X], dx);
}

QN_FILE_OP(gather_grad) = {
    .name = "GatherGrad",
    .domain = QN_DOMAIN,
    .min_inputs = 3,
    .max_inputs = 3,
    .max_outputs = 1,
    .attributes = "axis:i",
    .differentiable = QN_SLOT(X),
    .on_host = QN_SLOT(X_SHAPE),
    .variant = BACKWARD,
    .infer = infer_gather_grad,
    .gradient = gather_grad_gradient,
    .lower = lower_gather,
    .expand = expand_to_keep_layout,
};

static const qn_op gather_grad_in_layout = {
    .name = "GatherGrad",
    .domain = QN_DOMAIN,
    .max_outputs = 1,
    .layout = QN_NEEDS_SAME,
    .on_host = QN_SLOT(X_SHAPE),
    .variant = BACKWARD,
    .infer = infer_gather_grad,
    .lower = lower_gather,
};

static bool keeps_every_index(const qn_node *node) {
    const qn_type type = node->out[0] ? node->out[0]->type : QN_TYPE_NONE;
    const bool rearranges = node->op->lower == qn_lower_view || node->op == &qn_op_transpose ||
                            node->op == &qn_op_expand || node->op == &qn_op_cast || node->op == &qn_op_relayout;
    return rearranges && (type == QN_I32 || type == QN_I64);
}

static bool indexes_one_axis(const qn_node *node) {
    return node->op == &qn_op_gather || node->op == &gather_in_layout || node->op == &qn_op_scatter_elements;
}

bool qn_may_hold_indices(const qn_value *value) {
    QN_EACH_USE (use, value) {
        const qn_node *node = use->node;
        if (use->slot == X && keeps_every_index(node) && qn_may_hold_indices(node->out[0])) return true;
        if (use->slot == INDICES && (indexes_one_axis(node) || node->op == &qn_op_scatter_nd)) return true;
    }
    return false;
}

static qn_status check_readers(const qn_value *value, const qn_value *input, const void *values) {
    QN_EACH_USE (use, value) {
        const qn_node *node = use->node;
        if (use->slot == X && keeps_every_index(node)) QN_TRY(check_readers(node->out[0], input, values));
        if (use->slot != INDICES) continue;
        qn_status status = QN_OK;
        if (indexes_one_axis(node))
            status = qn_check_indices(input, values, &node->in[X]->shape.dim[qn_axis_attribute(node, 0)], 1);
        else if (node->op == &qn_op_scatter_nd && value == input)
            status =
                qn_check_indices(input, values, node->in[X]->shape.dim, (int)input->shape.dim[input->shape.rank - 1]);
        if (status != QN_OK) return qn_fail_at(status, node);
    }
    return QN_OK;
}

qn_status qn_check_input_indices(const qn_value *input, const void *values) {
    const qn_status status = check_readers(input, input, values);
    return status == QN_OK ? QN_OK : qn_fail_in(status, "input '%s'", input->name);
}
