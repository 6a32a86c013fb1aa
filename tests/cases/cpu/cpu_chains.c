/* A recorded run of the cpu back end must leave what its calls leave one by one. */
#include "harness/compiled.h"

/* Returns how many calls ran within another. */
static size_t check_chains(const char *nodes) {
    const qn_model *model = qn_test_model(qn_test_format("input x[?,8,20,20]; %s", nodes));
    qn_context *context = qn_test_context("cpu");
    qn_program *program = qn_test_run_program(context, model, qn_test_data("x[3,8,20,20]"), true);
    const qn_tensor *recorded = qn_test_program_tensor(program, "y");
    for (size_t i = 0; i < qn_plan_node_count(program->plan); i++) CHECK_OK(qn_plan_run_node(program->plan, i));
    CHECK_THAT(qn_tensor_equal(recorded, qn_test_program_tensor(program, "y")), "%s", nodes);
    const qn_sequence *sequence = qn_test_recorded_sequence(program->plan, context->device);
    return sequence->count - sequence->launches;
}

#define PADDED_CONV(name, x) #name " = Conv " #x " " #name ".w[8,8,3,3] pads=1,1,1,1; "

QN_TEST(CpuChain, TakesActivationsAndResiduals) {
    CHECK_EQ(check_chains(PADDED_CONV(a, x) "r = Relu a; " PADDED_CONV(b, r) "s = Sigmoid b; " PADDED_CONV(
                 c, s) "t = Add c r; u = Relu t; y = GlobalAveragePool u"),
             4);
}

QN_TEST(CpuChain, LeavesWhatWouldOverwriteTheLeadersInput) {
    CHECK_EQ(check_chains(PADDED_CONV(a, x) PADDED_CONV(b, a) "s = Add a b; y = GlobalAveragePool s"), 0);
}

#define CODES_OF_TANH(of) "r = Tanh " #of "; y = QuantizeLinear r t[]{0.01} p:uint8[]{0}"
/* Keeps the quantize before it from taking the dequantize into its own chain. */
#define POOLED_CODES                                                                                                   \
    "u = QuantizeLinear x s[]{0.02} o:uint8[]{100}; q = MaxPool u kernel_shape=1,2 pads=0,0,0,1; "                     \
    "d = DequantizeLinear q s o; "

QN_TEST(CpuChain, LetsAConvolutionStageCodes) {
    static const char *const convs[] = {
        "w[24,8,1,1] b[24]",       "w[16,8,3,3] pads=1,1,1,1",        "w[16,8,3,2]",
        "w[16,8,1,1] strides=2,2", "w[8,1,3,3] group=8 pads=1,1,1,1", "w[40,8,3,3] strides=3,2 dilations=2,1"};
    for (int i = 0; i < QN_COUNTOF(convs); i++) {
        CHECK_EQ(check_chains(qn_test_format(POOLED_CODES "a = Conv d %s; " CODES_OF_TANH(a), convs[i])), 3);
        CHECK_EQ(check_chains(qn_test_format(POOLED_CODES "a = Conv d %s; y = GlobalAveragePool a", convs[i])), 1);
    }
}

QN_TEST(CpuChain, WritesWhatIsReadAfterIt) {
    CHECK_EQ(check_chains(POOLED_CODES PADDED_CONV(a, d) "y = Add a d"), 1);
    CHECK_EQ(check_chains(PADDED_CONV(a, x) "g = Sigmoid a; " PADDED_CONV(b, g) "y = Add a b"), 1);
}

QN_TEST(CpuChain, TakesBroadcasts) {
    CHECK_EQ(check_chains("a = Tanh x; s = Mul a gains[8,1,1]; y = Add s shifts[20]"), 2);
}

QN_TEST(CpuChain, TakesRowsWithTheirNeighbours) {
    CHECK_EQ(check_chains("a = Mul x half[]{0.5}; s = Softmax a; p = Mul s x; t = ReduceSum p last:int64[1]{-1}; "
                          "d = Sub x t; n = LayerNormalization d gamma[20]; y = Mul n s"),
             6);
}

QN_TEST(CpuChain, EndsWhereAnElementNeedsOthers) {
    CHECK_EQ(check_chains("a = Sigmoid x; t = Transpose a perm=0,2,1,3; y = Tanh t"), 1);
    CHECK_EQ(check_chains("a = Sigmoid x; t = ReduceSum a first:int64[1]{0}; y = Sub a t"), 0);
}

QN_TEST(CpuChain, HasMoreValuesThanBuffers) {
    CHECK(check_chains("a = Exp x; b = Tanh a; c = Erf b; d = Sqrt c; e = Sigmoid d; f = Neg e; g = Mul f f; "
                       "h = Add g a; i = Add h b; j = Add i c; k = Add j d; l = Add k e; y = Add l f") >= 11);
}

static qn_context *context_without_chains(void) {
    qn_context *context = qn_test_context("cpu");
    static qn_device_ops unrecorded;
    unrecorded = *context->device->ops;
    unrecorded.record = NULL;
    context->device->ops = &unrecorded;
    return context;
}

QN_TEST(CpuChain, TrainsABlockOfATransformerAsSeparateCallsDo) {
    const qn_model *model = qn_test_model(
        "input x[?,37,24]; n = LayerNormalization x gamma[24] beta[24]; q = MatMul n wq[24,24]; "
        "k = MatMul n wk[24,24]; kt = Transpose k perm=0,2,1; s = MatMul q kt; scaled = Mul s root[]{0.2}; "
        "p = Softmax scaled; o = MatMul p n; r = Add x o; m = LayerNormalization r gamma2[24]; "
        "u = MatMul m up[24,64]; g = Gelu u; d = MatMul g down[64,24]; z = Add r d; f = Flatten z; "
        "y = Gemm f head[888,4]");
    const qn_data *data = qn_test_classes("x[32,37,24]", 4);
    qn_context *chained = qn_test_context("cpu"), *separate = context_without_chains();
    const qn_model *forms[] = {model, qn_test_calibrated(chained, model, data, "calibrator=minmax")};
    for (int i = 0; i < QN_COUNTOF(forms); i++)
        CHECK(qn_test_same_model(qn_test_trained(NULL, chained, forms[i], data, "steps=2 batch=32"),
                                 qn_test_trained(NULL, separate, forms[i], data, "steps=2 batch=32")));
}

QN_TEST(CpuChain, CalibratesAsSeparateCallsDo) {
    qn_context *chained = qn_test_context("cpu"), *separate = context_without_chains();
    const qn_model *model = qn_test_model("input x[?,8,20,20]; " PADDED_CONV(a, x) "r = Relu a; " PADDED_CONV(b, r)
                                              PADDED_CONV(c, b) "s = Add c r; t = Relu s; y = GlobalAveragePool t");
    const qn_data *data = qn_test_data("x[12,8,20,20]");
    const qn_model *expected = qn_test_calibrated(separate, model, data, "batch=4 calibrator=minmax");
    CHECK(qn_test_same_model(qn_test_calibrated(chained, model, data, "batch=4 calibrator=minmax"), expected));
}
