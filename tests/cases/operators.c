/* Operators' results against values worked out by hand, and their refusals. */
#include "harness/jobs.h"

typedef struct known_answer {
    const char *x, *body, *y;
} known_answer;

#define NINE "[1,1,3,3]{1,2,3,4,5,6,7,8,9}"
#define SIX "[2,3]{1,2,3,4,5,6}"
#define TAPS "y = Conv x w[1,1,2,2]{1,2,3,4} "

static const known_answer answers[] = {
    {SIX, "y = Add x b[2,1]{10,20}", "[2,3]{11,12,13,24,25,26}"},
    {SIX, "y = Sub b[3]{10,20,30} x", "[2,3]{9,18,27,6,15,24}"},
    {"[2,1]{2,3}", "y = Mul x b[1,1,2]{1,-10}", "[1,2,2]{2,-20,3,-30}"},
    {SIX, "y = Div x b[]{4}", "[2,3]{0.25,0.5,0.75,1,1.25,1.5}"},
    {"[3]{0,2.25,16}", "y = Sqrt x", "[3]{0,1.5,4}"},
    {"[3]{-1,0,2}", "y = Relu x", "[3]{0,0,2}"},
    {SIX, "y = Clip x low[]{2} high[]{4.5}", "[2,3]{2,2,3,4,4.5,4.5}"},
    {"[2]{-9,9}", "y = Clip x _ high[]{1}", "[2]{-9,1}"},
    {"[2]{-9,9}", "y = Clip x low[]{2} high[]{1}", "[2]{1,1}"},
    {"[4]{0,1.0986123,-200,200}", "y = Sigmoid x", "[4]{0.5,0.75,0,1}"},
    {"[3]{-3,1,3}", "y = HardSigmoid x", "[3]{0,0.7,1}"},
    {"[3]{-1,1,2}", "y = HardSigmoid x alpha=0.5 beta=0.25", "[3]{0,0.75,1}"},
    {"[4]{-4,-1.5,1.5,4}", "y = HardSwish x", "[4]{0,-0.375,1.125,4}"},
    {"[2,2]{0,1000,1.0986123,1000}", "y = Softmax x axis=0", "[2,2]{0.25,0.5,0.75,0.5}"},
    {"[1,3]{0,-inf,0}", "y = Softmax x", "[1,3]{0.5,0,0.5}"},
    {SIX, "y = Identity x", SIX},
    {SIX, "y = Reshape x shape{0,1,-1}", "[2,1,3]{1,2,3,4,5,6}"},
    {SIX, "rows = Shape x end=1; one = Constant value_ints=1,-1; s = Concat one rows axis=0; y = Reshape x s",
     "[1,3,2]{1,2,3,4,5,6}"},
    {SIX, "y = Flatten x axis=2", "[6,1]{1,2,3,4,5,6}"},
    {"[1,2,1]{1,2}", "y = Squeeze x", "[2]{1,2}"},
    {"[2]{1,2}", "y = Unsqueeze x axes{-1,0}", "[1,2,1]{1,2}"},
    {SIX, "y = Transpose x", "[3,2]{1,4,2,5,3,6}"},
    {"[2,2,2]{1,2,3,4,5,6,7,8}", "y = Transpose x perm=1,2,0", "[2,2,2]{1,5,2,6,3,7,4,8}"},
    {SIX, "y = Concat b[2,1]{7,8} x axis=-1", "[2,4]{7,1,2,3,8,4,5,6}"},
    {SIX, "y = ReduceMean x axes{-1}", "[2,1]{2,5}"},
    {SIX, "y = ReduceSum x axes{0} keepdims=0", "[3]{5,7,9}"},
    {SIX, "y = ReduceSum x", "[1,1]{21}"},
    {SIX, "y = ReduceSum x noop_with_empty_axes=1", SIX},
    {SIX, "y = Gemm x w[3,2]{1,0,0,1,1,1} c[2]{10,20}", "[2,2]{14,25,20,31}"},
    {SIX, "y = Gemm x w[1,2]{1,10} c[3,1]{1,2,3} transA=1 transB=1 alpha=2 beta=-1", "[3,1]{81,102,123}"},
    {NINE, TAPS "b[1]{10}", "[1,1,2,2]{47,57,77,87}"},
    {NINE, TAPS "strides=2,2 pads=1,0,0,1", "[1,1,2,2]{11,9,67,33}"},
    {NINE, TAPS "dilations=2,2", "[1,1,1,1]{64}"},
    {NINE, TAPS "strides=2,2 auto_pad=SAME_UPPER", "[1,1,2,2]{37,21,23,9}"},
    {NINE, TAPS "strides=2,2 auto_pad=SAME_LOWER", "[1,1,2,2]{4,18,36,77}"},
    {"[1,4,1,2]{1,2,3,4,5,6,7,8}", "y = Conv x w[2,2,1,1]{1,10,2,20} group=2", "[1,2,1,2]{31,42,150,172}"},
    {"[1,1,5]{1,2,3,4,5}", "y = Conv x w[1,1,2]{1,10} strides=2 pads=1,0", "[1,1,3]{10,32,54}"},
    {NINE, "y = MaxPool x kernel_shape=2,2 strides=2,2 ceil_mode=1", "[1,1,2,2]{5,6,8,9}"},
    {"[1,1,2,2]{-4,-3,-2,-1}", "y = MaxPool x kernel_shape=2,2 pads=1,1,0,0", "[1,1,2,2]{-4,-3,-2,-1}"},
    {"[1,1,4]{1,9,2,3}", "y = MaxPool x kernel_shape=2 dilations=2", "[1,1,2]{2,9}"},
    {"[1,1,2]{1,2}", "y = MaxPool x kernel_shape=2 strides=3 pads=0,1 ceil_mode=1", "[1,1,1]{2}"},
    {NINE, "y = AveragePool x kernel_shape=2,2 strides=2,2 ceil_mode=1 count_include_pad=1", "[1,1,2,2]{3,4.5,7.5,9}"},
    {NINE, "y = AveragePool x kernel_shape=2,2 strides=2,2 pads=1,1,0,0", "[1,1,2,2]{1,2.5,5.5,7}"},
    {NINE, "y = AveragePool x kernel_shape=2,2 strides=2,2 pads=1,1,0,0 count_include_pad=1",
     "[1,1,2,2]{0.25,1.25,2.75,7}"},
    {"[1,2,3]{1,2,3,4,5,6}", "y = GlobalAveragePool x", "[1,2,1]{2,5}"},
    {"[1,2,2]{1,3,5,9}", "y = BatchNormalization x g[2]{2,-1} b[2]{10,20} m[2]{1,5} v[2]{3,15} epsilon=1",
     "[1,2,2]{10,12,20,19}"},
    /* Ties go to even before the zero point is added, and huge values saturate. */
    {"[4]{0.5,1.5,2.5,-0.5}", "q = QuantizeLinear x s[]{1} z:int8[]{1}; y = DequantizeLinear q s z", "[4]{0,2,2,0}"},
    {"[2]{-3.4e38,3.4e38}", "q = QuantizeLinear x s[]{1e-7} z:int8[]{-128}; y = DequantizeLinear q one[]{1} z",
     "[2]{0,255}"},
    {"[2]{1,1}", "w = DequantizeLinear q:int8[2,2]{1,2,3,4} s[2]{1,10} axis=0; y = Mul x w", "[2,2]{1,2,30,40}"},
};

static const char *model_text(const char *x, const char *body) {
    return qn_test_format("input x%.*s; %s", (int)strcspn(x, "{"), x, body);
}

QN_DEVICE_TEST(Operators, GiveKnownAnswers) {
    qn_context *context = qn_test_context(device_name);
    for (const known_answer *a = answers; a < answers + QN_COUNTOF(answers); a++) {
        const qn_tensor *y = qn_test_read(context, qn_test_model(model_text(a->x, a->body)),
                                          qn_test_data(qn_test_format("x%s", a->x)), "y");
        const qn_tensor *expected = qn_data_find(qn_test_data(qn_test_format("y%s", a->y)), "y");
        CHECK_THAT(qn_shape_equal(&y->shape, &expected->shape), "%s has shape %s", a->body,
                   qn_shape_text(&y->shape).text);
        const double gap = qn_test_relative_gap(y, expected);
        CHECK_THAT(gap <= 1e-6, "%s is off by %g", a->body, gap);
    }
}

QN_DEVICE_TEST(Operators, ScoreKnownLossesAndRanks) {
    qn_context *context = qn_test_context(device_name);
    /* The labels come first, third and sixth. */
    const qn_data *data = qn_test_data("x[3,6]{0.4,0.25,0.2,0.08,0.05,0.02} labels:int64[3]{0,2,5}");
    const qn_model *model = qn_test_model("input x[?,6]; y = Affine x");
    const qn_result *result = qn_test_evaluate(context, model, data, "batch=2 loss=cross-entropy-probabilities");
    CHECK_NEAR(qn_result_number(result, "loss"), -log(0.4 * 0.2 * 0.02) / 3, 1e-6);
    CHECK_NEAR(qn_result_number(result, "top1"), 1.0 / 3, 1e-9);
    CHECK_NEAR(qn_result_number(result, "top5"), 2.0 / 3, 1e-9);
    const double on_logits = log(exp(0.4) + exp(0.25) + exp(0.2) + exp(0.08) + exp(0.05) + exp(0.02)) - 0.62 / 3;
    CHECK_NEAR(qn_result_number(qn_test_evaluate(context, model, data, "batch=2"), "loss"), on_logits, 1e-6);
    const qn_model *with_softmax = qn_test_model("input x[?,6]; y = Softmax x");
    CHECK_NEAR(qn_result_number(qn_test_evaluate(context, with_softmax, data, "batch=2"), "loss"), on_logits, 1e-6);
}

QN_TEST(Operators, RefuseOperandsThatDoNotFitAndNameTheNode) {
    static const char *const refusals[][2] = {
        {"y = Add x b[3]", "[3]"},
        {"y = Conv x w[2,3,1,1]", "do not fit"},
        {"y = Conv x w[2,2,5,5]", "does not fit"},
        {"y = Conv x w[2,2,1,1] b[3]", "[3]"},
        {"y = Conv x w[2,2,1,1] strides=0,1", "strides"},
        {"y = Conv x w[2,2,1,1] pads=1,1", "pads"},
        {"y = Conv x w[2,2,1,1] auto_pad=SAME", "auto_pad"},
        {"y = Conv x w[2,2,1,1] kernel_shape=3,3", "kernel_shape"},
        {"y = MaxPool x", "kernel_shape"},
        {"y = Gemm x w[4,4]", "cannot multiply"},
        {"y = Reshape x shape{5,-1}", "cannot reshape"},
        {"y = Transpose x perm=0,1,1,2", "perm"},
        {"y = Squeeze x axes{1}", "not 1"},
        {"y = Softmax x axis=4", "axis"},
        {"y = Concat x b[1,2,3,4] axis=1", "[1, 2, 3, 4]"},
        {"y = Clip x low[2]", "scalar"},
        {"y = QuantizeLinear x s[]{0}", "finite and positive"},
    };
    for (int i = 0; i < QN_COUNTOF(refusals); i++) {
        qn_model *model = qn_test_model(qn_test_format("input x[1,2,4,4]; output x; %s", refusals[i][0]));
        CHECK_THAT(qn_model_add_output(model, "y") == QN_ERR_INVALID, "%s was not refused as invalid", refusals[i][0]);
        CHECK_CONTAINS(qn_last_error(), "'/y'");
        CHECK_CONTAINS(qn_last_error(), refusals[i][1]);
    }
}

/* Before operator set 13, bounds and axes were attributes, and Softmax took all axes from its own on as one. */
QN_TEST(Operators, OfOldOperatorSetsKeepTheirMeaning) {
    qn_model *old = qn_test_model("input x[1,2,2]; c = Clip x min=0 max=1.0986123; s = Softmax c;"
                                  "u = Unsqueeze s axes=0; r = ReduceSum u axes=3; y = Squeeze r axes=0,1");
    old->graph->header.opset = 10;
    CHECK_OK(qn_model_save(old, qn_test_temp_path("old.onnx")));
    const qn_model *model = qn_test_load(qn_test_temp_path("old.onnx"));
    const qn_tensor *y = qn_test_read(qn_test_context("ref"), model, qn_test_data("x[1,2,2]{-5,0,2,9}"), "y");
    CHECK(qn_test_largest_gap(y, qn_data_find(qn_test_data("y[2,1]{0.25,0.75}"), "y")) < 1e-6);
    CHECK_NUMBER(qn_test_inspect(model), "opset", 13);
    CHECK(qn_test_node(model, "/c")->in[2] && !qn_test_node(model, "/c")->attributes);
    CHECK(qn_test_node(model, "/u")->in[1] && qn_test_node(model, "/r")->in[1] && qn_test_node(model, "/y")->in[1]);
}
