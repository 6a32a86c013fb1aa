/* Constant factors and addends after a layer move into its parameters, where that costs no accuracy. */
#include "harness/jobs.h"
#include "passes/quantize/quantizers.h"
#include "quant/stage.h"

#define CONV "c = Conv x w[4,2,1,1] b[4];"
#define NEXT "; y = Conv m v[2,4,1,1]"

static const struct {
    const char *body;
    int maps_left;
} cases[] = {
    {"c = Conv x w[4,2,1,1]; s = Mul c f[1,4,1,1]*3; m = Add t[4,1,1]*1 s" NEXT, 0},
    {CONV "s = Sub c t[]{0.5}; m = Div s f[4,1,1]+" NEXT, 0},
    {"c = ConvTranspose x w[2,2,2,2] group=2; s = Add c t[4,1,1]*1; m = Mul s f[4,1,1]*3" NEXT, 0},
    {"r = Flatten x; g = Gemm r w[5,32] transB=1; m = Mul g f[5]*3; y = Gemm m v[2,5] transB=1", 0},
    {CONV "r = Tanh c; d = Div r six[]{6}; s = Mul f[1]{3} d; m = Tanh s" NEXT, 1},
    {CONV "s = Mul c one[]{1}; g = Sigmoid s; m = Mul c g" NEXT, 1},
    /* Before a layer, except a shift before padding, and one that may centre a float tensor. */
    {CONV "r = Tanh c; s = Add r t[]{0.5}; m = Div s six[]{6}" NEXT, 0},
    {CONV "r = Tanh c; m = Add r t[]{0.5}; y = Conv m v[2,4,3,3] pads=1,1,1,1", 1},
    {"s = Add x t[]{0.5}; y = Conv s w[4,2,1,1]", 1},
    {"c = Conv x w[4,2,1,1]; s = Add c t[4,1,1]*1; y = Mul s f[]{640}", 0},
    /* Along the width, from the other side, beside another reader, and a mask. */
    {CONV "m = Mul c f[4]" NEXT, 1},
    {CONV "m = Sub t[4,1,1]*1 c" NEXT, 1},
    {CONV "s = Mul c f[4,1,1]*1; m = Add s c" NEXT, 2},
    {CONV "m = Add c t[4,1,1]{0,0,0,-1e9}" NEXT, 1},
    /* One scale cannot hold both boxes and scores. */
    {CONV "y = Mul c f[4,1,1]{640,640,1,1}", 1},
    {CONV "y = Add c t[4,1,1]{640,640,0,0}", 1},
};

QN_TEST(ConstantMaps, AreFoldedWithoutChangingTheFloatResults) {
    qn_context *context = qn_test_context("ref");
    const qn_data *data = qn_test_data("x[3,2,4,4]");
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        const qn_model *model = qn_test_model(qn_test_format("input x[?,2,4,4]; %s", cases[i].body));
        const qn_model *prepared = qn_test_apply(model, "prepare", "");
        CHECK_OK(qn_bypass_quantizers(prepared->graph));
        qn_graph_drop_dead(prepared->graph);
        qn_stage_set(prepared->graph, QN_STAGE_FLOAT);
        int maps = 0;
        for (char **op = qn_test_split("Add Sub Mul Div", " "); *op; op++) maps += qn_test_count_nodes(prepared, *op);
        CHECK_THAT(maps == cases[i].maps_left, "%s: %d are left", cases[i].body, maps);
        CHECK_NEAR(
            qn_test_relative_gap(qn_test_read(context, prepared, data, "y"), qn_test_read(context, model, data, "y")),
            0, 1e-6);
    }
}

QN_TEST(ConstantMaps, StayWhereTheyAreSkipped) {
    const qn_model *model = qn_test_model("input x[?,2,4,4];" CONV "m = Mul c f[4,1,1]*3" NEXT);
    CHECK(qn_test_node(qn_test_apply(model, "prepare", "skip=/m"), "/m")->op == &qn_op_mul);
}
