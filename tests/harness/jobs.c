#include "harness/jobs.h"

#include "base/file.h"
#include "base/options.h"
#include "harness/seeds.h"

qn_model *qn_test_small_net(void) {
    // clang-format off
    return qn_test_model("input x[?,2,6,6];"
                         "stem = Conv x stem.w[8,2,3,3] pads=1,1,1,1;"
                         "norm = BatchNormalization stem" NORM_OPERANDS("norm", 8) ";"
                         "relu = Relu norm;"
                         "depthwise = Conv relu depthwise.w[8,1,3,3] depthwise.b[8] pads=1,1,1,1 group=8;"
                         "swish = HardSwish depthwise;"
                         "sum = Add relu swish;"
                         "max = MaxPool sum kernel_shape=2,2 strides=2,2;"
                         "prenorm = BatchNormalization max" NORM_OPERANDS("prenorm", 8) ";"
                         "mix = Conv prenorm mix.w[8,8,1,1] mix.b[8];"
                         "clip = Clip mix low[]{0} high[]{6};"
                         "mean = AveragePool clip kernel_shape=2,2;"
                         "flat = Flatten mean;"
                         "logits = Gemm flat logits.w[4,32] logits.b[4] transB=1");
    // clang-format on
}

qn_data *qn_test_small_data(int samples) { return qn_test_classes(qn_test_format("x[%d,2,6,6]", samples), 4); }

qn_context *qn_test_context(const char *device_name) {
    qn_context *context = qn_test_alloc(1, sizeof *context);
    context->device = qn_test_open_device(device_name);
    context->device->config.resident_share = qn_option_real(NULL, "resident-share");
    return context;
}

qn_model *qn_test_load(const char *path) {
    qn_model *model = NULL;
    CHECK_OK(qn_model_load(&model, path));
    return qn_test_own_model(model);
}

qn_model *qn_test_clone(const qn_model *model) {
    qn_model *copy = NULL;
    CHECK_OK(qn_model_clone(&copy, model));
    return qn_test_own_model(copy);
}

qn_model *qn_test_apply(const qn_model *model, const char *passes, const char *options) {
    qn_model *copy = qn_test_clone(model);
    for (char **pass = qn_test_split(passes, " "); *pass; pass++)
        CHECK_THAT(qn_model_apply(copy, *pass, qn_test_options(options)) == QN_OK, "%s: %s", *pass, qn_last_error());
    qn_test_keep_model(copy);
    return copy;
}

qn_model *qn_test_calibrated(qn_context *context, const qn_model *model, const qn_data *data, const char *options) {
    qn_model *prepared = qn_test_apply(model, "prepare", options);
    CHECK_OK(qn_calibrate(NULL, context, prepared, data, qn_test_options(options)));
    return prepared;
}

qn_model *qn_test_exported(const qn_model *calibrated) {
    const char *path = qn_test_temp_path("exported.onnx");
    CHECK_OK(qn_model_save(qn_test_apply(calibrated, "freeze export", ""), path));
    return qn_test_load(path);
}

qn_model *qn_test_trained(qn_result **result, qn_context *context, const qn_model *model, const qn_data *data,
                          const char *options) {
    qn_model *copy = qn_test_clone(model);
    CHECK_OK(qn_train(result, context, copy, data, qn_test_options(options)));
    if (result) qn_test_own_result(*result);
    return copy;
}

qn_data *qn_test_outputs(qn_context *context, const qn_model *model, const qn_data *inputs) {
    qn_data *outputs = NULL;
    CHECK_OK(qn_run(&outputs, context, model, inputs, NULL, NULL));
    return qn_test_own_data(outputs);
}

const qn_tensor *qn_test_read(qn_context *context, const qn_model *model, const qn_data *inputs, const char *name) {
    qn_data *outputs = NULL;
    CHECK_OK(qn_run(&outputs, context, model, inputs, (const char *[]){name, NULL}, NULL));
    return qn_data_find(qn_test_own_data(outputs), name);
}

qn_result *qn_test_inspect(const qn_model *model) {
    qn_result *result = NULL;
    CHECK_OK(qn_model_inspect(&result, model));
    return qn_test_own_result(result);
}

qn_result *qn_test_evaluate(qn_context *context, const qn_model *model, const qn_data *data, const char *options) {
    qn_result *result = NULL;
    CHECK_OK(qn_evaluate(&result, context, model, data, qn_test_options(options)));
    return qn_test_own_result(result);
}

qn_result *qn_test_verify(qn_context *context, const qn_model *prepared, const qn_model *int8, const qn_data *data,
                          const char *options) {
    qn_result *result = NULL;
    CHECK_OK(qn_verify(&result, context, prepared, int8, data, qn_test_options(options)));
    return qn_test_own_result(result);
}

qn_node *qn_test_node(const qn_model *model, const char *name) {
    QN_EACH_NODE (node, model->graph)
        if (node->name && strcmp(node->name, name) == 0) return node;
    qn_test_fail(__FILE__, __LINE__, "no node is named '%s'", name);
}

const qn_tensor *qn_test_initializer(const qn_model *model, const char *name) {
    const qn_value *value = qn_graph_find(model->graph, name);
    CHECK_THAT(value && qn_value_is_initializer(value), "no initializer is named '%s'", name);
    return value->data;
}

int qn_test_count_nodes(const qn_model *model, const char *op_type) {
    int count = 0;
    QN_EACH_NODE (node, model->graph) count += strcmp(node->op_type, op_type) == 0;
    return count;
}

double qn_test_largest_gap(const qn_tensor *actual, const qn_tensor *expected) {
    CHECK(actual && expected);
    CHECK_THAT(qn_shape_equal(&actual->shape, &expected->shape), "the shape is %s, not %s",
               qn_shape_text(&actual->shape).text, qn_shape_text(&expected->shape).text);
    double largest = 0;
    for (int64_t i = 0; i < qn_tensor_count(actual); i++) {
        const double gap = fabs(qn_tensor_get(actual, i) - qn_tensor_get(expected, i));
        if (isnan(gap) || gap > largest) largest = gap;
    }
    return largest;
}

double qn_test_relative_gap(const qn_tensor *actual, const qn_tensor *expected) {
    if (qn_test_largest_gap(actual, expected) == 0) return 0;
    double gap = 0, norm = 0;
    for (int64_t i = 0; i < qn_tensor_count(actual); i++) {
        gap = hypot(gap, qn_tensor_get(actual, i) - qn_tensor_get(expected, i));
        norm = hypot(norm, qn_tensor_get(expected, i));
    }
    return gap / norm;
}

static const uint8_t *read_file(size_t *size, const char *path) {
    uint8_t *bytes = NULL;
    CHECK_OK(qn_file_read(&bytes, size, path, INT32_MAX));
    return qn_test_own(bytes, qn_free);
}

bool qn_test_same_file(const char *path, const char *other_path) {
    size_t size = 0, other_size = 0;
    const uint8_t *bytes = read_file(&size, path), *other = read_file(&other_size, other_path);
    return size == other_size && memcmp(bytes, other, size) == 0;
}

bool qn_test_same_model(const qn_model *model, const qn_model *other) {
    const char *path = qn_test_temp_path("one.onnx"), *other_path = qn_test_temp_path("other.onnx");
    CHECK_OK(qn_model_save(model, path));
    CHECK_OK(qn_model_save(other, other_path));
    return qn_test_same_file(path, other_path);
}
