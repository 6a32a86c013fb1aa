/* Hard-swish and hard-sigmoid after a layer become operators that ONNX Runtime has integer kernels for. */
#include "harness/compiled.h"
#include "passes/quantize/quantizers.h"
#include "quant/stage.h"

#define CONV "c = Conv x w[4,2,1,1]*4 b[4];"
#define RELU6 "s = Add c three[]{3}; r = Clip s zero[]{0} six[]{6};"
#define NEXT "; y = Conv h v[2,4,1,1]"
#define PADDED "; y = Conv h v[2,4,3,3] pads=1,1,1,1"
#define SWISH "QConv QAdd QMul QConv"

static const struct {
    const char *body, *runs_as;
} cases[] = {
    {CONV "h = HardSwish c" NEXT, SWISH},
    {CONV "g = HardSigmoid c alpha=0.16666667; h = Mul g c" NEXT, SWISH},
    {CONV RELU6 "m = Mul c r; h = Div m six" NEXT, SWISH},
    {CONV RELU6 "g = Mul r sixth[1]{0.16666667}; h = Mul c g" NEXT, SWISH},
    {"k = Conv x w[4,2,1,1]*4; c = BatchNormalization k g[4] t[4] mean[4] var[4]+; h = HardSwish c" NEXT, SWISH},
    {CONV "h = HardSigmoid c" NEXT, "QConv QConv"},
    {"c = Conv x w[4,2,1,1]*4; h = HardSigmoid c alpha=1 beta=0.25" NEXT, "QConv QConv"},
    {CONV "r = Relu c; h = Mul r f[]{3}" PADDED, "QConv QConv"},
    /* PP-LCNet's learned factor and shift. The shift does not reach padding. */
    {CONV "a = HardSwish c; m = Mul f[1]{0.4} a; h = Add m t[1]{0.3}" NEXT, SWISH},
    {CONV "a = HardSwish c; m = Mul f[1]{0.4} a; h = Add m t[1]{0.3}" PADDED, "QConv QAdd QMul QAdd QConv"},
    {CONV "a = HardSwish c; h = Mul f[1]{-2} a" PADDED, SWISH},
    /* Another reader needs the layer's result as it is, and a falling ramp has no root. */
    {CONV "a = HardSwish c; h = Add a c" NEXT, "QConv Lookup QConv"},
    {CONV "h = HardSigmoid c alpha=-0.2" NEXT, "QConv Lookup QConv"},
};

static const qn_model *model_of(const char *body) {
    return qn_test_model(qn_test_format("input x[?,2,4,4]; %s", body));
}

QN_TEST(HardActivations, KeepTheirFloatResults) {
    qn_context *context = qn_test_context("ref");
    const qn_data *data = qn_test_data("x[3,2,4,4]*2");
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        const qn_model *model = model_of(cases[i].body), *prepared = qn_test_apply(model, "prepare", "");
        CHECK_OK(qn_bypass_quantizers(prepared->graph));
        qn_graph_drop_dead(prepared->graph);
        qn_stage_set(prepared->graph, QN_STAGE_FLOAT);
        const double gap =
            qn_test_relative_gap(qn_test_read(context, prepared, data, "y"), qn_test_read(context, model, data, "y"));
        CHECK_THAT(gap < 1e-6, "%s is off by %g", cases[i].body, gap);
    }
}

QN_TEST(HardActivations, RunOnIntegerKernelsAsTheyWereTrained) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[8,2,4,4]*2");
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        const qn_model *calibrated = qn_test_calibrated(context, model_of(cases[i].body), data, "");
        const qn_model *trained = qn_test_trained(NULL, context, calibrated, data, "steps=2 batch=4");
        const qn_model *exported = qn_test_exported(trained);
        const char *ops = qn_test_program_ops(qn_test_run_program(context, exported, data, false));
        CHECK_THAT(strstr(ops, cases[i].runs_as), "%s runs as %s", cases[i].body, ops);
        CHECK_NUMBER(qn_test_verify(context, trained, exported, data, ""), "ok", 1);
    }
}

QN_TEST(HardActivations, StayWhereTheyWillNotRunOnCodes) {
    static const char *const options[] = {"skip=/h", "skip=/c", "op-types=Conv", "target=tensorrt"};
    const qn_model *model = model_of(cases[0].body);
    for (int i = 0; i < QN_COUNTOF(options); i++)
        CHECK_EQ(qn_test_count_nodes(qn_test_apply(model, "prepare", options[i]), "HardSwish"), 1);
    CHECK_EQ(qn_test_count_nodes(qn_test_apply(model_of(CONV "y = HardSwish c"), "prepare", ""), "HardSwish"), 1);
}
