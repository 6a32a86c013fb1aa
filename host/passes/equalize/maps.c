#include "passes/equalize/maps.h"

#include "ops/sample_axis.h"
#include "ops/spatial.h"

static const qn_channel_map lost = {0};

qn_channel_map qn_map_create(qn_equalization *e, qn_shape shape) {
    int *id = qn_pool_alloc(&e->pool, (size_t)qn_shape_count(&shape), sizeof *id);
    if (!id) e->graph->status = QN_ERR_NO_MEMORY;
    return (qn_channel_map){shape, id};
}

qn_shape qn_map_shape_along(const qn_value *value, int axis) {
    qn_shape shape = value->shape;
    for (int d = 0; d < shape.rank; d++)
        if (d != axis) shape.dim[d] = 1;
    return shape;
}

bool qn_map_is_along(const qn_channel_map *map, int axis) {
    return map->id && axis < map->shape.rank && map->shape.dim[axis] == qn_map_size(map);
}

int64_t qn_broadcast_index(const qn_shape *from, const qn_shape *to, int64_t index) {
    int64_t found = 0, stride = 1;
    for (int d = 1; d <= from->rank; d++) {
        const int64_t size = from->dim[from->rank - d];
        found += size > 1 ? index % size * stride : 0;
        index /= to->dim[to->rank - d];
        stride *= size;
    }
    return found;
}

/* The index in `whole` of an entry of its part. */
static int64_t index_in_whole(const qn_shape *whole, const qn_shape *part, int axis, int64_t start, int64_t index) {
    const int64_t inner = qn_shape_span(part, axis + 1, part->rank), run = part->dim[axis] * inner;
    return (index / run * whole->dim[axis] + start) * inner + index % run;
}

void qn_map_insert(qn_channel_map *whole, const qn_channel_map *part, int axis, int64_t start) {
    for (int i = 0; whole->id && i < qn_map_size(part); i++)
        whole->id[index_in_whole(&whole->shape, &part->shape, axis, start, i)] = part->id[i];
}

static qn_channel_map part_of(qn_equalization *e, const qn_channel_map *map, int axis, int64_t start, int64_t count) {
    qn_shape shape = map->shape;
    if (shape.dim[axis] == 1) return *map;
    if (start < 0) start += shape.dim[axis];
    if (start < 0 || start + count > shape.dim[axis]) return lost;
    shape.dim[axis] = count;
    const qn_channel_map part = qn_map_create(e, shape);
    for (int i = 0; part.id && i < qn_map_size(&part); i++)
        part.id[i] = map->id[index_in_whole(&map->shape, &shape, axis, start, i)];
    return part;
}

/* The map's axes must be neighbours, and must begin where an axis of the result does. */
static qn_channel_map reshaped(qn_equalization *e, const qn_channel_map *map, const qn_shape *x, const qn_shape *y) {
    int first = 0, end = x->rank, from = 0;
    if (qn_shape_equal(x, y)) return *map;
    while (first < x->rank && map->shape.dim[first] == 1) first++;
    while (end > first && map->shape.dim[end - 1] == 1) end--;
    const int64_t outer = qn_shape_span(x, 0, first), size = qn_map_size(map);
    while (from < y->rank && qn_shape_span(y, 0, from + 1) <= outer) from++;
    if (qn_shape_span(x, first, end) != size || qn_shape_span(y, 0, from) != outer) return lost;
    qn_shape shape = *y;
    int64_t covered = 1;
    for (int d = 0; d < y->rank; d++) {
        if (d < from || covered % size == 0) shape.dim[d] = 1;
        covered *= shape.dim[d];
    }
    const qn_channel_map result = qn_map_create(e, shape);
    for (int i = 0; result.id && i < covered; i++) result.id[i] = map->id[i / (covered / size)];
    return result;
}

static qn_channel_map transposed(qn_equalization *e, const qn_channel_map *map, const qn_node *node) {
    const qn_attribute *perm = qn_attribute_find(node, "perm");
    const int rank = map->shape.rank;
    int64_t stride[QN_MAX_RANK];
    qn_shape shape = map->shape;
    for (int d = 0; d < rank; d++) {
        const int source = perm ? (int)(perm->integers[d] + rank) % rank : rank - 1 - d;
        shape.dim[d] = map->shape.dim[source];
        stride[d] = qn_shape_span(&map->shape, source + 1, rank);
    }
    const qn_channel_map result = qn_map_create(e, shape);
    for (int i = 0; result.id && i < qn_map_size(map); i++) {
        int64_t source = 0;
        for (int d = 0; d < rank; d++) source += i / qn_shape_span(&shape, d + 1, rank) % shape.dim[d] * stride[d];
        result.id[i] = map->id[source];
    }
    return result;
}

static qn_channel_map split(qn_equalization *e, const qn_channel_map *map, const qn_node *node, int output) {
    const int axis = qn_axis_attribute(node, 0);
    int64_t start = 0;
    for (int i = 0; i < output; i++) {
        if (!node->out[i]) return lost;
        start += node->out[i]->shape.dim[axis];
    }
    return part_of(e, map, axis, start, node->out[output]->shape.dim[axis]);
}

static qn_channel_map sliced(qn_equalization *e, qn_channel_map map, const qn_node *node) {
    enum { STARTS = 1, AXES = 3, STEPS };
    const qn_tensor *starts = node->in[STARTS]->data;
    const qn_value *axes = node->in[AXES], *steps = node->in[STEPS];
    if (!starts || (axes && !axes->data) || (steps && !steps->data)) return lost;
    for (int i = 0; map.id && i < qn_tensor_count(starts); i++) {
        const int axis = axes ? (int)(qn_tensor_get(axes->data, i) + map.shape.rank) % map.shape.rank : i;
        if (map.shape.dim[axis] > 1 && steps && qn_tensor_get(steps->data, i) != 1) return lost;
        const double start = QN_MAX(QN_MIN(qn_tensor_get(starts, i), INT32_MAX), INT32_MIN);
        map = part_of(e, &map, axis, (int64_t)start, node->out[0]->shape.dim[axis]);
    }
    return map;
}

/* By one index, as a token or one of a packed query, key and value is picked. */
static qn_channel_map gathered(qn_equalization *e, const qn_channel_map *map, const qn_node *node) {
    const qn_value *index = node->in[1];
    const int axis = qn_axis_attribute(node, 0);
    if (index->shape.rank > 0 || !qn_value_is_literal(index)) return lost;
    qn_channel_map part = part_of(e, map, axis, (int64_t)qn_tensor_get(index->data, 0), 1);
    if (!part.id) return lost;
    part.shape.rank--;
    for (int d = axis; d < part.shape.rank; d++) part.shape.dim[d] = part.shape.dim[d + 1];
    return part;
}

static bool pads_no_channels(const qn_node *node) {
    enum { PADS = 1, AXES = 3 };
    const qn_tensor *pads = node->in[PADS] ? node->in[PADS]->data : NULL;
    return qn_kind_of(node) == QN_KIND_COPIER && pads && !node->in[AXES] && qn_tensor_get(pads, 1) == 0;
}

/* Whether it works on each channel of an image by itself, and commutes with a positive factor. */
static bool works_within_channels(const qn_node *node) {
    if (node->out[0]->shape.rank < 2 || node->out[0]->shape.dim[1] != node->in[0]->shape.dim[1]) return false;
    if (node->op == &qn_op_pad) return pads_no_channels(node);
    if (node->op == &qn_op_resize) return qn_get_float(node, "extrapolation_value", 0) == 0;
    return node->op->kind == QN_KIND_AVERAGE_POOL || node->op->kind == QN_KIND_MAX_POOL;
}

qn_channel_map qn_map_moved(qn_equalization *e, const qn_channel_map *map, const qn_node *node, int output) {
    const qn_value *y = node->out[output];
    if (!map->id || y->type != QN_F32 || qn_shape_count(&y->shape) == 0) return lost;
    if (node->op == &qn_op_transpose) return transposed(e, map, node);
    if (node->op->lower == qn_op_reshape.lower && node->op->flags & QN_OP_MOVES_CODES)
        return reshaped(e, map, &node->in[0]->shape, &y->shape);
    if (node->op == &qn_op_split) return split(e, map, node, output);
    if (node->op == &qn_op_slice) return sliced(e, *map, node);
    if (node->op == &qn_op_gather) return gathered(e, map, node);
    return qn_map_is_along(map, 1) && works_within_channels(node) ? *map : lost;
}
