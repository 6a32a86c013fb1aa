/* Whole training steps on a GPU: what recording them may change and what it saves, and the backward pass in bf16. */
#include <stdio.h>

#include "cases/gpu/gpu_support.h"
#include "gpu/sequence.h"
#include "harness/compiled.h"
#include "harness/jobs.h"
#include "jobs/train/trainer.h"

/* A ResNet of basic blocks, in that many stages. All but the first halve the image and double the channels. */
static qn_model *resnet(int side, int stem, int channels, int stages, int blocks, int classes) {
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

/* One block of a ViT, on that many tokens, and a head. */
static qn_model *encoder(int tokens, int width, int heads) {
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

enum { SIDE = 16, CLASSES = 4, BATCH = 4 };

static qn_data *images(int samples) {
    return qn_test_classes(qn_test_format("x[%d,3,%d,%d]", samples, SIDE, SIDE), CLASSES);
}

static qn_model *small_resnet(int channels, int blocks) {
    return qn_test_calibrated(qn_test_context("cpu"), resnet(SIDE, 3, channels, 2, blocks, CLASSES), images(BATCH),
                              "batch=4");
}

static qn_data *sequences(int samples) { return qn_test_classes(qn_test_format("x[%d,5,16]", samples), CLASSES); }

static qn_model *small_encoder(void) {
    return qn_test_calibrated(qn_test_context("cpu"), encoder(5, 16, 2), sequences(BATCH), "batch=4");
}

static qn_context *context_with(const char *device_name, bool bf16) {
    qn_context *context = qn_test_context(device_name);
    if (bf16 && !context->device->has_bf16) qn_test_skip("the device has no bf16");
    context->device->config.bf16_backward = bf16;
    return context;
}

static void release_trainer(void *trainer) { qn_program_release(&((qn_trainer *)trainer)->program); }

static qn_trainer *plan_step(qn_context *context, const qn_model *model, const qn_data *data, int batch) {
    qn_job job = {.context = context, .options = qn_test_options(qn_test_format("batch=%d steps=10", batch))};
    CHECK_OK(qn_samples_all(&job.samples, data));
    qn_trainer *trainer = qn_test_own(qn_test_alloc(1, sizeof *trainer), release_trainer);
    CHECK_OK(qn_trainer_create(trainer, &job, qn_test_clone(model)->graph));
    return trainer;
}

static void check_recording_changes_nothing(qn_context *context, const qn_model *model, const qn_data *data) {
    const char *options = "steps=2 batch=4 lr=0.01";
    const qn_model *replayed = qn_test_trained(NULL, context, model, data, options);
    static qn_device_ops call_by_call; /* it must outlive a failed check */
    const qn_device_ops *all = context->device->ops;
    call_by_call = *all;
    call_by_call.record = NULL;
    context->device->ops = &call_by_call;
    const qn_model *launched = qn_test_trained(NULL, context, model, data, options);
    context->device->ops = all;
    CHECK(qn_test_same_model(replayed, launched) && !qn_test_same_model(replayed, model));
}

/* The second stage is wide enough for dot products, and so for a fused residual without tensor cores. */
GPU_TEST(GpuSteps, RecordingChangesNoBit) {
    check_recording_changes_nothing(context_with(device_name, false), small_resnet(20, 1), images(2 * BATCH));
}

CUDA_TEST(GpuSteps, RecordingChangesNoBitInBf16) {
    check_recording_changes_nothing(context_with(device_name, true), small_resnet(16, 2), images(2 * BATCH));
    check_recording_changes_nothing(context_with(device_name, true), small_resnet(3, 1), images(2 * BATCH));
}

CUDA_TEST(GpuSteps, RecordingChangesNoBitOfATransformer) {
    qn_context *context = context_with(device_name, true);
    check_recording_changes_nothing(context, small_encoder(), sequences(2 * BATCH));
    ((qn_gpu *)context->device)->fewest_library_weights = 0;
    ((qn_gpu *)context->device)->clock = NULL;
    check_recording_changes_nothing(context, small_encoder(), sequences(2 * BATCH));
}

/* On CUDA, these chains also round gradients to bf16. */
GPU_TEST(GpuSteps, ChainsChangeNoBit) {
    qn_context *context = context_with(device_name, qn_test_open_device(device_name)->has_bf16);
    ((qn_gpu *)context->device)->fewest_chained = 0;
    check_recording_changes_nothing(context, small_encoder(), sequences(2 * BATCH));
    check_recording_changes_nothing(context, small_resnet(8, 1), images(2 * BATCH));
}

CUDA_TEST(GpuSteps, AStepIsOneGraphAndNeitherAllocatesNorWaits) {
    const standin_counts *counts = NULL;
    gpu_open_standin(device_name, &counts);
    qn_trainer *trainer = plan_step(context_with(device_name, true), small_resnet(16, 1), images(BATCH), BATCH);
    const standin_counts before = *counts;
    for (int step = 0; step < 2; step++) CHECK_OK(qn_trainer_step(trainer, step));
    CHECK_EQ(counts->graph_launches, before.graph_launches + 2);
    CHECK(counts->launches == before.launches + 2 /* which make the batches */ && counts->gemms == before.gemms);
    CHECK(counts->allocations == before.allocations && counts->waits == before.waits);
}

CUDA_TEST(GpuSteps, GoOnWithoutGraphsAndSaySo) {
    gpu_open_standin(device_name, NULL);
    qn_context *context = context_with(device_name, false);
    const gpu_notes *notes = gpu_keep_notes((qn_gpu *)context->device);
    const qn_model *model = qn_test_model("input x[?,2]; a = Relu x; y = Add a a");
    gpu_set_variable("QUENCH_STANDIN_FAULT", "no-graphs");
    const qn_tensor *y = qn_test_read(context, model, qn_test_data("x[1,2]{-1,3}"), "y");
    CHECK(qn_tensor_get(y, 0) == 0 && qn_tensor_get(y, 1) == 6);
    CHECK_CONTAINS(notes->last, "cannot record a run as a graph");
    CHECK_EQ(context->device->fallbacks, 1);
    context->device->fallbacks = 0;
}

/* ---- Counts. A driver that does nothing lets a step of any size be planned. ---- */

static qn_status allocate_nothing(qn_gpu_session *session, qn_buffer *buffer) {
    return (void)session, (void)buffer, QN_OK;
}
static void release_nothing(qn_gpu_session *session, qn_buffer *buffer) { (void)session, (void)buffer; }
static qn_status launch_nothing(qn_gpu_session *session, const qn_gpu_launch *launch) {
    return (void)session, (void)launch, QN_OK;
}
static qn_status multiply_nothing(qn_gpu_session *session, const qn_gpu_gemm *gemm) {
    return (void)session, (void)gemm, QN_OK;
}
static qn_status upload_nothing(qn_device *device, qn_mem to, const void *host, size_t bytes) {
    return (void)device, (void)to, (void)host, (void)bytes, QN_OK;
}
static qn_status download_zeros(qn_gpu_session *session, void *host, qn_mem from, size_t bytes) {
    return (void)session, (void)from, memset(host, 0, bytes), QN_OK;
}

static qn_context *idle_h100(const char *device_name) {
    gpu_set_variable("QUENCH_STANDIN_PROCESSORS", "132");
    gpu_open_standin(device_name, NULL);
    qn_context *context = context_with(device_name, true);
    static qn_device_ops ops;
    ops = *context->device->ops;
    ops.upload = upload_nothing;
    context->device->ops = &ops;
    qn_gpu_driver *driver = gpu_own_driver((qn_gpu *)context->device);
    ((qn_gpu *)context->device)->reduces_rightly = true;
    driver->allocate = allocate_nothing;
    driver->release = release_nothing;
    driver->download = download_zeros;
    driver->enqueue = launch_nothing;
    driver->gemm = multiply_nothing;
    return context;
}

/* What no fusion can remove: products, pools, the loss and the optimizer, with each argument moved once. */
static bool is_essential(qn_kernel kernel) {
    static const qn_kernel others[] = {QN_KERNEL_POOL, QN_KERNEL_POOL_GRAD, QN_KERNEL_QPOOL, QN_KERNEL_CROSS_ENTROPY,
                                       QN_KERNEL_OPTIMIZER};
    for (int i = 0; i < QN_COUNTOF(gpu_products); i++)
        if (kernel == gpu_products[i]) return true;
    for (int i = 0; i < QN_COUNTOF(others); i++)
        if (kernel == others[i]) return true;
    return false;
}

static double bytes_of(const qn_call *call) {
    const qn_call_info info = qn_call_describe(call);
    double bytes = 0;
    for (int i = 0; i < QN_MAX_ARGS; i++) bytes += call->arg[i].buffer ? (double)qn_arg_bytes(&info.arg[i]) : 0;
    return bytes;
}

static int launches_of(const qn_sequence *sequence, qn_entry entry) {
    const qn_script *script = &((const qn_recording *)sequence->state)->script;
    int count = 0;
    for (size_t i = 0; i < script->step_count; i++)
        count += !script->steps[i].is_gemm && script->steps[i].launch.entry->id == entry;
    return count;
}

/* Adds what the call launches and moves when nothing is fused with it. */
static void count_alone(qn_sequence *total, qn_device *device, const qn_call *call) {
    qn_sequence alone = {.calls = &call, .count = 1, .workspace = total->workspace};
    CHECK_OK(device->ops->record(device, &alone));
    total->launches += alone.launches;
    total->bytes_moved += alone.bytes_moved;
    device->ops->forget(device, &alone);
}

/* docs/internals/gpu.md quotes what this prints. */
CUDA_TEST(GpuSteps, ResNet18LaunchesAndMovesLittle) {
    qn_context *context = idle_h100(device_name);
    const qn_data *data = qn_test_data("x[128,3,224,224]{1} labels:int64[128]{0}");
    const qn_model *model = qn_test_calibrated(qn_test_context("cpu"), resnet(224, 7, 64, 4, 2, 1000),
                                               qn_test_data("x[1,3,224,224]{1}"), "");
    const qn_sequence *sequence =
        qn_test_recorded_sequence(plan_step(context, model, data, 128)->program.plan, context->device);
    const size_t memory = context->device->peak_bytes;
    qn_sequence apart = {.workspace = sequence->workspace};
    double least_bytes = 0;
    size_t least_launches = 1; /* the optimizer's */
    for (size_t i = 0; i < sequence->count; i++) {
        const qn_call *call = sequence->calls[i];
        count_alone(&apart, context->device, call);
        least_bytes += is_essential(call->kernel) ? bytes_of(call) : 0;
        least_launches += is_essential(call->kernel) && call->kernel != QN_KERNEL_OPTIMIZER;
    }
    printf("launches and GB: call by call %zu, %.1f; recorded %zu, %.1f; least %zu, %.1f. Memory: %.1f GB\n",
           apart.launches, (double)apart.bytes_moved / 1e9, sequence->launches, (double)sequence->bytes_moved / 1e9,
           least_launches, least_bytes / 1e9, (double)memory / 1e9);
    CHECK(sequence->launches <= 3 * least_launches && (double)sequence->bytes_moved <= 2.5 * least_bytes);
    /* Four for the weights, and two for the optimizer and the ranges. */
    CHECK_EQ(launches_of(sequence, QN_ENTRY_merged), 6);
    static const qn_entry absorbed[] = {QN_ENTRY_weight_scale, QN_ENTRY_pack_weights, QN_ENTRY_transpose_weights,
                                        QN_ENTRY_optimizer,    QN_ENTRY_update_range, QN_ENTRY_join_ranges,
                                        QN_ENTRY_qbinary,      QN_ENTRY_map,          QN_ENTRY_unfold};
    for (int i = 0; i < QN_COUNTOF(absorbed); i++)
        CHECK_THAT(launches_of(sequence, absorbed[i]) == 0, "%s is launched alone", qn_entries[absorbed[i]].symbol);
    /* Only gradients that come from a pool, or go to a second branch; and the operands of the dense layer. */
    CHECK(launches_of(sequence, QN_ENTRY_narrow) <= 8);
}

static int library_calls_of(const qn_sequence *sequence, qn_gemm_type type) {
    const qn_script *script = &((const qn_recording *)sequence->state)->script;
    int count = 0;
    for (size_t i = 0; i < script->step_count; i++)
        count += script->steps[i].is_gemm && script->steps[i].gemm.type == type;
    return count;
}

CUDA_TEST(GpuSteps, EveryProductOfATransformerIsOnTensorCores) {
    enum { DENSE = 6, ATTENTION = 2 };
    const qn_model *model =
        qn_test_calibrated(qn_test_context("cpu"), encoder(197, 384, 6), qn_test_data("x[1,197,384]"), "");
    static const char *const labels[] = {"labels:int64[64]{0}", ""}; /* without them it learns from a teacher */
    for (int distills = 0; distills < 2; distills++) {
        qn_context *context = idle_h100(device_name);
        const qn_data *data = qn_test_data(qn_test_format("x[64,197,384]{1} %s", labels[distills]));
        const qn_sequence *sequence =
            qn_test_recorded_sequence(plan_step(context, model, data, 64)->program.plan, context->device);
        CHECK_EQ(launches_of(sequence, QN_ENTRY_qconv_tensor_128), DENSE);
        CHECK_EQ(launches_of(sequence, QN_ENTRY_qmatmul_tensor), ATTENTION);
        CHECK_EQ(launches_of(sequence, QN_ENTRY_gemm_tensor), 2 * ATTENTION);
        CHECK_EQ(library_calls_of(sequence, QN_GEMM_BF16), 2 * DENSE);
        CHECK_EQ(library_calls_of(sequence, QN_GEMM_TF32), distills * (DENSE + ATTENTION + 1));
        CHECK_EQ(library_calls_of(sequence, QN_GEMM_FLOAT) + launches_of(sequence, QN_ENTRY_gemm) +
                     launches_of(sequence, QN_ENTRY_qmatmul),
                 0);
    }
}

/* docs/internals/gpu.md quotes what this prints. */
CUDA_TEST(GpuSteps, ATransformerBlockLaunchesAndMovesLittle) {
    const qn_model *model =
        qn_test_calibrated(qn_test_context("cpu"), encoder(197, 384, 6), qn_test_data("x[1,197,384]"), "");
    qn_context *context = idle_h100(device_name);
    const qn_data *data = qn_test_data("x[128,197,384]{1} labels:int64[128]{0}");
    const qn_sequence *sequence =
        qn_test_recorded_sequence(plan_step(context, model, data, 128)->program.plan, context->device);
    qn_sequence apart = {.workspace = sequence->workspace};
    for (size_t i = 0; i < sequence->count; i++) count_alone(&apart, context->device, sequence->calls[i]);
    printf("launches and GB: call by call %zu, %.1f; recorded %zu, %.1f\n", apart.launches,
           (double)apart.bytes_moved / 1e9, sequence->launches, (double)sequence->bytes_moved / 1e9);
    CHECK(2 * sequence->launches <= apart.launches && (double)sequence->bytes_moved <= 0.6 * (double)apart.bytes_moved);
    const qn_script *script = &((const qn_recording *)sequence->state)->script;
    static const qn_entry scalar[] = {
        QN_ENTRY_copy,     QN_ENTRY_map,    QN_ENTRY_mask,    QN_ENTRY_dequantize, QN_ENTRY_qbinary,
        QN_ENTRY_quantize, QN_ENTRY_lookup, QN_ENTRY_softmax, QN_ENTRY_layer_norm, QN_ENTRY_layer_norm_grad};
    for (const qn_script_step *step = script->steps; step < script->steps + script->step_count; step++)
        for (int i = 0; !step->is_gemm && step->bytes > 1 << 20 && i < QN_COUNTOF(scalar); i++)
            CHECK_THAT(step->launch.entry->id != scalar[i], "%s moves %zu bytes", step->launch.entry->symbol,
                       step->bytes);
    CHECK_EQ(launches_of(sequence, QN_ENTRY_chain_narrow), 2); /* the softmax, and its gradient */
    CHECK(launches_of(sequence, QN_ENTRY_reduce) <= 3);        /* the head's mean of tokens, in two, and the loss's */
}

/* ---- bf16 ---- */

static void destroy_context(void *context) { qn_context_destroy(context); }

/* As a user gets it. */
static qn_context *public_context(const char *device_name, const char *options) {
    qn_context *context = NULL;
    if (!qn_test_open_device(device_name)->has_bf16) qn_test_skip("the device has no bf16");
    CHECK_OK(
        qn_context_create(&context, qn_test_options(qn_test_format("device=%s %s", device_name, options)), NULL, NULL));
    return qn_test_own(context, destroy_context);
}

static double worst_gradient(qn_context *context, const qn_model *model, const qn_data *data) {
    const qn_model *step = qn_test_apply(model, "differentiate", "");
    const qn_data *actual = qn_test_outputs(context, step, data);
    const qn_data *expected = qn_test_outputs(qn_test_context("ref"), step, data);
    double worst = 0;
    for (size_t i = 0; i < expected->arrays.count; i++) {
        const qn_named_array *output = &expected->arrays.item[i];
        const double gap = qn_test_relative_gap(qn_data_find(actual, output->name), output->tensor);
        CHECK_THAT(gap <= 1e-2, "'%s' is off by %g", output->name, gap);
        worst = fmax(worst, gap);
    }
    CHECK_EQ(context->device->fallbacks, 0);
    return worst;
}

CUDA_TEST(Bf16, GradientsAreWithinAHundredthOfRefs) {
    const qn_model *quantized = small_resnet(16, 2);
    CHECK(worst_gradient(public_context(device_name, ""), quantized, images(BATCH)) > 1e-4); /* so it is the default */
    CHECK(worst_gradient(public_context(device_name, "backward=bf16"), resnet(SIDE, 3, 16, 2, 1, CLASSES),
                         images(BATCH)) > 1e-4);
    CHECK(worst_gradient(public_context(device_name, "backward=fp32"), quantized, images(BATCH)) <= 1e-4);
}

/* On one sample. Over one of each class, the gradients of the biases all but cancel, and their rounding errors do not.
 */
CUDA_TEST(Bf16, SoAreThoseOfATransformer) {
    CHECK(worst_gradient(public_context(device_name, ""), small_encoder(), sequences(1)) > 1e-4);
    CHECK(worst_gradient(public_context(device_name, ""), encoder(5, 16, 2), sequences(1)) > 1e-4);
}

static double loss_after_training(qn_context *context, const qn_model *model, int seed) {
    const qn_data *data = images(32);
    const qn_model *trained =
        qn_test_trained(NULL, context, model, data, qn_test_format("steps=16 batch=8 lr=0.003 seed=%d", seed));
    return qn_result_number(qn_test_evaluate(qn_test_context("cpu"), trained, data, ""), "loss");
}

/* The noise is what the order of the samples does to strict training. */
CUDA_TEST(Bf16, TrainingIsUnchangedWithinNoise) {
    qn_context *strict = qn_test_context("cpu");
    const qn_model *model = small_resnet(8, 1);
    const double before = qn_result_number(qn_test_evaluate(strict, model, images(32), ""), "loss");
    const double expected = loss_after_training(strict, model, 0);
    double noise = 0;
    for (int seed = 1; seed <= 3; seed++)
        noise = fmax(noise, fabs(loss_after_training(strict, model, seed) - expected));
    CHECK(before - expected > 5 * noise);
    CHECK_NEAR(loss_after_training(public_context(device_name, ""), model, 0), expected, noise);
}
