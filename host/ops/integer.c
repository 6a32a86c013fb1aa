/* Operators on codes. Fusion makes them from checked float nodes, whose attributes they keep. */
#include "device/describe.h"
#include "ops/rules.h"
#include "ops/volumes.h"
#include "quant/quantizer.h"

/* The arguments of the epilogue, and the first operand's, which all these kernels take in the same slots. */
#define EPILOGUE(node)                                                                                                 \
    (node)->out[QN_OUT_Y], (node)->out[QN_OUT_MASK], (node)->out[QN_OUT_SEEN], (node)->in[QN_INT_Y_SCALE],             \
        (node)->in[QN_INT_Y_ZERO]
#define OPERAND(node, slot) (node)->in[slot], (node)->in[(slot) + 1], (node)->in[(slot) + 2]

#define INTEGER .domain = QN_DOMAIN, .max_outputs = 4, .flags = QN_OP_EXACT

static qn_status layer_geometry(qn_conv_params *conv, qn_shape *y, const qn_node *node) {
    const qn_shape *x = &node->in[QN_INT_A]->shape, *w = &node->in[QN_INT_B]->shape;
    if (node->op == &qn_op_qconv) return qn_conv_geometry(conv, y, node, x, w);
    *conv = qn_pointwise_conv((int)qn_shape_span(x, 0, x->rank - 1), (int)w->dim[1], (int)w->dim[0]);
    *y = *x;
    y->dim[y->rank - 1] = w->dim[0];
    return QN_OK;
}

static qn_status infer_layer(qn_node *node) {
    qn_conv_params conv;
    qn_shape y;
    QN_TRY(layer_geometry(&conv, &y, node));
    qn_infer_stage(node, node->in[QN_INT_Y_SCALE] ? QN_U8 : QN_F32, y);
    return QN_OK;
}

/* The channels are innermost in either layout. */
static void add_float_bias(qn_lowering *lowering, qn_value *y, qn_value *bias) {
    const int64_t channels = qn_value_count(bias);
    const qn_strides operands[] = {{{channels, 1}}, {{0, 1}}, {{0}}};
    const qn_shape rows = {2, {qn_value_count(y) / channels, channels}};
    const qn_map_params params = {.walk = qn_walk_over(&rows, QN_PLAIN, operands, 3), .op = QN_MAP_ADD};
    QN_LOWER(lowering, MAP, .map = params, y, y, bias);
}

/* A layer with a float result may have a float bias. */
static qn_status lower_layer(qn_lowering *lowering, const qn_node *node) {
    qn_qconv_params params = {.per_channel = qn_value_count(node->in[QN_INT_B_SCALE]) > 1,
                              .bounds = qn_quantizer_get(node).bounds};
    qn_shape y;
    qn_value *bias = node->in[QN_INT_BIAS];
    const bool has_float_bias = bias && bias->type == QN_F32;
    QN_TRY(layer_geometry(&params.conv, &y, node));
    QN_LOWER(lowering, QCONV, .qconv = params, EPILOGUE(node), node->out[QN_OUT_SUMS], OPERAND(node, QN_INT_A),
             node->in[QN_INT_B], node->in[QN_INT_B_SCALE], has_float_bias ? NULL : bias);
    if (has_float_bias) add_float_bias(lowering, node->out[QN_OUT_Y], bias);
    return QN_OK;
}

const qn_op qn_op_qconv = {
    .name = "QConv", INTEGER, .layout = QN_NEEDS_IMAGES, .infer = infer_layer, .lower = lower_layer};
const qn_op qn_op_qgemm = {.name = "QGemm", INTEGER, .infer = infer_layer, .lower = lower_layer};

static qn_shape stack_of(const qn_value *value) {
    qn_shape stack = value->shape;
    stack.rank -= 2;
    return stack;
}

static qn_status infer_matmul(qn_node *node) {
    const qn_value *a = node->in[QN_INT_A], *b = node->in[QN_INT_B];
    const qn_shape a_stack = stack_of(a), b_stack = stack_of(b);
    qn_shape y;
    QN_TRY(qn_broadcast(&y, &a_stack, &b_stack));
    y.dim[y.rank++] = a->shape.dim[a_stack.rank];
    y.dim[y.rank++] = b->shape.dim[b_stack.rank + 1];
    qn_infer_stage(node, node->in[QN_INT_Y_SCALE] ? QN_U8 : QN_F32, y);
    return QN_OK;
}

static qn_status lower_matmul(qn_lowering *lowering, const qn_node *node) {
    const qn_shape *a = &node->in[QN_INT_A]->shape, *b = &node->in[QN_INT_B]->shape, *y = &node->out[0]->shape;
    const qn_qmatmul_params params = {.products = (int)qn_shape_span(y, 0, y->rank - 2),
                                      .m = (int)y->dim[y->rank - 2],
                                      .n = (int)y->dim[y->rank - 1],
                                      .k = (int)a->dim[a->rank - 1],
                                      .shares_a = qn_shape_span(a, 0, a->rank - 2) == 1,
                                      .shares_b = qn_shape_span(b, 0, b->rank - 2) == 1,
                                      .bounds = qn_quantizer_get(node).bounds};
    QN_LOWER(lowering, QMATMUL, .qmatmul = params, EPILOGUE(node), node->out[QN_OUT_SUMS], OPERAND(node, QN_INT_A),
             OPERAND(node, QN_INT_B));
    return QN_OK;
}

/* Each operand is one matrix, or has as many as the result. */
const qn_op qn_op_qmatmul = {.name = "QMatMul", INTEGER, .infer = infer_matmul, .lower = lower_matmul};

static qn_status infer_binary(qn_node *node) {
    qn_shape y;
    QN_TRY(qn_broadcast(&y, &node->in[QN_INT_A]->shape, &node->in[QN_INT_B]->shape));
    qn_infer_stage(node, QN_U8, y);
    return QN_OK;
}

static qn_status lower_binary(qn_lowering *lowering, const qn_node *node) {
    const qn_value *y = node->out[QN_OUT_Y];
    const qn_strides operands[] = {qn_strides_broadcast(node->in[QN_INT_A], &y->shape),
                                   qn_strides_broadcast(node->in[QN_INT_B], &y->shape)};
    const qn_qbinary_params params = {qn_walk_over(&y->shape, y->layout, operands, 2), node->op->variant,
                                      qn_quantizer_get(node).bounds};
    QN_LOWER(lowering, QBINARY, .qbinary = params, EPILOGUE(node), OPERAND(node, QN_INT_A), OPERAND(node, QN_INT_B));
    return QN_OK;
}

#define BINARY(kind) INTEGER, .layout = QN_TAKES_ANY, .variant = (kind), .infer = infer_binary, .lower = lower_binary

const qn_op qn_op_qadd = {.name = "QAdd", BINARY(QN_QBINARY_ADD)};
const qn_op qn_op_qmul = {.name = "QMul", BINARY(QN_QBINARY_MUL)};

static qn_status infer_pool(qn_node *node) {
    qn_pool_params pool;
    qn_shape y;
    QN_TRY(qn_pool_geometry(&pool, &y, node, &node->in[QN_INT_A]->shape));
    qn_infer_stage(node, QN_U8, y);
    return QN_OK;
}

static qn_status lower_pool(qn_lowering *lowering, const qn_node *node) {
    qn_qpool_params params = {.bounds = qn_quantizer_get(node).bounds};
    qn_shape y;
    QN_TRY(qn_pool_geometry(&params.pool, &y, node, &node->in[QN_INT_A]->shape));
    const qn_window *w = &params.pool.window;
    const bool covers_plane = w->kernel_h == w->in_h && w->kernel_w == w->in_w && w->dilation_h == 1 &&
                              w->dilation_w == 1 && w->pad_top + w->pad_left + w->pad_bottom + w->pad_right == 0;
    /* The kernel's plane may be only a part of a volume, or a copy of some of it. */
    params.global = covers_plane && qn_shape_span(&y, 2, y.rank) == 1 && !qn_get_int(node, QN_READS_UNFOLDED, 0);
    QN_LOWER(lowering, QPOOL, .qpool = params, EPILOGUE(node), OPERAND(node, QN_INT_A));
    return QN_OK;
}

#define POOL(kind) INTEGER, .layout = QN_NEEDS_IMAGES, .variant = (kind), .infer = infer_pool, .lower = lower_pool

const qn_op qn_op_qaverage_pool = {.name = "QAveragePool", POOL(QN_AVERAGE_POOLING)};
const qn_op qn_op_qglobal_average_pool = {.name = "QGlobalAveragePool", POOL(QN_GLOBAL_POOLING)};

static qn_status infer_lookup(qn_node *node) { return qn_op_identity.infer(node); }

static qn_status lower_lookup(qn_lowering *lowering, const qn_node *node) {
    const qn_lookup_params params = {qn_value_count(node->out[0])};
    QN_LOWER(lowering, LOOKUP, .lookup = params, node->out[0], node->in[0], node->in[1]);
    return QN_OK;
}

/* (codes, table of 256) */
const qn_op qn_op_lookup = {
    .name = "Lookup",
    .domain = QN_DOMAIN,
    .max_outputs = 1,
    .flags = QN_OP_EXACT | QN_OP_RUNS_LATE,
    .layout = QN_NEEDS_SAME,
    .infer = infer_lookup,
    .lower = lower_lookup,
};

static qn_status infer_lookup_grad(qn_node *node) {
    qn_infer_set(node->out[0], QN_F32, node->in[0]->shape);
    return QN_OK;
}

static qn_status lower_lookup_grad(qn_lowering *lowering, const qn_node *node) {
    const qn_lookup_params params = {qn_value_count(node->out[0])};
    qn_value *const *in = node->in;
    QN_LOWER(lowering, LOOKUP_GRAD, .lookup = params, node->out[0], in[2], in[0], in[1])->may_overwrite = in[2];
    return QN_OK;
}

/* (codes, 256 slopes, dy) */
const qn_op qn_op_lookup_grad = {
    .name = "LookupGrad",
    .domain = QN_DOMAIN,
    .max_outputs = 1,
    .layout = QN_NEEDS_SAME,
    .infer = infer_lookup_grad,
    .lower = lower_lookup_grad,
};
