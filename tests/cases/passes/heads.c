/* The head of a language model: its outlier channels, and the width of its weights. */
#include "harness/jobs.h"
#include "passes/quantize/quantizers.h"

#define IDS "input input_ids:int64[?,8]; "
#define BODY "e = Gather table[128,32]*1 input_ids; m = MatMul e w[32,32]; "
/* Two channels of 32 are far larger than the others. */
#define LOUD "[32]{1,1,1,1,1,1,1,9,1,1,1,1,1,1,1,1}"
#define SHIFT "[32]{0,0,0,0,0,0,0,40,0,0,0,0,0,0,0,0}"
#define NORM "h = LayerNormalization m gamma" LOUD " beta" SHIFT "; "
#define SPELLED_NORM "n = LayerNormalization m ones[32]{1}; g = Mul gamma" LOUD " n; h = Add g beta" SHIFT "; "
#define EVEN_NORM "h = LayerNormalization m gamma[32]+; "
/* The loud channels' weights are small, as they are in a trained model, but large beside their rounding. */
#define TIED "t = Transpose table; logits = MatMul h t"
#define UNTIED "logits = MatMul h head[32,128]*1"

#define ONLY_HEADS " batch=4 equalize=false bias-correction=false"

static const char *const modes[] = {
    "activations=static" ONLY_HEADS,
    "activations=float weight-bits=4 group-size=16 batch=4 gptq=false scale-inputs=false",
    "activations=dynamic" ONLY_HEADS};

static qn_data *some_ids(int samples) {
    return qn_test_data(qn_test_format("input_ids:int64[%d,8]{3,77,5,0,126,9,64,31,100,2,55,18,41}", samples));
}

static qn_model *model_of(const char *text) {
    qn_model *model = qn_test_model(text);
    const bool is_tied = !qn_graph_find(model->graph, "head");
    float *w = qn_test_initializer(model, is_tied ? "table" : "head")->values;
    for (int i = 0; i < 128 * 32; i++) w[i] *= (is_tied ? i : i / 128) % 16 == 7 ? 0.02F : 1;
    return model;
}

static qn_result *quantize(qn_model **file, const char *device_name, const char *text, int samples,
                           const char *options) {
    const char *path = qn_test_temp_path("heads.onnx");
    qn_result *result = NULL;
    CHECK_OK(qn_quantize(&result, qn_test_context(device_name), model_of(text), some_ids(samples), some_ids(4), path,
                         qn_test_options(qn_test_format("%s max-drop=1", options))));
    qn_test_own_result(result);
    CHECK_NUMBER(result, "verify.ok", 1);
    if (file) *file = qn_test_load(qn_result_text(result, "output"));
    return result;
}

static double divergence(const qn_result *result) { return qn_result_number(result, "int8.kl_divergence"); }

QN_TEST(Heads, ATrialKeepsOutliersInFloat) {
    static const char *const models[] = {IDS BODY NORM TIED, IDS BODY SPELLED_NORM UNTIED};
    for (int i = 0; i < QN_COUNTOF(models) * QN_COUNTOF(modes); i++) {
        const char *model = models[i % 2], *options = qn_test_format("%s skip=/m wide-head=false", modes[i / 2]);
        const qn_result *with = quantize(NULL, "cpu", model, 16, options);
        const qn_result *without = quantize(NULL, "cpu", model, 16, qn_test_format("%s head-outliers=false", options));
        CHECK_TEXT(with, "calibrate.remedies.0.name", "head_outliers");
        CHECK_TEXT(with, "calibrate.remedies.0.measure", "kl_divergence");
        CHECK_NUMBER(with, "calibrate.remedies.0.channels", 4);
        CHECK_NUMBER(with, "calibrate.head_outliers", 1);
        CHECK_NUMBER(without, "calibrate.head_outliers", 0);
        CHECK_THAT(divergence(with) < divergence(without) / 5, "%d: %g, %g", i, divergence(with), divergence(without));
    }
}

QN_TEST(Heads, EvenChannelsAndClassifiersAreLeftAlone) {
    CHECK_NUMBER(quantize(NULL, "cpu", IDS BODY EVEN_NORM TIED, 16, modes[0]), "calibrate.head_outliers", 0);
    const qn_model *classifier = qn_test_model("input m[?,32]; " NORM UNTIED);
    CHECK(qn_test_count_nodes(qn_test_apply(classifier, "prepare", modes[1]), "Gemm") == 1);
}

static int bits_of_head(const qn_model *file) { return (int)qn_get_int(qn_test_node(file, "/logits"), "bits", 0); }

QN_TEST(Heads, FourBitsBecomeEightOnlyWhereThatPays) {
    static const struct {
        const char *model, *options;
        int samples, bits;
    } cases[] = {
        {IDS BODY EVEN_NORM TIED, "", 16, 8},
        {IDS BODY "h = LayerNormalization m gamma[32]{0.1}; " TIED, "", 16, 4},
        {IDS BODY "h = LayerNormalization m gamma[32]{0.1}; " TIED, "", 8, 8}, /* too few for a trial */
        {IDS BODY EVEN_NORM TIED, "layer-weight-bits=logits=4", 16, 4},
        {IDS BODY EVEN_NORM TIED, "wide-head=false", 16, 4},
    };
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        qn_model *file = NULL;
        const char *options = qn_test_format("%s skip=/m %s", modes[1], cases[i].options);
        const qn_result *result = quantize(&file, "cpu", cases[i].model, cases[i].samples, options);
        CHECK_THAT(bits_of_head(file) == cases[i].bits, "%d: %s", i, qn_result_json(result));
        CHECK(qn_result_number(result, "calibrate.wide_head") == (cases[i].bits == 8));
    }
}

QN_TEST(Heads, WithoutDataTheNormTellsTheOutliers) {
    static const char *const models[] = {IDS BODY NORM TIED, IDS BODY SPELLED_NORM UNTIED};
    for (int i = 0; i < QN_COUNTOF(models); i++) {
        const qn_model *prepared = qn_test_apply(model_of(models[i]), "prepare", modes[1]);
        const qn_tensor *mask = qn_literal_contents(qn_graph_find(prepared->graph, "/logits.mask"));
        CHECK(mask && qn_tensor_get(mask, 7) == 0 && qn_tensor_get(mask, 23) == 0 && qn_tensor_get(mask, 8) == 1);
        CHECK(bits_of_head(qn_test_exported(prepared)) == 8);
    }
}

/* No sample has the last id, so only the head can move that row. */
QN_DEVICE_TEST(Heads, TheFloatColumnsTrainAsAPartOfTheTable) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *before = qn_test_calibrated(context, model_of(IDS BODY NORM TIED), some_ids(4), modes[0]);
    const qn_model *after =
        qn_test_trained(NULL, context, before, some_ids(4), "batch=4 steps=2 lr=1e-3 validation-samples=0");
    const int64_t outlier = 127 * 32 + 7;
    CHECK(qn_tensor_get(qn_test_initializer(after, "table"), outlier) !=
          qn_tensor_get(qn_test_initializer(before, "table"), outlier));
    CHECK(qn_tensor_get(qn_literal_contents(qn_graph_find(after->graph, "/logits.mask")), 7) == 0);
    CHECK_NUMBER(qn_test_verify(context, after, qn_test_exported(after), some_ids(4), "batch=4"), "ok", 1);
}

/* The float twin, which judges and teaches, has to take the correction out of the bias again. */
QN_TEST(Heads, ATiedOneHasItsBiasCorrected) {
    qn_context *context = qn_test_context("cpu");
    for (int is_dynamic = 0; is_dynamic < 2; is_dynamic++) {
        const char *options = qn_test_format("%s bias-correction=true", modes[2 * is_dynamic]);
        const qn_model *model = model_of(IDS BODY EVEN_NORM TIED);
        qn_model *twin = qn_test_calibrated(context, model, some_ids(4), options);
        CHECK(qn_test_node(twin, "/logits")->in[2]);
        CHECK_OK(qn_bypass_quantizers(twin->graph));
        CHECK(qn_test_relative_gap(qn_test_read(context, twin, some_ids(4), "logits"),
                                   qn_test_read(context, model, some_ids(4), "logits")) < 1e-6);
    }
}

/* From the model's own input of the head, so that the rounding of the embedding does not count. */
static double error_of_head(qn_context *context, const qn_model *model, const char *text) {
    const qn_model *exact = model_of(text);
    const bool is_tied = !qn_graph_find(exact->graph, "head");
    const qn_tensor *w = qn_test_initializer(exact, is_tied ? "table" : "head");
    const qn_tensor *h = qn_test_read(context, model, some_ids(1), "h");
    const qn_tensor *logits = qn_test_read(context, model, some_ids(1), "logits");
    double squares = 0;
    for (int64_t i = 0; i < qn_tensor_count(logits); i++) {
        double error = qn_tensor_get(logits, i);
        for (int64_t c = 0, word = i % 128; c < 32; c++)
            error -= qn_tensor_get(h, i / 128 * 32 + c) * qn_tensor_get(w, is_tied ? word * 32 + c : c * 128 + word);
        squares += error * error;
    }
    return sqrt(squares);
}

QN_TEST(Heads, CompressProtectsThemAndStoresATableOnce) {
    static const char *const models[] = {IDS BODY NORM TIED, IDS BODY SPELLED_NORM UNTIED};
    qn_context *context = qn_test_context("cpu");
    for (int i = 0; i < 2 * QN_COUNTOF(models); i++) {
        const char *options = i / 2 ? "weight-bits=4 skip=/m" : "weight-bits=4 group-size=16 skip=/m";
        qn_model *model = model_of(models[i % 2]);
        const qn_model *plain =
            qn_test_apply(model, "compress", qn_test_format("%s head-outliers=false wide-head=false", options));
        qn_result *result = NULL;
        CHECK_OK(qn_model_compress(&result, model, qn_test_options(options)));
        qn_test_own_result(result);
        CHECK_NUMBER(result, "compressed", i % 2 + 1);
        CHECK_TEXT(result, "weights.0.name", "table");
        CHECK_NUMBER(result, "weights.0.levels", i % 2 ? 16 : 256);
        CHECK_CONTAINS(qn_result_json(result), "it has the head's outlier channels");
        CHECK(error_of_head(context, model, models[i % 2]) < error_of_head(context, plain, models[i % 2]) / 10);
    }
}
