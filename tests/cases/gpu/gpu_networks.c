#include "cases/gpu/gpu_networks.h"

qn_model *gpu_resnet(int side, int stem, int channels, int stages, int blocks, int classes) {
    const char *text =
        qn_test_format("input x[?,3,%d,%d]; s = Conv x w[%d,3,%d,%d] b[%d] strides=2,2 pads=%d,%d,%d,%d; r = Relu s;"
                       "x0 = MaxPool r kernel_shape=3,3 strides=2,2 pads=1,1,1,1",
                       side, side, channels, stem, stem, channels, stem / 2, stem / 2, stem / 2, stem / 2);
    for (int n = 0; n < stages * blocks; n++) {
        const int in = channels, stride = n > 0 && n % blocks == 0 ? 2 : 1;
        channels *= stride;
#define LAYER "%s; %c%d = Conv %c%d w%c%d[%d,%d,%d,%d] b%c%d[%d] strides=%d,%d pads=%d,%d,%d,%d"
#define ADD_LAYER(y, x, inputs, size, step)                                                                            \
    text = qn_test_format(LAYER, text, y, n, x, n, y, n, channels, inputs, size, size, y, n, channels, step, step,     \
                          (size) / 2, (size) / 2, (size) / 2, (size) / 2)
        ADD_LAYER('a', 'x', in, 3, stride);
        text = qn_test_format("%s; r%d = Relu a%d", text, n, n);
        ADD_LAYER('c', 'r', channels, 3, 1);
        if (stride > 1) ADD_LAYER('d', 'x', in, 1, stride);
        text =
            qn_test_format("%s; e%d = Add c%d %c%d; x%d = Relu e%d", text, n, n, stride > 1 ? 'd' : 'x', n, n + 1, n);
    }
    return qn_test_model(
        qn_test_format("%s; g = GlobalAveragePool x%d; f = Flatten g; y = Gemm f wy[%d,%d] by[%d] transB=1", text,
                       stages * blocks, classes, channels, classes));
}

qn_model *gpu_encoder(int tokens, int width, int heads) {
    const char *text =
        qn_test_format("input x[?,%d,%d]; n = LayerNormalization x g[%d]+ h[%d]", tokens, width, width, width);
#define ADD_DENSE(y, x, inputs, outputs)                                                                               \
    text = qn_test_format("%s; %c0 = MatMul %c w%c[%d,%d]; %c = Add %c0 b%c[%d]", text, y, x, y, inputs, outputs, y,   \
                          y, y, outputs)
    for (const char *y = "qkv"; *y; y++) {
        if (*y == 'k') /* the softmax would cancel a bias, whose gradient would then be only noise */
            text = qn_test_format("%s; k = MatMul n wk[%d,%d]", text, width, width);
        else
            ADD_DENSE(*y, 'n', width, width);
        text = qn_test_format("%s; %c1 = Reshape %c split%c{0,0,%d,-1}; %c2 = Transpose %c1 perm=0,2,%s", text, *y, *y,
                              *y, heads, *y, *y, *y == 'k' ? "3,1" : "1,3");
    }
    text = qn_test_format("%s; s = MatMul q2 k2; t = Mul s factor[]{0.125}; p = Softmax t; m = MatMul p v2;"
                          "m1 = Transpose m perm=0,2,1,3; j = Reshape m1 joined{0,0,-1}",
                          text);
    ADD_DENSE('o', 'j', width, width);
    text = qn_test_format("%s; r = Add x o; l = LayerNormalization r g2[%d]+ h2[%d]", text, width, width);
    ADD_DENSE('u', 'l', width, 4 * width);
    text = qn_test_format("%s; a = Relu u", text);
    ADD_DENSE('d', 'a', 4 * width, width);
    return qn_test_model(qn_test_format(
        "%s; e = Add r d; f = ReduceMean e axes{1} keepdims=0; y = Gemm f wy[4,%d] by[4] transB=1", text, width));
}

qn_data *gpu_images(int samples) {
    return qn_test_classes(qn_test_format("x[%d,3,%d,%d]", samples, GPU_SIDE, GPU_SIDE), GPU_CLASSES);
}

qn_model *gpu_small_resnet(int channels, int blocks) {
    return qn_test_calibrated(qn_test_context("cpu"), gpu_resnet(GPU_SIDE, 3, channels, 2, blocks, GPU_CLASSES),
                              gpu_images(GPU_BATCH), "batch=4");
}

qn_data *gpu_sequences(int samples) { return qn_test_classes(qn_test_format("x[%d,5,16]", samples), GPU_CLASSES); }

qn_model *gpu_small_encoder(void) {
    return qn_test_calibrated(qn_test_context("cpu"), gpu_encoder(5, 16, 2), gpu_sequences(GPU_BATCH), "batch=4");
}

qn_context *gpu_context_with(const char *device_name, bool bf16) {
    qn_context *context = qn_test_context(device_name);
    if (bf16 && !context->device->has_bf16) qn_test_skip("the device has no bf16");
    context->device->config.bf16_backward = bf16;
    return context;
}

static void release_trainer(void *trainer) { qn_program_release(&((qn_trainer *)trainer)->program); }

qn_trainer *gpu_plan_step(qn_context *context, const qn_model *model, const qn_data *data, int batch) {
    qn_job job = {.context = context, .options = qn_test_options(qn_test_format("batch=%d steps=10", batch))};
    CHECK_OK(qn_samples_all(&job.samples, data));
    qn_trainer *trainer = qn_test_own(qn_test_alloc(1, sizeof *trainer), release_trainer);
    CHECK_OK(qn_trainer_create(trainer, &job, qn_test_clone(model)->graph));
    return trainer;
}
