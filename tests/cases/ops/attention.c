/* A transformer block: its products run on integers, and its residual stream does not. */
#include "harness/jobs.h"

#define LINEAR(y, x, in, out)                                                                                          \
#y "0 = MatMul " #x " " #y ".w[" #in "," #out "]*0.5; " #y " = Add " #y "0 " #y ".b[" #out "]*0.2;"
#define HEADS(y, perm)                                                                                                 \
    LINEAR(y, n, 8, 8) #y "r = Reshape " #y " " #y ".shape{0,5,2,4};" #y "t = Transpose " #y "r perm=" perm ";"
#define NORM(y, x) #y " = LayerNormalization " #x " " #y ".g[8]+ " #y ".b[8]*0.2;"
#define GELU_BY_ERF                                                                                                    \
    "e0 = Div up root[]{1.4142135}; e1 = Erf e0; e2 = Add e1 one[]{1}; e3 = Mul up e2; g = Mul e3 half[]{0.5};"

static qn_model *block(const char *gelu) {
    // clang-format off
    return qn_test_model(qn_test_format("input x[?,5,8];" NORM(n, x) HEADS(q, "0,2,1,3") HEADS(k, "0,2,3,1") HEADS(v, "0,2,1,3")
        "qs = Mul qt factor[]{0.5}; scores = MatMul qs kt; masked = Add scores mask[5]{0,0,0,0,-1e9}; p = Softmax masked;"
        "mixed = MatMul p vt; mt = Transpose mixed perm=0,2,1,3; joined = Reshape mt tokens{0,5,8};"
        LINEAR(out, joined, 8, 8) "first = Add out x;" NORM(m, first) LINEAR(up, m, 8, 16) "%s"
        LINEAR(down, g, 16, 8) "second = Add down first;" NORM(last, second)
        "flat = Flatten last; y = Gemm flat head[3,40] transB=1", gelu));
    // clang-format on
}

static const char *arithmetic_of(const qn_result *description, const char *name) {
    for (int i = 0; i < qn_result_number(description, "layers"); i++)
        if (strcmp(qn_result_text(description, qn_test_format("layers.%d.name", i)), name) == 0)
            return qn_result_text(description, qn_test_format("layers.%d.arithmetic", i));
    return "absent";
}

static int count_layers(const qn_result *description, const char *op) {
    int count = 0;
    for (int i = 0; i < qn_result_number(description, "layers"); i++)
        count += strcmp(qn_result_text(description, qn_test_format("layers.%d.op", i)), op) == 0;
    return count;
}

static void check_block(const char *device_name, const qn_model *model, const char *options, int tables) {
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_classes("x[6,5,8]", 3);
    const qn_model *prepared = qn_test_calibrated(context, model, data, options), *int8 = qn_test_exported(prepared);
    const qn_result *description = qn_test_inspect(int8);
    CHECK_EQ(count_layers(description, "QGemm"), 7);
    CHECK_EQ(count_layers(description, "QMatMul"), 2);
    CHECK_EQ(count_layers(description, "Lookup"), tables);
    CHECK_CONTAINS(arithmetic_of(description, "/qs"), "absent");
    for (char **name = qn_test_split("/n /masked /p /first /m /second /last", " "); *name; name++)
        CHECK_CONTAINS(arithmetic_of(description, *name), "float");
    CHECK_NEAR(qn_test_relative_gap(qn_test_read(context, int8, data, "y"), qn_test_read(context, model, data, "y")), 0,
               0.04);

    qn_result *report = NULL;
    const qn_model *trained = qn_test_trained(&report, context, prepared, data, "steps=4 batch=6 lr=0.01");
    CHECK(qn_result_number(report, "last_loss") < qn_result_number(report, "first_loss"));
    const qn_result *verdict =
        qn_test_verify(context, trained, qn_test_exported(trained), data, "batch=6 ref-samples=2");
    CHECK_NUMBER(verdict, "ok", 1);
    CHECK_NUMBER(verdict, "freeze.loss_gap", 0);
    CHECK_NUMBER(verdict, "layers.headroom", 9);
}

QN_DEVICE_TEST(Attention, RunsOnIntegersTrainsAndVerifies) { check_block(device_name, block("g = Gelu up;"), "", 1); }

QN_TEST(Attention, AGeluSpelledOutIsOneTableToo) { check_block("cpu", block(GELU_BY_ERF), "", 1); }

QN_TEST(Attention, SuitsTheOtherTargets) {
    check_block("cpu", block("g = Gelu up;"), "target=tensorrt", 0);
    check_block("cpu", block("g = Gelu up;"), "target=openvino", 0);
}

static double least_covered(const char *function) {
    const qn_model *model =
        qn_test_model(qn_test_format("input x[?,2,1]; up = MatMul x w[1,1]{1}; %s y = MatMul g v[1,1]{1}", function));
    const qn_data *data = qn_test_data("x[2,2,1]{-50,1,2,-3}");
    qn_context *context = qn_test_context("cpu");
    return qn_tensor_get(
        qn_test_read(context, qn_test_calibrated(context, model, data, "calibrator=minmax"), data, "up"), 0);
}

QN_TEST(Attention, NoCodesAreSpentWhereAGeluIsFlat) {
    const double least = least_covered("g = Gelu up;"), gelu = least * erfc(-least / sqrt(2)) / 2;
    CHECK(least > -5 && fabs(gelu) < 2.0 / 255 / 5); /* of samples down to -50; a fifth of the result's step */
    CHECK_NEAR(least_covered(GELU_BY_ERF), least, 0.02);
    const char *gate = "e0 = Mul root[]{0.70710678} up; e1 = Erf e0; e2 = Add one[]{1} e1;";
    CHECK_NEAR(least_covered(qn_test_format("%s h = Mul up half[]{0.5}; g = Mul h e2;", gate)), least, 0.02);
    CHECK_NEAR(least_covered(qn_test_format("%s h = Mul e2 half[]{0.5}; g = Mul h up;", gate)), least, 0.02);
    CHECK_NEAR(least_covered(qn_test_format("%s h = Mul up e2; g = Add h up;", gate)), -50, 0.3);
    CHECK_NEAR(least_covered("e0 = Div up root[]{1.4142135}; e1 = Erf e0; g = Mul up e1;"), -50, 0.3);
    CHECK_NEAR(least_covered("e = Gelu up; g = Add e up;"), -50, 0.3);
}

QN_TEST(Attention, ANormalizationSpelledOutKeepsItsInputInFloat) {
    const qn_model *model = qn_test_model("input x[?,5,8];" LINEAR(
        a, x, 8, 8) "sum = Add a x; mean = ReduceMean sum last{-1};"
                    "d = Sub sum mean; square = Pow d two[]{2}; variance = ReduceMean square last; deviation = Sqrt "
                    "variance; n = Div d deviation;" LINEAR(y, n, 8, 8));
    const qn_model *prepared = qn_test_apply(model, "prepare", "");
    CHECK_EQ(qn_test_count_nodes(prepared, "GlobalAveragePool"), 0);
    for (char **name = qn_test_split("a sum d", " "); *name; name++)
        CHECK(strcmp(qn_graph_find(prepared->graph, *name)->producer->op_type, "FakeQuant") != 0);
}
