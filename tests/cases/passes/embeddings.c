/* Embedding tables: which are quantized, how files hold them, and their ties to a head. */
#include "harness/jobs.h"
#include "passes/quantize/placement.h"

enum { ROWS = 128, WIDTH = 32, TABLE_SIZE = ROWS * WIDTH };

#define IDS "input ids:int64[?,4]; "
#define BODY "e = Gather table[128,32]*1 ids; m = MatMul e w[32,32]; h = Tanh m; "
#define UNTIED IDS BODY "y = MatMul h head[32,8]"
#define TIED IDS BODY "t = Transpose table; y = MatMul h t"
#define STATIC "batch=4 activations=static "

/* No sample has the last id. */
static qn_data *some_ids(void) { return qn_test_data("ids:int64[8,4]{3,77,5,0,126,9,64,31,100,2,-7}"); }

static qn_model *calibrated(qn_context *context, const char *text, const char *options) {
    return qn_test_calibrated(context, qn_test_model(text), some_ids(), options);
}

static int count_tables(const qn_model *model, qn_type type) {
    int count = 0;
    QN_EACH_VALUE (value, model->graph)
        count += qn_value_is_initializer(value) && value->type == type && qn_tensor_count(value->data) == TABLE_SIZE;
    return count;
}

static bool has_only_codes(const qn_model *model) {
    return count_tables(model, QN_I8) == 1 && count_tables(model, QN_F32) == 0;
}

static const char *why_float(const qn_model *prepared, const char *name) {
    const char *reason = qn_property_get(qn_test_node(prepared, name)->metadata, QN_KEY_WHY_FLOAT);
    return reason ? reason : "";
}

QN_DEVICE_TEST(Embeddings, AFileGathersCodesAndVerifies) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *prepared = calibrated(context, UNTIED, STATIC), *exported = qn_test_exported(prepared);
    CHECK(has_only_codes(exported));
    CHECK(qn_test_node(exported, "/e")->in[0]->type == QN_I8);
    const double error = qn_test_relative_gap(qn_test_read(context, exported, some_ids(), "e"),
                                              qn_test_read(context, qn_test_model(UNTIED), some_ids(), "e"));
    CHECK(error > 0.001 && error < 0.006);
    CHECK_NUMBER(qn_test_verify(context, prepared, exported, some_ids(), "batch=4"), "ok", 1);
    const qn_result *found = qn_test_inspect(exported);
    CHECK_TEXT(found, "layers.0.name", "/e");
    CHECK_TEXT(found, "layers.0.arithmetic", "int8");
    CHECK_TEXT(found, "layers.1.name", "/m");
}

QN_TEST(Embeddings, VerificationFindsAWrongRowThatNoSampleReads) {
    static const char *const cases[][2] = {{STATIC, "table.quantized.codes"},
                                           {STATIC, "table.scale"},
                                           {"batch=4 activations=dynamic", "table.quantized.codes"},
                                           {"batch=4 activations=float", "table.quantized.codes.packed"}};
    qn_context *context = qn_test_context("cpu");
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        const qn_model *prepared = calibrated(context, UNTIED, cases[i][0]), *exported = qn_test_exported(prepared);
        const qn_tensor *stored = qn_test_initializer(exported, cases[i][1]);
        ((uint8_t *)stored->values)[qn_tensor_bytes(stored) - sizeof(float)] ^= 1;
        const qn_result *result = qn_test_verify(context, prepared, exported, some_ids(), "batch=4");
        CHECK_NUMBER(result, "ok", 0);
        CHECK_TEXT(result, "freeze.layer", "/e");
    }
}

QN_TEST(Embeddings, WithFloatActivationsOnlyTheLongestTableGetsFourBits) {
    static const char *const passes[] = {"prepare freeze export", "compress"};
    const qn_model *model = qn_test_model(IDS "input at:int64[?,4]; e = Gather words[512,32] ids; "
                                              "p = Gather places[128,32] at; s = Add e p; y = MatMul s w[32,8]");
    for (int i = 0; i < QN_COUNTOF(passes); i++) {
        const qn_model *small = qn_test_apply(model, passes[i], "activations=float weight-bits=4 group-size=16");
        CHECK(qn_test_count_nodes(small, "GatherBlockQuantized") == 2);
        CHECK(qn_get_int(qn_test_node(small, "/e"), "bits", 0) == 4 &&
              qn_get_int(qn_test_node(small, "/p"), "bits", 0) == 8);
    }
}

QN_TEST(Embeddings, EachThatStaysInFloatSaysWhy) {
    static const struct {
        const char *model, *options, *reason;
    } cases[] = {
        {UNTIED, "skip=/e", "skip pattern"},
        {UNTIED, "op-types=Gemm", "not among those chosen"},
        {UNTIED, "target=tensorrt", "cannot gather"},
        {TIED, "skip=/y", "reads its table in float"},
        {IDS "e = Gather table[2,32] ids; y = MatMul e w[32,8]", "", "too small"},
        {IDS "e = Gather table[128,32]{0,-10000} ids; y = MatMul e w[32,8]", "", "mask"},
        {IDS "input x[?,4,32]; e = Gather table[128,32] ids; r = Mul x e; y = MatMul r w[32,8]", "", "rotary"},
    };
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        const qn_model *prepared = qn_test_apply(qn_test_model(cases[i].model), "prepare", cases[i].options);
        CHECK_THAT(strstr(why_float(prepared, "/e"), cases[i].reason), "%d: '%s'", i, why_float(prepared, "/e"));
        CHECK(qn_value_is_initializer(qn_test_node(prepared, "/e")->in[0]));
        CHECK(strstr(qn_result_json(qn_test_inspect(prepared)), cases[i].reason));
    }
}

/* Gives the initializer "copy" the table's values, in its own shape. */
static qn_model *with_copy(const char *text) {
    qn_model *model = qn_test_model(text);
    const qn_value *copy = qn_graph_find(model->graph, "copy");
    const float *table = qn_test_initializer(model, "table")->values;
    for (int i = 0; copy && i < TABLE_SIZE; i++)
        ((float *)copy->data->values)[copy->shape.dim[0] == ROWS ? i : i % WIDTH * ROWS + i / WIDTH] = table[i];
    return model;
}

#define AS_ROWS "r = Reshape h rows{-1,32}; "

static const char *const ties[] = {
    TIED,
    IDS BODY "i = Identity table; t = Transpose i perm=1,0; y = MatMul h t",
    IDS BODY "y = MatMul h copy[32,128]",
    IDS BODY AS_ROWS "g = Gemm r table b[128] transB=1; y = Reshape g back{-1,4,128}",
    IDS BODY AS_ROWS "g = Gemm r copy[128,32] transB=1 alpha=0.5; y = Reshape g back{-1,4,128}",
    IDS BODY AS_ROWS "g = Gemm r copy[32,128]; y = Reshape g back{-1,4,128}",
    IDS BODY "y = Einsum h table equation=bsd,vd->bsv",
    IDS BODY AS_ROWS "s = Mul r half[]{0.5}; g = Gemm s table transB=1; l = Div g third[]{3}; "
                     "y = Reshape l back{-1,4,128}",
};

QN_TEST(Ties, EachSpellingIsStoredOnce) {
    qn_context *context = qn_test_context("cpu");
    for (int i = 0; i < QN_COUNTOF(ties); i++) {
        const qn_model *model = with_copy(ties[i]), *prepared = qn_test_calibrated(context, model, some_ids(), STATIC);
        const qn_model *exported = qn_test_exported(prepared);
        CHECK_THAT(count_tables(prepared, QN_F32) == 1 && has_only_codes(exported), "%s", ties[i]);
        const double error = qn_test_relative_gap(qn_test_read(context, exported, some_ids(), "y"),
                                                  qn_test_read(context, model, some_ids(), "y"));
        CHECK_THAT(error < 0.03, "%g in %s", error, ties[i]);
        CHECK_NUMBER(qn_test_verify(context, prepared, exported, some_ids(), "batch=4"), "ok", 1);
    }
}

QN_TEST(Ties, CompressStoresTheTableOnce) {
    qn_context *context = qn_test_context("cpu");
    for (int i = 0; i < 2 * QN_COUNTOF(ties); i++) {
        const qn_model *model = with_copy(ties[i / 2]);
        const qn_model *small =
            qn_test_apply(model, "compress", i % 2 ? "weight-bits=8 group-size=16" : "weight-bits=8");
        CHECK_THAT(count_tables(small, QN_I8) + count_tables(small, QN_U8) == 1 && !count_tables(small, QN_F32), "%d",
                   i);
        const double error = qn_test_relative_gap(qn_test_read(context, small, some_ids(), "y"),
                                                  qn_test_read(context, model, some_ids(), "y"));
        CHECK_THAT(error < 0.02, "%g in %d", error, i);
    }
}

QN_TEST(Ties, ATargetThatCannotKeepOneStillQuantizesTheHead) {
    const qn_model *prepared = qn_test_apply(qn_test_model(TIED), "prepare", "target=paddle");
    const qn_node *quantizer = qn_test_node(prepared, "/y")->in[1]->producer;
    CHECK(quantizer && quantizer->op->flags & QN_OP_QUANTIZATION && qn_test_count_nodes(prepared, "Transpose") == 0);
}

QN_TEST(Ties, ACopyThatDiffersInOneValueIsNone) {
    qn_model *model = with_copy(ties[2]);
    ((float *)qn_test_initializer(model, "copy")->values)[TABLE_SIZE - 2] += 0.25F;
    CHECK(count_tables(qn_test_apply(model, "prepare", STATIC), QN_F32) == 2);
}

#define LABELLED "ids:int64[4,4]{3,77,5,0,126,9,64} labels:int64[4,4]{1,2,3,4,5}"
#define ONE_STEP "batch=4 steps=1 optimizer=sgd lr=1 momentum=0 weight-decay=0 warmup=0 validation-samples=0"

static float change_of(const qn_model *after, const qn_model *before, const char *name, int index) {
    return (float)(qn_tensor_get(qn_test_initializer(after, name), index) -
                   qn_tensor_get(qn_test_initializer(before, name), index));
}

/* In the untied twin, the head is a hair off the table. */
QN_TEST(Ties, TrainingSumsBothGradientsInOneParameter) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data(LABELLED);
    qn_model *twin = with_copy(ties[2]);
    ((float *)qn_test_initializer(twin, "copy")->values)[0] *= 1.000001F;
    const qn_model *apart = qn_test_trained(NULL, context, twin, data, ONE_STEP);
    for (int is_quantized = 0; is_quantized < 2; is_quantized++) {
        const qn_model *model = qn_test_model(TIED);
        if (is_quantized) model = qn_test_calibrated(context, model, data, STATIC);
        const qn_model *trained = qn_test_trained(NULL, context, model, data, ONE_STEP);
        double error = 0, of_rows = 0;
        CHECK(count_tables(trained, QN_F32) == 1);
        for (int i = 0; i < TABLE_SIZE; i++) {
            const float row = change_of(apart, twin, "table", i);
            const float sum = row + change_of(apart, twin, "copy", i % WIDTH * ROWS + i / WIDTH);
            error += pow(change_of(trained, model, "table", i) - sum, 2);
            of_rows += pow(row, 2);
        }
        CHECK_THAT(sqrt(error / of_rows) < (is_quantized ? 0.05 : 1e-4), "%g", sqrt(error / of_rows));
    }
}

QN_DEVICE_TEST(Ties, AnExportTrainsOnAndFreezesWithoutAGap) {
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_data(LABELLED);
    const qn_model *first = qn_test_exported(qn_test_calibrated(context, qn_test_model(TIED), data, STATIC));
    const qn_model *trained = qn_test_trained(NULL, context, first, data, ONE_STEP);
    const qn_model *second = qn_test_exported(trained);
    CHECK(count_tables(trained, QN_F32) == 1 && has_only_codes(second));
    CHECK(qn_test_largest_gap(qn_test_read(context, second, data, "e"), qn_test_read(context, first, data, "e")) > 0);
    const qn_result *result = qn_test_verify(context, trained, second, data, "batch=4");
    CHECK_NUMBER(result, "ok", 1);
    CHECK_NUMBER(result, "freeze.mismatches", 0);
}
