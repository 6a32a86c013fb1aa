/* A source of batches, whose shapes may differ, and the store and the plans that serve it. */
#include "harness/jobs.h"
#include "session/plan_cache.h"

/* No other tensor has as many bytes as the weights `w`. */
#define SEQUENCE_NET                                                                                                   \
    "input x[?,?,6]; m = MatMul x w[6,37]; r = Relu m; p = ReduceMean r axes{1} keepdims=0; y = Gemm p v[37,3] b[3]"
enum { WEIGHT_BYTES = 6 * 37 * sizeof(float), MOST_BATCHES = 32 };

typedef struct batches {
    const qn_data *item[MOST_BATCHES];
    int count, next, passes, stopping_pass;
    int64_t samples;
} batches;

static int64_t size_of(const qn_data *batch) { return qn_tensor_dims(qn_data_find(batch, "x"))[0]; }

static qn_status next_batch(qn_data *batch, int64_t first, void *user) {
    batches *b = user;
    if (first == 0) b->next = 0, b->passes++;
    if (b->passes == b->stopping_pass) return QN_ERR_STOPPED;
    if (b->next == b->count) return QN_OK;
    const qn_arrays *arrays = &b->item[b->next++]->arrays;
    for (size_t i = 0; i < arrays->count; i++) QN_TRY(qn_data_add(batch, arrays->item[i].name, arrays->item[i].tensor));
    return QN_OK;
}

/* "4,5 2,9" is 4 sequences of 5 tokens, and then 2 of 9. */
static batches *batches_of(const char *shapes) {
    batches *b = qn_test_alloc(1, sizeof *b);
    for (char **shape = qn_test_split(shapes, " "); *shape; shape++) {
        b->item[b->count] = qn_test_classes(qn_test_format("x[%s,6]", *shape), 3);
        b->samples += size_of(b->item[b->count++]);
    }
    return b;
}

static qn_data *stream_of(batches *b, bool can_restart) {
    qn_data *data = NULL;
    CHECK_OK(qn_data_from_source(&data, next_batch, b, b->samples, can_restart, NULL));
    return qn_test_own_data(data);
}

static const qn_device_ops *plain_ops;
static int weight_uploads, prepared_losses;

static qn_status count_upload(qn_device *device, qn_mem to, const void *host, size_t bytes) {
    weight_uploads += bytes == WEIGHT_BYTES;
    return plain_ops->upload(device, to, host, bytes);
}

static qn_status count_prepare(qn_device *device, qn_call *call) {
    prepared_losses += call->kernel == QN_KERNEL_CROSS_ENTROPY;
    return plain_ops->prepare(device, call);
}

/* A plan has one cross-entropy, so `prepared_losses` counts plans. */
static qn_context *counting_context(const char *device_name) {
    static qn_device_ops ops;
    qn_context *context = qn_test_context(device_name);
    plain_ops = context->device->ops;
    ops = *plain_ops;
    ops.upload = count_upload;
    ops.prepare = count_prepare;
    context->device->ops = &ops;
    weight_uploads = prepared_losses = 0;
    return context;
}

static void check_score(const qn_result *score, const char *device_name, const qn_model *model, const batches *b) {
    qn_context *context = qn_test_context(device_name);
    double loss = 0, top1 = 0;
    for (int i = 0; i < b->count; i++) {
        const qn_result *alone = qn_test_evaluate(context, model, b->item[i], "");
        loss += qn_result_number(alone, "loss") * (double)size_of(b->item[i]) / (double)b->samples;
        top1 += qn_result_number(alone, "top1") * (double)size_of(b->item[i]) / (double)b->samples;
    }
    CHECK_NUMBER(score, "samples", b->samples);
    CHECK_NEAR(qn_result_number(score, "loss"), loss, 1e-6);
    CHECK_NEAR(qn_result_number(score, "top1"), top1, 1e-6);
}

QN_DEVICE_TEST(Streams, EvaluatingAtTwoLengthsUploadsTheWeightsOnce) {
    const qn_model *model = qn_test_model(SEQUENCE_NET);
    batches *b = batches_of("4,5 4,9 2,5 7,9");
    const qn_result *score = qn_test_evaluate(counting_context(device_name), model, stream_of(b, false), "");
    CHECK_EQ(weight_uploads, 1);
    CHECK_EQ(prepared_losses, 2);
    check_score(score, device_name, model, b);
}

/* Without momentum, a step on each batch in turn is a run of one step on each. */
QN_DEVICE_TEST(Streams, TrainingAtTwoLengthsUpdatesOneSetOfWeights) {
    static const char options[] = "optimizer=sgd momentum=0 lr=0.5 schedule=constant steps=%d";
    const qn_model *model = qn_test_model(SEQUENCE_NET), *stepwise = model;
    batches *b = batches_of("4,5 4,9 3,5");
    const qn_model *trained =
        qn_test_trained(NULL, counting_context(device_name), model, stream_of(b, true), qn_test_format(options, 5));
    CHECK_EQ(weight_uploads, 2); /* the weights, and their moment */
    CHECK_EQ(prepared_losses, 3);
    CHECK_EQ(b->passes, 2);
    qn_context *context = qn_test_context(device_name);
    for (int step = 0; step < 5; step++)
        stepwise = qn_test_trained(NULL, context, stepwise, b->item[step % 3], qn_test_format(options, 1));
    CHECK(qn_test_largest_gap(qn_test_initializer(trained, "w"), qn_test_initializer(model, "w")) > 1e-2);
    CHECK_NEAR(qn_test_largest_gap(qn_test_initializer(trained, "w"), qn_test_initializer(stepwise, "w")), 0, 1e-5);
}

QN_TEST(Streams, MoreShapesThanTheCacheHoldsStillUploadOnce) {
    const qn_model *model = qn_test_model(SEQUENCE_NET);
    const char *shapes = "";
    for (int i = 0; i < 2 * (QN_MOST_PLANS + 2); i++)
        shapes = qn_test_format("%s 2,%d", shapes, 2 + i % (QN_MOST_PLANS + 2));
    batches *b = batches_of(shapes);
    qn_context *context = counting_context("cpu");
    const qn_result *score = qn_test_evaluate(context, model, stream_of(b, false), "");
    CHECK_EQ(weight_uploads, 1);
    CHECK(prepared_losses > QN_MOST_PLANS + 2);
    CHECK_EQ(context->device->bytes_in_use, 0);
    check_score(score, "cpu", model, b);
}

QN_TEST(Streams, CalibrationSeesEveryShape) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model("input x[?,2,?,?]; y = Conv x w[3,2,1,1] b[3]");
    batches *b = qn_test_alloc(1, sizeof *b);
    *b = (batches){{qn_test_data("x[1,2,2,2]{0,1,2,3}"), qn_test_data("x[1,2,2,4]{-9,4,7,1}")}, 2, .samples = 2};
    const qn_data *same_values = qn_test_data("x[3,2,2,2]{0,1,2,3,0,1,2,3,-9,4,7,1,-9,4,7,1,-9,4,7,1,-9,4,7,1}");
    for (char **calibrator = qn_test_split("calibrator=minmax calibrator=mse", " "); *calibrator; calibrator++)
        CHECK(qn_test_same_model(qn_test_calibrated(context, model, stream_of(b, true), *calibrator),
                                 qn_test_calibrated(context, model, same_values, *calibrator)));
}

QN_TEST(Streams, AreQuantizedAndVerifiedAtEachShape) {
    qn_result *result = NULL;
    const qn_data *data = stream_of(batches_of("20,5 20,9 20,5 10,9"), true);
    CHECK_OK(qn_quantize(&result, qn_test_context("cpu"), qn_test_model(SEQUENCE_NET), data, NULL,
                         qn_test_temp_path("out.onnx"), qn_test_options("steps=6 bias-correction=true max-drop=1")));
    CHECK_NUMBER(qn_test_own_result(result), "ok", 1);
    CHECK_NUMBER(result, "held_out", 1);
    CHECK_NUMBER(result, "verify.shapes", 2);
    CHECK_NUMBER(result, "verify.samples", 14);
    CHECK_NUMBER(result, "verify.freeze.mismatches", 0);
    CHECK(qn_result_number(result, "int8.output_error") < 0.1);
}

static qn_status quantize_to(const char *name, const qn_data *data, const qn_data *eval_data, const char *options) {
    return qn_quantize(NULL, qn_test_context("cpu"), qn_test_model(SEQUENCE_NET), data, eval_data,
                       qn_test_temp_path(name), qn_test_options(qn_test_format("max-drop=1 batch=4 %s", options)));
}

/* Calibration would need further passes over the source. */
QN_TEST(Streams, WithACalibrationSetTrainLikeStoredDataThatIsNotShuffled) {
    batches *b = batches_of("12,5");
    const qn_data *stored = b->item[0], *eval_data = qn_test_classes("x[8,5,6]", 3);
    qn_data *data = stream_of(b, false);
    qn_data_set_calibration(data, stored);
    CHECK_OK(quantize_to("stream.onnx", data, eval_data, "steps=3 lr=0.01 validation-samples=0"));
    CHECK_OK(quantize_to("in_order.onnx", stored, eval_data, "steps=3 lr=0.01 validation-samples=0 shuffle=false"));
    CHECK_OK(quantize_to("shuffled.onnx", stored, eval_data, "steps=3 lr=0.01 validation-samples=0"));
    CHECK(qn_test_same_file(qn_test_temp_path("stream.onnx"), qn_test_temp_path("in_order.onnx")));
    CHECK(!qn_test_same_file(qn_test_temp_path("stream.onnx"), qn_test_temp_path("shuffled.onnx")));
    CHECK_EQ(quantize_to("refused.onnx", data, NULL, "steps=3"), QN_ERR_INVALID);
    CHECK_CONTAINS(qn_last_error(), "no samples can be held out");
}

QN_TEST(Streams, ASourceThatStopsTrainingGetsItsCheckpoint) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model(SEQUENCE_NET);
    const char *options = qn_test_format("steps=5 resume=true checkpoint=%s", qn_test_temp_path("checkpoint.onnx"));
    batches *b = batches_of("4,5 4,9 3,5");
    b->stopping_pass = 2;
    CHECK_EQ(qn_train(NULL, context, qn_test_clone(model), stream_of(b, true), qn_test_options(options)),
             QN_ERR_STOPPED);
    CHECK_CONTAINS(qn_last_error(), "after step 3 of 5; resume from");
    CHECK(qn_test_same_model(qn_test_trained(NULL, context, model, stream_of(b, true), options),
                             qn_test_trained(NULL, context, model, stream_of(b, true), "steps=5")));
}

QN_TEST(Streams, TrainingResumesAtTheSameBatch) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model(SEQUENCE_NET);
    const qn_data *data = stream_of(batches_of("4,5 4,9 3,5"), true);
    const char *saves = qn_test_format("schedule=constant checkpoint=%s", qn_test_temp_path("checkpoint.onnx"));
    qn_test_trained(NULL, context, model, data, qn_test_format("steps=4 %s", saves));
    CHECK(
        qn_test_same_model(qn_test_trained(NULL, context, model, data, qn_test_format("steps=8 resume=true %s", saves)),
                           qn_test_trained(NULL, context, model, data, "steps=8 schedule=constant")));
}

QN_TEST(Streams, OneThatCannotRestartServesOnePass) {
    static const char cause[] = "another pass over the source of batches, which cannot start again";
    qn_context *context = qn_test_context("cpu");
    qn_model *model = qn_test_model(SEQUENCE_NET);
    batches *b = batches_of("4,5 4,9");
    const qn_data *data = stream_of(b, false);
    CHECK_FAILS(qn_quantize(NULL, context, model, data, NULL, qn_test_temp_path("out.onnx"), NULL), QN_ERR_INVALID,
                cause);
    qn_test_trained(NULL, context, model, data, "epochs=1");
    CHECK_FAILS(qn_evaluate(NULL, context, model, data, NULL), QN_ERR_INVALID, cause);
    CHECK_EQ(b->passes, 1);
    CHECK_FAILS(qn_train(NULL, context, model, stream_of(b, false), qn_test_options("steps=3")), QN_ERR_INVALID, cause);
}

static qn_status next_batch_in_another_order(qn_data *batch, int64_t first, void *user) {
    batches *b = user;
    const qn_data *swapped = b->item[0];
    if (first == 0) b->item[0] = b->item[1], b->item[1] = b->item[2], b->item[2] = swapped;
    return next_batch(batch, first, user);
}

QN_TEST(Streams, FaultsAreNamed) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model(SEQUENCE_NET);
    qn_data *data = NULL;
    batches *b = batches_of("4,5 4,9");
    b->samples++;
    CHECK_FAILS(qn_evaluate(NULL, context, model, stream_of(b, true), NULL), QN_ERR_INVALID,
                "the batch from sample 8: the source gave no array, but it is to have 9 samples");
    b->item[1] = qn_test_data("x[5,9,6] labels:int64[5]{0,3}");
    CHECK_FAILS(qn_evaluate(NULL, context, model, stream_of(b, true), NULL), QN_ERR_INVALID, "sample 5 has label 3");
    b->item[1] = qn_test_data("x[5,9,6]");
    CHECK_FAILS(qn_evaluate(NULL, context, model, stream_of(b, true), NULL), QN_ERR_INVALID, "it has no 'labels'");
    b->item[1] = qn_test_data("x[5,9,6] labels:int64[5]{0} loss_mask[5]{1}");
    CHECK_FAILS(qn_evaluate(NULL, context, model, stream_of(b, true), NULL), QN_ERR_INVALID,
                "first batch needs one too");
    b->item[1] = qn_test_classes("x[5,9,7]", 3);
    CHECK_FAILS(qn_evaluate(NULL, context, model, stream_of(b, true), NULL), QN_ERR_INVALID, "shape [5, 9, 7]");
    CHECK_FAILS(qn_run(&data, context, model, stream_of(b, true), NULL, NULL), QN_ERR_INVALID, "no whole arrays");
    CHECK(!qn_data_find(stream_of(b, true), "x"));
    CHECK_FAILS(qn_data_from_source(&data, next_batch, b, 0, 1, NULL), QN_ERR_INVALID, "at least one sample");

    b = batches_of("4,5 4,6 4,7");
    CHECK_OK(qn_data_from_source(&data, next_batch_in_another_order, b, b->samples, 1, NULL));
    CHECK_FAILS(
        qn_quantize(NULL, context, model, b->item[0], qn_test_own_data(data), qn_test_temp_path("out.onnx"), NULL),
        QN_ERR_INVALID, "other batches when it started again");
}
