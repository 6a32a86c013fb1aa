/* Values that the ranks of a data-parallel run combine. These operators only fill and read buckets: whoever runs the
 * plan reduces an AllReduce's output across the ranks, in place, before the first node that reads it. */
#include "ops/all_reduce.h"

#include "ops/rules.h"

typedef struct place {
    qn_value *value;
    int offset;
} place;

static void lower_scaling(qn_lowering *lowering, place to, place from, int count, float factor) {
    const qn_map_params params = {{1, {count}, {{1}}}, QN_MAP_AFFINE, factor, 0};
    qn_step *step = QN_LOWER(lowering, MAP, .map = params, to.value, from.value);
    step->call.arg[QN_MAP_Y].offset = (size_t)to.offset * sizeof(float);
    step->call.arg[QN_MAP_A].offset = (size_t)from.offset * sizeof(float);
}

/* In memory order. A range's low end changes its sign on the way in and out, so that a maximum serves both ends. */
static void lower_move(qn_lowering *lowering, const qn_node *node, place to, place from, int count) {
    const int turned = qn_all_reduce_rule_of(node) == QN_ALL_REDUCE_RANGE;
    if (turned) lower_scaling(lowering, to, from, 1, -1);
    lower_scaling(lowering, (place){to.value, to.offset + turned}, (place){from.value, from.offset + turned},
                  count - turned, qn_get_float(node, "weight", 1));
}

static qn_status infer_all_reduce(qn_node *node) {
    qn_shape flat = {1, {0}};
    for (int i = 0; i < node->input_count; i++) flat.dim[0] += qn_shape_count(&node->in[i]->shape);
    qn_infer_set(node->out[0], QN_F32, node->input_count == 1 ? node->in[0]->shape : flat);
    return qn_expect_floats(node);
}

static qn_status lower_all_reduce(qn_lowering *lowering, const qn_node *node) {
    for (int i = 0, offset = 0; i < node->input_count; offset += qn_value_count(node->in[i++]))
        lower_move(lowering, node, (place){node->out[0], offset}, (place){node->in[i], 0}, qn_value_count(node->in[i]));
    return QN_OK;
}

/* Each rank differentiates the loss of its own samples, and all of those depend on the mean. */
static void all_reduce_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_gradient_add(g, node->in[0], QN_EMIT(g->at, all_reduce, dy));
}

/* Its inputs, end to end and times `weight`. One input keeps its shape, and only the mean of one has a gradient. */
const qn_op qn_op_all_reduce = {
    .name = "AllReduce",
    .domain = QN_DOMAIN,
    .max_outputs = 1,
    .layout = QN_NEEDS_SAME,
    .differentiable = QN_SLOT(0),
    .infer = infer_all_reduce,
    .gradient = all_reduce_gradient,
    .lower = lower_all_reduce,
};

static qn_status infer_unpack(qn_node *node) {
    qn_infer_set(node->out[0], QN_F32, node->in[0]->shape);
    return QN_OK;
}

static qn_status lower_unpack(qn_lowering *lowering, const qn_node *node) {
    lower_move(lowering, node, (place){node->out[0], 0}, (place){node->in[1], (int)qn_get_int(node, "offset", 0)},
               qn_value_count(node->out[0]));
    return QN_OK;
}

/* (an input of an AllReduce, for its shape and layout; that AllReduce's output) to the part at `offset`. */
const qn_op qn_op_unpack = {
    .name = "Unpack",
    .domain = QN_DOMAIN,
    .max_outputs = 1,
    .layout = QN_NEEDS_SAME,
    .infer = infer_unpack,
    .lower = lower_unpack,
};
