#include "harness/paddle_nets.h"

#define POOL " kernel_shape=2,2 strides=2,2"

/* Paddle's layers add their bias by an operator of its own. */
static const char *fc(int index, const char *x, int inputs, int outputs) {
    return qn_test_format("mul%d = Gemm %s fc_%d.w_0[%d,%d]*%g; fc%d = Add mul%d fc_%d.b_0[%d]{0};", index, x, index,
                          inputs, outputs, sqrt(6.0 / (inputs + outputs)), index, index, index, outputs);
}

static const char *conv(int index, const char *x, int inputs, int outputs, int size, int pad, bool has_bias) {
    const char *product = qn_test_format("%s%d = Conv %s conv2d_%d.w_0[%d,%d,%d,%d]*%g pads=%d,%d,%d,%d;",
                                         has_bias ? "product" : "conv", index, x, index, outputs, inputs, size, size,
                                         sqrt(6.0 / (inputs * size * size)), pad, pad, pad, pad);
    if (!has_bias) return product;
    return qn_test_format("%s conv%d = Add product%d conv2d_%d.b_0[%d,1,1]{0};", product, index, index, index, outputs);
}

static const char *norm(int index, const char *x, int channels) {
    return qn_test_format(
        "norm%d = BatchNormalization %s gamma%d[%d]{1} beta%d[%d]{0} mean%d[%d]{0} variance%d[%d]{1};", index, x, index,
        channels, index, channels, index, channels, index, channels);
}

/* From x to block<index>. */
static const char *block(int index, const char *x, int inputs) {
    const int wide = 2 * index, point = wide + 1;
    return qn_test_format("%s %s %s %s sum%d = Add norm%d norm%d; block%d = Relu sum%d;",
                          conv(wide, x, inputs, 16, 3, 1, true), norm(wide, qn_test_format("conv%d", wide), 16),
                          conv(point, x, inputs, 16, 1, 0, false), norm(point, qn_test_format("conv%d", point), 16),
                          index, wide, point, index, index);
}

static void set_on_nodes(qn_model *model, const char *nodes, const char *key, const char *value) {
    for (char **node = qn_test_split(nodes, " "); *node; node++)
        CHECK_OK(qn_model_set_property(model, *node, key, value));
}

qn_model *qn_test_linear_fc(void) {
    return qn_test_model(qn_test_format("input image[?,1,32,32]; flat = Flatten image; %s relu0 = Relu fc0; %s "
                                        "relu1 = Relu fc1; %s relu2 = Relu fc2",
                                        fc(0, "flat", 1024, 128), fc(1, "relu0", 128, 128), fc(2, "relu1", 128, 128)));
}

qn_model *qn_test_residual_block(void) {
    return qn_test_model(qn_test_format(
        "input image[1,1,32,32]; %s %s matmul = BatchMatMul block1 matmul_weight[1,16,32,32]*0.2 transA=1 transB=1; "
        "pool = AveragePool matmul" POOL "; flat = Flatten pool; %s output fc0",
        block(0, "image", 1), block(1, "block0", 16), fc(0, "flat", 4096, 10)));
}

qn_model *qn_test_conv_net(void) {
    qn_model *model = qn_test_model(qn_test_format(
        "input image[?,1,28,28]; %s relu0 = Relu conv0; pool0 = MaxPool relu0" POOL "; %s %s relu1 = Relu conv1; "
        "pool1 = AveragePool relu1" POOL "; flat = Flatten pool1; %s relu2 = Relu fc0; %s prediction = Softmax fc1",
        conv(0, "image", 1, 20, 5, 0, true), norm(0, "pool0", 20), conv(1, "norm0", 20, 20, 5, 0, true),
        fc(0, "flat", 320, 100), fc(1, "relu2", 100, 10)));
    set_on_nodes(model, "mul1 fc1 prediction", "op_namescope", "/skip_quant/");
    return model;
}

qn_model *qn_test_quant_dequant_residual_block(const char *pool_scope, const char *add_scope) {
    qn_model *model = qn_test_model(qn_test_format(
        "input image[?,1,32,32]; input matmul_input[?,16,32,32]; %s %s "
        "matmul = BatchMatMul block1 matmul_input transA=1 transB=1; mean = AveragePool matmul" POOL
        "; peak = MaxPool matmul" POOL "; both = Add mean peak; relu = Relu both; flat = Flatten relu; %s output fc0",
        block(0, "image", 1), block(1, "block0", 16), fc(0, "flat", 4096, 10)));
    set_on_nodes(model, "mean peak", "op_namescope", pool_scope);
    set_on_nodes(model, "both relu", "op_namescope", add_scope);
    return model;
}

qn_model *qn_test_le_net(void) {
    qn_model *model = qn_test_model(qn_test_format(
        "input image[?,1,32,32]; %s relu0 = Relu conv0; pool0 = MaxPool relu0" POOL "; %s relu1 = Relu conv1; "
        "pool1 = MaxPool relu1" POOL "; flat = Flatten pool1; %s %s %s y = Relu fc2",
        conv(0, "image", 1, 6, 3, 1, true), conv(1, "pool0", 6, 16, 5, 0, true), fc(0, "flat", 576, 120),
        fc(1, "fc0", 120, 84), fc(2, "fc1", 84, 10)));
    set_on_nodes(model, "product0 conv0 relu0 pool0 product1 conv1 relu1 pool1", "struct_name", "/features/");
    set_on_nodes(model, "mul0 fc0 mul1 fc1 mul2 fc2", "struct_name", "/fc/");
    return model;
}

const char *qn_test_node_text(const qn_result *inspection, int index, const char *path) {
    const char *text = qn_result_text(inspection, qn_test_format("nodes.%d.%s", index, path));
    return text ? text : "";
}

bool qn_test_ends_with(const char *text, const char *ending) {
    return strlen(text) >= strlen(ending) && strcmp(text + strlen(text) - strlen(ending), ending) == 0;
}

const float *qn_test_floats(const qn_tensor *tensor) {
    CHECK(tensor && qn_tensor_type(tensor) == QN_F32);
    return qn_tensor_values(tensor);
}
