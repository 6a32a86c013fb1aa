/* The promises of the public API: files that keep everything, tensors by name, failures that change nothing. */
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "harness/jobs.h"
#include "ops/op.h"

static qn_model *reloaded(const qn_model *model) {
    CHECK_OK(qn_model_save(model, qn_test_temp_path("saved.onnx")));
    return qn_test_load(qn_test_temp_path("saved.onnx"));
}

static qn_model *annotated_net(void) {
    qn_model *model = qn_test_small_net();
    qn_graph *graph = model->graph;
    graph->inputs.port[0].dim_name[0] = graph->outputs.port[0].dim_name[0] = "pictures";
    graph->header.doc = "a small net";
    graph->header.model_version = 7;
    qn_property_set(graph, &graph->header.metadata, "licence", "none");
    qn_property_set(graph, &qn_test_node(model, "/mix")->metadata, "scope", "block 2");
    return model;
}

static void check_survives_a_file(qn_context *context, const qn_model *model, const char *stage) {
    const qn_model *loaded = reloaded(model);
    const qn_header *header = &loaded->graph->header;
    const qn_result *description = qn_test_inspect(loaded);
    CHECK_TEXT(description, "stage", stage);
    CHECK_NUMBER(description, "inputs", 1);
    CHECK_NUMBER(description, "outputs", 1);
    CHECK_TEXT(description, "inputs.0.name", "x");
    CHECK_TEXT(description, "inputs.0.shape.0", "pictures");
    CHECK_TEXT(description, "outputs.0.name", "logits");
    CHECK_TEXT(description, "outputs.0.shape.0", "pictures");
    CHECK_CONTAINS(header->doc, "a small net");
    CHECK_EQ(header->model_version, 7);
    CHECK_CONTAINS(qn_property_get(header->metadata, "licence"), "none");
    CHECK_CONTAINS(qn_property_get(qn_test_node(loaded, "/mix")->metadata, "scope"), "block 2");
    CHECK(qn_test_same_model(loaded, model));
    if (strcmp(stage, "prepared") == 0) return; /* it cannot run yet */
    const qn_data *data = qn_test_small_data(3);
    CHECK(qn_tensor_equal(qn_test_read(context, loaded, data, "logits"), qn_test_read(context, model, data, "logits")));
}

QN_TEST(Api, EveryStageSurvivesAFile) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = annotated_net(),
                   *calibrated = qn_test_calibrated(context, model, qn_test_small_data(8), "");
    check_survives_a_file(context, model, "float");
    check_survives_a_file(context, qn_test_apply(model, "prepare", ""), "prepared");
    check_survives_a_file(context, calibrated, "calibrated");
    check_survives_a_file(context,
                          qn_test_trained(NULL, context, calibrated, qn_test_small_data(8), "arithmetic=simulated"),
                          "calibrated");
    check_survives_a_file(context, qn_test_apply(calibrated, "freeze", ""), "frozen");
    check_survives_a_file(context, qn_test_apply(calibrated, "freeze to_int8", ""), "int8");
    check_survives_a_file(context, qn_test_apply(calibrated, "freeze export", ""), "qdq");
}

QN_TEST(Api, DifferentiatedModelsSurviveAFile) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_small_data(5);
    const qn_model *models[] = {qn_test_small_net(), qn_test_calibrated(context, qn_test_small_net(), data, "")};
    for (int i = 0; i < 4; i++) {
        const qn_model *step =
            qn_test_apply(models[i / 2], "differentiate", i % 2 ? "batch-norm=live" : "batch-norm=fold");
        CHECK(qn_tensor_equal(qn_test_read(context, reloaded(step), data, "depthwise.w.grad"),
                              qn_test_read(context, step, data, "depthwise.w.grad")));
        CHECK_TEXT(qn_test_inspect(step), "stage", "differentiated");
    }
}

QN_TEST(Api, ExportHoldsStandardOperatorsAndItsTarget) {
    const qn_model *qdq =
        qn_test_exported(qn_test_calibrated(qn_test_context("cpu"), qn_test_small_net(), qn_test_small_data(8), ""));
    QN_EACH_NODE (node, qdq->graph) CHECK_THAT(!node->domain[0], "%s is in %s", node->op_type, node->domain);
    CHECK_CONTAINS(qn_property_get(qdq->graph->header.metadata, "quench.target"), "ort");
    CHECK(qn_value_made_by(qdq->graph->outputs.port[0].value, qn_op_find("", "Gemm")));
}

/* Whatever a damaged file is taken for, it must be refused or run, and the sanitizers must stay silent. */
QN_TEST(Api, DamagedFilesAreRefusedOrRun) {
    qn_context *context = qn_test_context("ref");
    const qn_data *data = qn_test_data("x[1,1,3,3]");
    const qn_model *model = qn_test_model("input x[?,1,3,3]; c = Conv x w[1,1,2,2] b[1] pads=0,1,1,0; r = Relu c;"
                                          "y = MaxPool r kernel_shape=2,2");
    const char *path = qn_test_temp_path("damaged.onnx");
    CHECK_OK(qn_model_save(qn_test_exported(qn_test_calibrated(context, model, data, "batch=1")), path));
    uint8_t *bytes = NULL;
    size_t size = 0, refused = 0;
    CHECK_OK(qn_file_read(&bytes, &size, path, INT32_MAX));
    qn_test_own(bytes, qn_free);
    for (size_t i = 0; i < 2 * size; i++) {
        const uint8_t flip = i % 2 ? 1 : 6;
        bytes[i / 2] ^= flip;
        FILE *file = fopen(path, "r+b"); /* qn_file_write would wait for the disk each time */
        CHECK(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
        bytes[i / 2] ^= flip;
        qn_model *damaged = NULL;
        qn_status status = qn_model_load(&damaged, path);
        if (status == QN_OK) status = qn_evaluate(NULL, context, damaged, data, qn_test_options("batch=1"));
        qn_model_destroy(damaged);
        CHECK_THAT(status <= QN_ERR_UNSUPPORTED, "byte %zu: %s", i / 2, qn_last_error());
        refused += status != QN_OK;
    }
    CHECK(refused > size);
}

QN_DEVICE_TEST(Api, ReadsAnyTensorByNameInOnnxOrder) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *model = qn_test_model("input x[?,2,1,3]; c = Conv x w[2,2,1,1]{0,1,-1,0}; y = Conv c v[1,2,1,1]");
    const qn_data *data = qn_test_data("x[1,2,1,3]{0,10,20,30,40,51}");
    const qn_data *expected =
        qn_test_data("c[1,2,1,3]{30,40,51,0,-10,-20} w[2,2,1,1]{0,1,-1,0} codes[1,2,1,3]{180,216,255,72,36,0}");
    CHECK_EQ(qn_test_largest_gap(qn_test_read(context, model, data, "c"), qn_data_find(expected, "c")), 0);
    CHECK_EQ(qn_test_largest_gap(qn_test_read(context, model, data, "w"), qn_data_find(expected, "w")), 0);
    CHECK_EQ(qn_test_largest_gap(qn_test_read(context, model, data, "x"), qn_data_find(data, "x")), 0);
    const qn_model *int8 = qn_test_exported(qn_test_calibrated(context, model, data, "batch=1"));
    CHECK_NEAR(qn_test_largest_gap(qn_test_read(context, int8, data, "c"), qn_data_find(expected, "c")), 0, 71.0 / 510);
    CHECK_EQ(qn_test_largest_gap(qn_test_read(context, int8, data, "c.codes"), qn_data_find(expected, "codes")), 0);
}

QN_TEST(Api, ReadingEveryTensorOfAQuantizedModelLeavesItsResult) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_small_data(3);
    const qn_model *calibrated = qn_test_calibrated(context, qn_test_small_net(), data, "");
    const qn_model *stages[] = {qn_test_apply(calibrated, "fold_batch_norm", ""),
                                qn_test_apply(calibrated, "freeze", ""), qn_test_exported(calibrated)};
    for (int i = 0; i < QN_COUNTOF(stages); i++) {
        const char **names = qn_test_alloc((size_t)stages[i]->graph->value_count + 1, sizeof *names), **end = names;
        QN_EACH_VALUE (value, stages[i]->graph) *end++ = value->name;
        qn_data *all = NULL;
        CHECK_OK(qn_run(&all, context, stages[i], data, names, NULL));
        CHECK_EQ(qn_test_own_data(all)->arrays.count, end - names);
        CHECK(qn_tensor_equal(qn_data_find(all, "logits"), qn_test_read(context, calibrated, data, "logits")));
    }
}

QN_TEST(Api, FailedCallsLeaveTheModelAsItWas) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_small_data(8);
    qn_model *model = qn_test_small_net();
    qn_result *result = (qn_result *)model;
    qn_data *outputs = (qn_data *)model;
    const char *const x[] = {"x", NULL}, *const fresh[] = {"fresh", NULL};
    CHECK_FAILS(qn_model_apply(model, "melt", NULL), QN_ERR_INVALID, "unknown pass 'melt'");
    CHECK_FAILS(qn_model_apply(model, "freeze", NULL), QN_ERR_INVALID, "prepare it first");
    CHECK_FAILS(qn_model_add_node(model, "Frobnicate", NULL, x, fresh, NULL), QN_ERR_UNSUPPORTED, "Frobnicate");
    CHECK_FAILS(qn_model_add_node(model, "Relu", NULL, fresh, fresh, NULL), QN_ERR_INVALID, "not defined");
    CHECK_FAILS(qn_model_add_node(model, "Relu", NULL, x, x, NULL), QN_ERR_INVALID, "defined twice");
    CHECK_FAILS(qn_model_add_node(model, "Add", NULL, x, fresh, NULL), QN_ERR_INVALID, "input 1 is missing");
    CHECK_FAILS(qn_model_add_node(model, "Softmax", NULL, x, fresh, "axis=1,2"), QN_ERR_INVALID, "'axis'");
    CHECK_FAILS(qn_model_add_node(model, "Relu", NULL, x, fresh, "slope=1"), QN_ERR_UNSUPPORTED, "'slope'");
    CHECK_FAILS(qn_model_add_output(model, "fresh"), QN_ERR_INVALID, "no tensor is named 'fresh'");
    CHECK_FAILS(qn_run(&outputs, context, model, data, fresh, NULL), QN_ERR_INVALID, "no tensor is named 'fresh'");
    const qn_options *wild = qn_test_options("steps=20 batch=8 optimizer=sgd lr=1e6 weight-decay=1e6 batch-norm=fold");
    CHECK_FAILS(qn_train(&result, context, model, data, wild), QN_ERR_DIVERGED, "learning rate");
    CHECK(!result && !outputs);
    CHECK(qn_test_same_model(model, qn_test_small_net()));
    CHECK_OK(qn_model_add_node(model, "Relu", NULL, x, fresh, NULL));

    qn_model *prepared = qn_test_calibrated(context, qn_test_small_net(), data, "");
    const qn_model *before = reloaded(prepared);
    ((float *)qn_data_find(data, "x")->values)[7 * 72] = NAN;
    CHECK_FAILS(qn_calibrate(NULL, context, prepared, data, qn_test_options("batch=2")), QN_ERR_INVALID, "sample 7");
    CHECK_FAILS(qn_train(NULL, context, prepared, data, qn_test_options("batch=2")), QN_ERR_INVALID, "sample 7");
    CHECK(qn_test_same_model(prepared, before));
}

QN_TEST(Api, QuantizeRefusesWhatItCannotQuantizeAndWritesNothing) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[4,2]");
    const char *path = qn_test_temp_path("out.onnx");
    CHECK_FAILS(qn_quantize(NULL, context, qn_test_model("input x[?,2]; y = Relu x"), data, NULL, path, NULL),
                QN_ERR_UNSUPPORTED, "nothing to quantize");
    CHECK_FAILS(qn_quantize(NULL, context, qn_test_model("input x[?,2]; y = Gemm x w[2,2]{1,inf} transB=1"), data, NULL,
                            path, NULL),
                QN_ERR_INVALID, "'w' holds NaN or infinity");
    CHECK(access(path, F_OK) != 0);
}

typedef struct event_log {
    char finished[512]; /* the stages that reached their total, in order */
    int notes, malformed;
    double training_loss;
} event_log;

static void log_event(const qn_result *event, void *user) {
    event_log *log = user;
    if (strcmp(qn_result_text(event, "kind"), "note") == 0) {
        log->notes += qn_result_text(event, "message") != NULL;
        return;
    }
    const double done = qn_result_number(event, "done"), total = qn_result_number(event, "total");
    const char *stage = qn_result_text(event, "stage");
    log->malformed += !(done > 0 && done <= total && qn_result_number(event, "rate") > 0 &&
                        qn_result_number(event, "seconds_left") >= 0 && qn_result_text(event, "unit") &&
                        qn_result_text(event, "device"));
    if (done < total) return;
    const size_t used = strlen(log->finished);
    snprintf(log->finished + used, sizeof log->finished - used, "%s %.0f; ", stage, total);
    if (strcmp(stage, "training") == 0) log->training_loss = qn_result_number(event, "loss");
}

QN_TEST(Api, ListenerHearsEveryStageEnd) {
    event_log log = {0};
    qn_context *context = NULL;
    qn_result *result = NULL;
    const qn_options *options = qn_test_options("device=cpu batch=8 steps=3 calib-samples=12");
    CHECK_OK(qn_context_create(&context, options, log_event, &log));
    const qn_status status = qn_quantize(&result, context, qn_test_small_net(), qn_test_small_data(20), NULL,
                                         qn_test_temp_path("out.onnx"), options);
    qn_context_destroy(context);
    CHECK_OK(status);
    CHECK_NUMBER(qn_test_own_result(result), "train.last_loss", log.training_loss);
    CHECK_CONTAINS(log.finished, "evaluating float 4; measuring channels 12; calibrating 12; counting values 12; "
                                 "training 3;");
    CHECK_CONTAINS(log.finished, "evaluating and verifying int8 4;");
    CHECK_CONTAINS(log.finished, "verifying kernels 4;");
    CHECK_EQ(log.malformed, 0);
    CHECK(log.notes > 0);
}
