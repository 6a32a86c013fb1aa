/* What a training step launches and moves. A driver that does nothing lets a step of any size be planned. */
#include <stdio.h>

#include "cases/gpu/gpu_networks.h"
#include "gpu/sequence.h"
#include "harness/compiled.h"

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
    qn_context *context = gpu_context_with(device_name, true);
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
CUDA_TEST(GpuCounts, ResNet18LaunchesAndMovesLittle) {
    qn_context *context = idle_h100(device_name);
    const qn_data *data = qn_test_data("x[128,3,224,224]{1} labels:int64[128]{0}");
    const qn_model *model = qn_test_calibrated(qn_test_context("cpu"), gpu_resnet(224, 7, 64, 4, 2, 1000),
                                               qn_test_data("x[1,3,224,224]{1}"), "");
    const qn_sequence *sequence =
        qn_test_recorded_sequence(gpu_plan_step(context, model, data, 128)->program.plan, context->device);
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
    CHECK(sequence->launches <= 2 * least_launches && (double)sequence->bytes_moved <= 1.4 * least_bytes);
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

CUDA_TEST(GpuCounts, EveryProductOfATransformerIsOnTensorCores) {
    enum { DENSE = 6, ATTENTION = 2 };
    const qn_model *model =
        qn_test_calibrated(qn_test_context("cpu"), gpu_encoder(197, 384, 6), qn_test_data("x[1,197,384]"), "");
    static const char *const labels[] = {"labels:int64[64]{0}", ""}; /* without them it learns from a teacher */
    for (int distills = 0; distills < 2; distills++) {
        qn_context *context = idle_h100(device_name);
        const qn_data *data = qn_test_data(qn_test_format("x[64,197,384]{1} %s", labels[distills]));
        const qn_sequence *sequence =
            qn_test_recorded_sequence(gpu_plan_step(context, model, data, 64)->program.plan, context->device);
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
CUDA_TEST(GpuCounts, ATransformerBlockLaunchesAndMovesLittle) {
    const qn_model *model =
        qn_test_calibrated(qn_test_context("cpu"), gpu_encoder(197, 384, 6), qn_test_data("x[1,197,384]"), "");
    qn_context *context = idle_h100(device_name);
    const qn_data *data = qn_test_data("x[128,197,384]{1} labels:int64[128]{0}");
    const qn_sequence *sequence =
        qn_test_recorded_sequence(gpu_plan_step(context, model, data, 128)->program.plan, context->device);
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
