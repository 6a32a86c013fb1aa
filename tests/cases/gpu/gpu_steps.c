/* Whole training steps on a GPU: recording them changes no result. */
#include "cases/gpu/gpu_networks.h"
#include "harness/compiled.h"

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
    check_recording_changes_nothing(gpu_context_with(device_name, false), gpu_small_resnet(20, 1),
                                    gpu_images(2 * GPU_BATCH));
}

CUDA_TEST(GpuSteps, RecordingChangesNoBitInBf16) {
    check_recording_changes_nothing(gpu_context_with(device_name, true), gpu_small_resnet(16, 2),
                                    gpu_images(2 * GPU_BATCH));
    check_recording_changes_nothing(gpu_context_with(device_name, true), gpu_small_resnet(3, 1),
                                    gpu_images(2 * GPU_BATCH));
}

CUDA_TEST(GpuSteps, RecordingChangesNoBitOfATransformer) {
    qn_context *context = gpu_context_with(device_name, true);
    check_recording_changes_nothing(context, gpu_small_encoder(), gpu_sequences(2 * GPU_BATCH));
    ((qn_gpu *)context->device)->fewest_library_weights = 0;
    ((qn_gpu *)context->device)->clock = NULL;
    check_recording_changes_nothing(context, gpu_small_encoder(), gpu_sequences(2 * GPU_BATCH));
}

/* On CUDA, these chains also round gradients to bf16. */
GPU_TEST(GpuSteps, ChainsChangeNoBit) {
    qn_context *context = gpu_context_with(device_name, qn_test_open_device(device_name)->has_bf16);
    ((qn_gpu *)context->device)->fewest_chained = 0;
    check_recording_changes_nothing(context, gpu_small_encoder(), gpu_sequences(2 * GPU_BATCH));
    check_recording_changes_nothing(context, gpu_small_resnet(8, 1), gpu_images(2 * GPU_BATCH));
}

CUDA_TEST(GpuSteps, AStepIsOneGraphAndNeitherAllocatesNorWaits) {
    const standin_counts *counts = NULL;
    gpu_open_standin(device_name, &counts);
    qn_trainer *trainer =
        gpu_plan_step(gpu_context_with(device_name, true), gpu_small_resnet(16, 1), gpu_images(GPU_BATCH), GPU_BATCH);
    const standin_counts before = *counts;
    for (int step = 0; step < 2; step++) CHECK_OK(qn_trainer_step(trainer, step));
    CHECK_EQ(counts->graph_launches, before.graph_launches + 2);
    CHECK(counts->launches == before.launches + 2 /* which make the batches */ && counts->gemms == before.gemms);
    CHECK(counts->allocations == before.allocations && counts->waits == before.waits);
}

CUDA_TEST(GpuSteps, GoOnWithoutGraphsAndSaySo) {
    gpu_open_standin(device_name, NULL);
    qn_context *context = gpu_context_with(device_name, false);
    const gpu_notes *notes = gpu_keep_notes((qn_gpu *)context->device);
    const qn_model *model = qn_test_model("input x[?,2]; a = Relu x; y = Add a a");
    gpu_set_variable("QUENCH_STANDIN_FAULT", "no-graphs");
    const qn_tensor *y = qn_test_read(context, model, qn_test_data("x[1,2]{-1,3}"), "y");
    CHECK(qn_tensor_get(y, 0) == 0 && qn_tensor_get(y, 1) == 6);
    CHECK_CONTAINS(notes->last, "cannot record a run as a graph");
    CHECK_EQ(context->device->fallbacks, 1);
    context->device->fallbacks = 0;
}
