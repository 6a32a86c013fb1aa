/* Chains of elementwise functions between quantizers become one table. */
#include "base/random.h"
#include "harness/codes.h"
#include "harness/compiled.h"
#include "harness/program.h"

/* `chain` leads from x to y. */
static qn_model *between_quantizers(const char *chain, uint64_t seed) {
    return qn_test_model(
        qn_test_format("input q:uint8[1,256]; x = DequantizeLinear q sx[]{%.9g} zx:uint8[]{%d}; %s; codes = "
                       "QuantizeLinear y sy[]{%.9g} zy:uint8[]{%d}",
                       qn_random_uniform(seed, 0, 0, 0.005F, 0.1F), (int)(qn_random_bits(seed, 1, 0) % 256), chain,
                       qn_random_uniform(seed, 2, 0, 0.002F, 0.03F), 20 + (int)(qn_random_bits(seed, 3, 0) % 200)));
}

QN_DEVICE_TEST(Tables, EqualTheFloatChainOnEveryCode) {
    static const char *const chains[] = {
        "y = Swish x",
        "s = Sigmoid x; y = Mul x s",
        "y = Sigmoid x",
        "y = Tanh x",
        "a = Abs x; y = Sub a x",
        "y = Gelu x",
        "y = Gelu x approximate=tanh",
        "y = HardSwish x",
        "y = Selu x",
        "y = Mish x",
        "y = Shrink x lambd=0.1",
        "y = Asinh x",
        "above = Greater x edge[]{0.05}; s = Sin x; m = Max s x; y = Where above m x",
        "y = LeakyRelu x alpha=0.2",
        "u = Div x root[]{1.41421356}; e = Erf u; p = Add e one[]{1}; m = Mul x p; y = Mul half[1,1]{0.5} m",
        "a = LeakyRelu x alpha=0.3; b = Tanh a; c = Clip b low[]{-0.2} high[]{0.9}; d = Swish c; y = Sub d a",
        "again = DequantizeLinear q sx zx; s = Sigmoid again; y = Mul x s",
    };
    qn_context *context = qn_test_context(device_name), *ref = qn_test_context("ref");
    const qn_data *codes = every_code();
    for (int i = 0; i < 5 * QN_COUNTOF(chains); i++) {
        const char *chain = chains[i % QN_COUNTOF(chains)];
        const qn_model *model = between_quantizers(chain, (uint64_t)i);
        qn_program *fused = qn_test_run_program(context, model, codes, false),
                   *unfused = qn_test_run_program(ref, model, codes, true);
        const qn_tensor *table = qn_test_program_tensor(fused, "codes");
        CHECK_THAT(strcmp(qn_test_program_ops(fused), "Lookup") == 0, "%s runs as %s", chain,
                   qn_test_program_ops(fused));
        CHECK(!strstr(qn_test_program_ops(unfused), "Lookup"));
        CHECK_THAT(qn_tensor_equal(table, qn_test_program_tensor(unfused, "codes")), "%s differs with seed %d", chain,
                   i);
        CHECK_THAT(qn_tensor_get(table, 0) != qn_tensor_get(table, 255), "%s is flat with seed %d", chain, i);
    }
}

/* As the ort target exports x * sigmoid(x). With two inputs, the same kernels run one after the other. */
QN_DEVICE_TEST(Tables, JoinQuantizedBranches) {
    static const char *const joins[] = {"Mul x s", "Mul s x", "Add s x"};
    qn_context *context = qn_test_context(device_name), *ref = qn_test_context("ref");
    qn_data *codes = every_code(), *twice = every_code();
    CHECK_OK(qn_data_add(twice, "copy", qn_data_find(codes, "q")));
    for (int i = 0; i < 5 * QN_COUNTOF(joins); i++) {
        const char *rest = qn_test_format("g = Sigmoid again; gq = QuantizeLinear g sg[]{0.00390625} zg:uint8[]{0};"
                                          "s = DequantizeLinear gq sg zg; y = %s",
                                          joins[i % QN_COUNTOF(joins)]);
        const char *of_one = qn_test_format("again = DequantizeLinear q sx zx; %s", rest);
        const char *of_two = qn_test_format("input copy:uint8[1,256]; again = DequantizeLinear copy sx zx; %s", rest);
        qn_program *fused = qn_test_run_program(context, between_quantizers(of_one, (uint64_t)i), codes, false),
                   *apart = qn_test_run_program(ref, between_quantizers(of_two, (uint64_t)i), twice, false);
        CHECK_THAT(strcmp(qn_test_program_ops(fused), "Lookup") == 0, "it runs as %s", qn_test_program_ops(fused));
        CHECK_CONTAINS(qn_test_program_ops(apart), "Lookup Q");
        CHECK(qn_tensor_equal(qn_test_program_tensor(fused, "codes"), qn_test_program_tensor(apart, "codes")));
    }
}

QN_TEST(Tables, AreNotMadeOfTwoTensorsOrOfValuesThatDifferByPlace) {
    static const char *const chains[] = {"s = Sigmoid x; y = Mul s gains[256]", "y = Softmax x",
                                         "y = Sub x offsets[2,1]",
                                         "t = Transpose q; other = DequantizeLinear t sx zx; y = Sub x other"};
    for (int i = 0; i < QN_COUNTOF(chains); i++) {
        const qn_program *program =
            qn_test_run_program(qn_test_context("ref"), between_quantizers(chains[i], 1), every_code(), false);
        CHECK_THAT(!strstr(qn_test_program_ops(program), "Lookup"), "%s became a table", chains[i]);
    }
}

static double gelu(double x) { return x * (1 + erf(x / sqrt(2))) / 2; }
static double gelu_by_tanh(double x) { return x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))) / 2; }

QN_DEVICE_TEST(Functions, AgreeWithTheMathLibrary) {
    static const struct {
        const char *op;
        double (*exact)(double),
            floor; /* errors count against the result's size, but at least against this times |x| */
    } functions[] = {{"Exp x", exp, 0},     {"Tanh x", tanh, 0}, {"Erf x", erf, 0},
                     {"Swish x", swish, 0}, {"Gelu x", gelu, 1}, {"Gelu x approximate=tanh", gelu_by_tanh, 1}};
    qn_context *context = qn_test_context(device_name);
    for (char **reach = qn_test_split("0.001 1 6 80", " "); *reach; reach++) {
        const qn_data *data = qn_test_data(qn_test_format("x[1,1000]*%s", *reach));
        for (int f = 0; f < QN_COUNTOF(functions); f++) {
            const qn_model *model = qn_test_model(qn_test_format("input x[1,1000]; y = %s", functions[f].op));
            const qn_tensor *y = qn_test_read(context, model, data, "y");
            for (int i = 0; i < 1000; i++) {
                const double x = qn_tensor_get(qn_data_find(data, "x"), i), expected = functions[f].exact(x);
                CHECK_THAT(fabs(qn_tensor_get(y, i) - expected) <=
                               1e-6 * fmax(fabs(expected), functions[f].floor * fabs(x)),
                           "%s of %.9g is %.9g, not %.9g", functions[f].op, x, qn_tensor_get(y, i), expected);
            }
        }
    }
}

QN_DEVICE_TEST(Tables, TrainAndVerifyForEitherTarget) {
    CHECK_OK(
        qn_model_save(qn_test_model("input x[?,6]; a = Gemm x u[6,8] ub[8]; b = Gelu a; c = Gemm b v[8,8]; d = Tanh c; "
                                    "e = Gemm d w[8,8]; f = LeakyRelu e; y = Gemm f head[8,4]"),
                      qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_classes("x[32,6]", 4), qn_test_temp_path("data.npz")));
    for (char **target = qn_test_split("ort nnpi", " "); *target; target++) {
        const qn_result *result = qn_test_quench_json(
            0, qn_test_format("quantize @net.onnx --data @data.npz -o @out.onnx --steps 20 --lr 0.02 "
                              "--target %s --device %s",
                              *target, device_name));
        CHECK_NUMBER(result, "verify.float", 0);
        CHECK_NUMBER(result, "verify.freeze.loss_gap", 0);
        CHECK(qn_result_number(result, "int8.loss") < 0.8 * qn_result_number(result, "float.loss"));
    }
}

QN_DEVICE_TEST(Tables, AreMadeOfAnOperatorWithoutAKernel) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *model = qn_test_model("input x[?,6]; a = Gemm x u[6,8]; b = Abs a; y = Gemm b head[8,4]");
    const qn_data *data = qn_test_classes("x[32,6]", 4), *inputs = qn_test_data("x[2,6]");
    const qn_model *calibrated = qn_test_calibrated(context, model, data, "");
    const qn_model *trained = qn_test_trained(NULL, context, calibrated, data, "steps=20 lr=0.02");
    const qn_model *exported = qn_test_exported(trained);
    CHECK_EQ(qn_test_count_nodes(exported, "Abs"), 1);
    CHECK_CONTAINS(qn_test_program_ops(qn_test_run_program(context, exported, inputs, false)), "QGemm Lookup QGemm");
    CHECK_NUMBER(qn_test_verify(context, trained, exported, data, ""), "freeze.loss_gap", 0);
    CHECK(qn_result_number(qn_test_evaluate(context, exported, data, ""), "loss") <
          0.8 * qn_result_number(qn_test_evaluate(context, model, data, ""), "loss"));
}

/* `chain` leads from a to b. Returns the operators of the fused step. */
static const char *check_gradient_through(qn_context *context, const char *chain) {
    const qn_model *model =
        qn_test_model(qn_test_format("input x[?,6]; a = Gemm x u[40,6] transB=1; %s; y = Gemm b head[40,4]", chain));
    const qn_model *calibrated = qn_test_calibrated(context, model, qn_test_data("x[4,6]"), "");
    const qn_model *step = qn_test_apply(calibrated, "differentiate", "");
    const qn_data *batch = qn_test_classes("x[16,6]", 4); /* exceeds the ranges, so that the masks count */
    qn_program *fused = qn_test_run_program(context, step, batch, false),
               *apart = qn_test_run_program(qn_test_context("ref"), step, batch, true);
    const double gap =
        qn_test_relative_gap(qn_test_program_tensor(fused, "u.grad"), qn_test_program_tensor(apart, "u.grad"));
    CHECK_THAT(gap < 1e-5, "the gradient through %s differs by %g", chain, gap);
    return qn_test_program_ops(fused);
}

QN_DEVICE_TEST(Tables, HaveATableOfSlopesForAGradient) {
    static const char *const chains[] = {
        "b = Gelu a",
        "b = Gelu a approximate=tanh",
        "b = Sigmoid a",
        "b = Tanh a",
        "b = Swish a",
        "v = Div a root[]{1.41421356}; e = Erf v; p = Add e one[]{1}; m = Mul a p; b = Mul m half[]{0.5}",
    };
    qn_context *context = qn_test_context(device_name);
    for (int i = 0; i < QN_COUNTOF(chains); i++) {
        const char *ops = check_gradient_through(context, chains[i]), *first = strstr(ops, "LookupGrad");
        CHECK_THAT(first && !strstr(first + 1, "LookupGrad") && strstr(first, "Mask") == first + strlen("LookupGrad "),
                   "%s runs as %s", chains[i], ops);
    }
}
