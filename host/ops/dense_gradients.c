/* The gradients of a dense layer, as those of a convolution of images that have one pixel. Only compiling makes them.
 */
#include "device/describe.h"
#include "ops/rules.h"

/* dy is [rows, outputs]. The other operand is x, [rows, inputs], or w, [outputs, inputs]. */
enum { DY, OTHER, X_SCALE, X_ZERO };

static qn_conv_params geometry_of(const qn_node *node) {
    const qn_shape *dy = &node->in[DY]->shape;
    return qn_pointwise_conv((int)dy->dim[0], (int)node->in[OTHER]->shape.dim[1], (int)dy->dim[1]);
}

static qn_status infer_grad_input(qn_node *node) {
    const qn_conv_params conv = geometry_of(node);
    qn_infer_set(node->out[0], QN_F32, (qn_shape){2, {conv.window.batch, conv.in_channels}});
    return QN_OK;
}

static qn_status lower_grad_input(qn_lowering *lowering, const qn_node *node) {
    QN_LOWER(lowering, CONV_GRAD_INPUT, .conv = geometry_of(node), node->out[0], node->in[DY], node->in[OTHER]);
    return QN_OK;
}

const qn_op qn_op_dense_grad_input = {.name = "DenseGradInput",
                                      .domain = QN_DOMAIN,
                                      .max_outputs = 1,
                                      .infer = infer_grad_input,
                                      .lower = lower_grad_input};

static qn_status infer_grad_weight(qn_node *node) {
    const qn_conv_params conv = geometry_of(node);
    qn_infer_set(node->out[0], QN_F32, (qn_shape){2, {conv.out_channels, conv.in_channels}});
    qn_infer_set(node->out[1], QN_F32, (qn_shape){1, {conv.out_channels}});
    return QN_OK;
}

static qn_status lower_grad_weight(qn_lowering *lowering, const qn_node *node) {
    qn_value *const *in = node->in;
    QN_LOWER(lowering, CONV_GRAD_WEIGHT, .conv = geometry_of(node), node->out[0], node->out[1], in[DY], in[OTHER],
             in[X_SCALE], in[X_ZERO]);
    return QN_OK;
}

static void read_input_codes(qn_node *node, const qn_node *dequantize) {
    for (int i = QN_IN_X; i <= QN_IN_ZERO; i++) qn_node_set_input(node, OTHER + i, dequantize->in[i]);
}

const qn_op qn_op_dense_grad_weight = {.name = "DenseGradWeight",
                                       .domain = QN_DOMAIN,
                                       .max_outputs = 2,
                                       .infer = infer_grad_weight,
                                       .lower = lower_grad_weight,
                                       .read_codes = read_input_codes};
