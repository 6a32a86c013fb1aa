/* Steps, strides and walks. */
#include <limits.h>
#include <string.h>

#include "device/describe.h"
#include "ops/rules.h"

qn_step *qn_lower_step(qn_lowering *lowering, qn_kernel kernel, qn_params params, qn_value *const *args) {
    if (lowering->status == QN_OK)
        lowering->status = qn_reserve(&lowering->steps, &lowering->capacity, lowering->count + 1, sizeof(qn_step));
    qn_step *step = lowering->status == QN_OK ? &lowering->steps[lowering->count++] : &lowering->placeholder;
    *step = (qn_step){.call = {.kernel = kernel, .params = params}};
    memcpy(step->arg, args, sizeof step->arg);
    return step;
}

static qn_status check_size(const qn_value *value, bool may_be_empty) {
    const int64_t count = value ? qn_shape_count(&value->shape) : 1;
    if (count > INT_MAX)
        return qn_fail(QN_ERR_UNSUPPORTED, "'%s' of shape %s has 2^31 elements or more: use a smaller batch",
                       value->name, qn_shape_text(&value->shape).text);
    if (count == 0 && !may_be_empty) return qn_fail(QN_ERR_UNSUPPORTED, "'%s' is empty", value->name);
    return QN_OK;
}

/* Such as the gradient of the weights of a layer that reads an empty cache. */
static bool is_sum_of_no_terms(const qn_node *node) {
    bool reads_empty = false;
    for (int i = 0; i < node->input_count; i++)
        reads_empty |= node->in[i] && !qn_slot_in(node->op->on_host, i) && qn_shape_count(&node->in[i]->shape) == 0;
    return reads_empty && !(node->op->flags & QN_OP_TAKES_EMPTY) && qn_property_get(node->metadata, QN_KEY_GRADIENT_OF);
}

static qn_status lower_zeros(qn_lowering *lowering, const qn_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->out[i]) qn_lower_copy(lowering, qn_whole_region(node->out[i]), (qn_region){0}, &node->out[i]->shape);
    return lowering->status;
}

static qn_status lower(qn_lowering *lowering, const qn_node *node) {
    const qn_op *op = node->op;
    if (!op->lower) return qn_fail(QN_ERR_UNSUPPORTED, "it cannot run with these operands");
    bool gives_nothing = true;
    for (int i = 0; i < node->output_count; i++)
        gives_nothing &= !node->out[i] || !qn_shape_count(&node->out[i]->shape);
    for (int i = 0; i < node->output_count; i++) QN_TRY(check_size(node->out[i], gives_nothing));
    if (node->out[0] && qn_value_count(node->out[0]) == 0) return QN_OK;
    if (is_sum_of_no_terms(node)) return lower_zeros(lowering, node);
    for (int i = 0; i < node->input_count; i++)
        if (!qn_slot_in(op->on_host, i)) QN_TRY(check_size(node->in[i], op->flags & QN_OP_TAKES_EMPTY));
    QN_TRY(op->lower(lowering, node));
    return lowering->status;
}

qn_precision qn_precision_of(const qn_node *node) {
    if (qn_property_get(node->metadata, QN_KEY_GRADIENT_OF)) return QN_PRECISION_BF16;
    return qn_property_get(node->metadata, QN_KEY_TEACHER) ? QN_PRECISION_TF32 : QN_PRECISION_FLOAT;
}

qn_status qn_lower_node(qn_lowering *lowering, const qn_node *node) {
    const size_t first = lowering->count;
    lowering->view_of = NULL;
    const qn_status status = lower(lowering, node);
    for (size_t i = first; i < lowering->count; i++) lowering->steps[i].call.precision = qn_precision_of(node);
    return status == QN_OK ? QN_OK : qn_fail_at(status, node);
}

qn_status qn_lower_view(qn_lowering *lowering, const qn_node *node) {
    lowering->view_of = node->in[0];
    return QN_OK;
}

/* The axis that is at `position` in memory, counting from the outermost. */
static int axis_at(int position, int rank, qn_layout layout) {
    if (layout == QN_PLAIN || position == 0) return position;
    return position == rank - 1 ? 1 : position + 1;
}

qn_strides qn_strides_of(const qn_shape *shape, qn_layout layout) {
    qn_strides strides = {{0}};
    int64_t stride = 1;
    for (int position = shape->rank - 1; position >= 0; position--) {
        const int axis = axis_at(position, shape->rank, layout);
        strides.of[axis] = stride;
        stride *= shape->dim[axis];
    }
    return strides;
}

qn_strides qn_strides_broadcast(const qn_value *value, const qn_shape *shape) {
    qn_strides strides = {{0}};
    if (!value) return strides;
    const qn_strides own = qn_strides_of(&value->shape, value->layout);
    for (int axis = 0; axis < value->shape.rank; axis++)
        if (value->shape.dim[axis] != 1) strides.of[axis + shape->rank - value->shape.rank] = own.of[axis];
    return strides;
}

qn_walk qn_walk_over(const qn_shape *shape, qn_layout layout, const qn_strides *operands, int count) {
    qn_walk walk = {0};
    for (int position = 0; position < shape->rank; position++) {
        const int axis = axis_at(position, shape->rank, layout), size = (int)shape->dim[axis];
        if (size == 1) continue;
        bool merges = walk.rank > 0;
        for (int k = 0; k < count && merges; k++) merges = walk.stride[k][walk.rank - 1] == operands[k].of[axis] * size;
        if (!merges) walk.dim[walk.rank++] = 1;
        walk.dim[walk.rank - 1] *= size;
        for (int k = 0; k < count; k++) walk.stride[k][walk.rank - 1] = (int)operands[k].of[axis];
    }
    if (walk.rank == 0) walk.dim[walk.rank++] = 1;
    return walk;
}

static qn_walk walk_of_map(const qn_value *y, const qn_value *a, const qn_value *b, const qn_value *c) {
    const qn_strides operands[] = {qn_strides_broadcast(a, &y->shape), qn_strides_broadcast(b, &y->shape),
                                   qn_strides_broadcast(c, &y->shape)};
    return qn_walk_over(&y->shape, y->layout, operands, QN_COUNTOF(operands));
}

void qn_lower_map(qn_lowering *lowering, qn_map_params params, qn_value *y, qn_value *a, qn_value *b, qn_value *c) {
    params.walk = walk_of_map(y, a, b, c);
    qn_step *step = QN_LOWER(lowering, MAP, .map = params, y, a, b, c);
    const bool a_is_dense = qn_shape_equal(&a->shape, &y->shape) && a->layout == y->layout;
    /* Another operand could be a view of the same memory, walked in another order. */
    if (a_is_dense && !c && (!b || (qn_shape_equal(&b->shape, &y->shape) && b->layout == y->layout)))
        step->may_overwrite = a;
}

qn_status qn_lower_typed_map(qn_lowering *lowering, int op, qn_value *y, qn_value *a, qn_value *b, qn_value *c) {
    const qn_typed_map_params params = {walk_of_map(y, a, b, c), op, y->type, a->type, (b ? b : a)->type};
    QN_LOWER(lowering, TYPED_MAP, .typed_map = params, y, a, b, c);
    return QN_OK;
}

qn_region qn_whole_region(qn_value *value) {
    return (qn_region){value, 0, qn_strides_of(&value->shape, value->layout)};
}

void qn_lower_copy(qn_lowering *lowering, qn_region to, qn_region from, const qn_shape *block) {
    if (qn_shape_count(block) == 0) return;
    const qn_strides operands[] = {from.strides, to.strides};
    const size_t size = qn_type_size(to.value->type);
    const qn_copy_params params = {qn_walk_over(block, to.value->layout, operands, 2), (int)size};
    qn_step *step = QN_LOWER(lowering, COPY, .copy = params, to.value, from.value);
    step->call.arg[QN_COPY_X].offset = (size_t)(from.first - qn_walk_origin(&params.walk, 0)) * size;
    step->call.arg[QN_COPY_Y].offset = (size_t)(to.first - qn_walk_origin(&params.walk, 1)) * size;
}

void qn_lower_fill(qn_lowering *lowering, qn_value *y, qn_value *x) {
    qn_lower_copy(lowering, qn_whole_region(y), (qn_region){x, 0, qn_strides_broadcast(x, &y->shape)}, &y->shape);
}
