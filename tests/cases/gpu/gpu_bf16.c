/* The backward pass in bf16. */
#include "cases/gpu/gpu_networks.h"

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
    const qn_model *quantized = gpu_small_resnet(16, 2);
    CHECK(worst_gradient(public_context(device_name, ""), quantized, gpu_images(GPU_BATCH)) >
          1e-4); /* so it is the default */
    CHECK(worst_gradient(public_context(device_name, "backward=bf16"), gpu_resnet(GPU_SIDE, 3, 16, 2, 1, GPU_CLASSES),
                         gpu_images(GPU_BATCH)) > 1e-4);
    CHECK(worst_gradient(public_context(device_name, "backward=fp32"), quantized, gpu_images(GPU_BATCH)) <= 1e-4);
}

/* On one sample. Over one of each class, the gradients of the biases all but cancel, and their rounding errors do not.
 */
CUDA_TEST(Bf16, SoAreThoseOfATransformer) {
    CHECK(worst_gradient(public_context(device_name, ""), gpu_small_encoder(), gpu_sequences(1)) > 1e-4);
    CHECK(worst_gradient(public_context(device_name, ""), gpu_encoder(5, 16, 2), gpu_sequences(1)) > 1e-4);
}

static double loss_after_training(qn_context *context, const qn_model *model, int seed) {
    const qn_data *data = gpu_images(32);
    const qn_model *trained =
        qn_test_trained(NULL, context, model, data, qn_test_format("steps=16 batch=8 lr=0.003 seed=%d", seed));
    return qn_result_number(qn_test_evaluate(qn_test_context("cpu"), trained, data, ""), "loss");
}

/* The noise is what the order of the samples does to strict training. */
CUDA_TEST(Bf16, TrainingIsUnchangedWithinNoise) {
    qn_context *strict = qn_test_context("cpu");
    const qn_model *model = gpu_small_resnet(8, 1);
    const double before = qn_result_number(qn_test_evaluate(strict, model, gpu_images(32), ""), "loss");
    const double expected = loss_after_training(strict, model, 0);
    double noise = 0;
    for (int seed = 1; seed <= 3; seed++)
        noise = fmax(noise, fabs(loss_after_training(strict, model, seed) - expected));
    CHECK(before - expected > 5 * noise);
    CHECK_NEAR(loss_after_training(public_context(device_name, ""), model, 0), expected, noise);
}
