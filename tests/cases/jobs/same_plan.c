/* The proof that two plans are one holds only where it is true, and then spares the prepared model's runs. */
#include "jobs/verify/same_plan.h"

#include "harness/compiled.h"
#include "harness/program.h"

static qn_program *plan_of(qn_context *context, const char *model, const char *inputs) {
    return qn_test_run_program(context, qn_test_model(model), qn_test_data(inputs), false);
}

static bool are_same(const qn_program *first, const qn_program *second) {
    bool same = false, reversed = false;
    CHECK_OK(qn_have_same_plan(&same, first, second));
    CHECK_OK(qn_have_same_plan(&reversed, second, first));
    CHECK_EQ(same, reversed);
    return same;
}

static bool have_same_plan(const char *device_name, const char *first, const char *second) {
    qn_context *context = qn_test_context(device_name);
    const char *model = "input x[2,4]; input z[2,4]; %s", *inputs = "x[2,4] z[2,4]";
    return are_same(plan_of(context, qn_test_format(model, first), inputs),
                    plan_of(context, qn_test_format(model, second), inputs));
}

QN_DEVICE_TEST(SamePlan, ComparesConstantsByTheirBytesHoweverTheyCameAbout) {
    const char *stored = "a = Sub x z; y = Mul a c[4]{1,2,3,0}";
    CHECK(have_same_plan(device_name, stored, "c = Neg d[4]{-1,-2,-3,-0}; other = Sub x z; y = Mul other c"));
    CHECK(!have_same_plan(device_name, stored, "c = Neg d[4]{-1,-2,-3,0}; a = Sub x z; y = Mul a c"));
    CHECK(!have_same_plan(device_name, stored, "a = Sub x z; y = Mul a c[4]{1,2,3.0000003,0}"));
}

QN_TEST(SamePlan, FailsForEachKindOfDifference) {
#define TWO "a = Exp x; b = Exp z; "
#define SLICE(from, to) "y = Slice x from:int64[1]{" #from "} to:int64[1]{" #to "} axis:int64[1]{1}"
    static const char *const pairs[][2] = {
        {"y = Softmax x", "y = Sigmoid x"},                                   /* the kernel */
        {"y = LeakyRelu x alpha=0.25", "y = LeakyRelu x alpha=0.26"},         /* a parameter */
        {"y = Sub x z", "y = Sub z x"},                                       /* which input is read */
        {TWO "y = Sub a b", TWO "y = Sub b a"},                               /* which result is read */
        {TWO "c = Sub a b; y = Sub c a", TWO "c = Sub a b; y = Sub c c"},     /* one result for two */
        {SLICE(0, 2), SLICE(1, 3)},                                           /* where in a value */
        {"y = Sub x z", "y = Sub x c[2,4]"},                                  /* a constant for an input */
        {"y = Gemm x w[4,1]{1,2,3,4}", "y = Gemm x w[4,1]{1,2,3,4} c[1]{1}"}, /* an optional operand */
        {"y = Exp x", "a = Exp x; y = Exp a"},                                /* a further call */
        {"y = Exp x", "u = Exp x"},                                           /* an output's name */
        {"y = Exp x", "a = Exp x; y = Reshape a shape{4,2}"},                 /* its shape */
        {"y = Exp x; u = Exp z; output y; output u", "u = Exp x; y = Exp z; output y; output u"}, /* its source */
        {"y = Exp x; output y", "y = Exp x; u = Identity y; output y; output u"},                 /* their number */
    };
    for (int i = 0; i < QN_COUNTOF(pairs); i++) {
        CHECK_THAT(have_same_plan("cpu", pairs[i][0], pairs[i][0]), "%s", pairs[i][0]);
        CHECK_THAT(!have_same_plan("cpu", pairs[i][0], pairs[i][1]), "%s", pairs[i][1]);
    }
}

QN_TEST(SamePlan, FailsForInputsThatAreFedOtherwise) {
    qn_context *context = qn_test_context("cpu");
    const char *model = "input x[1,4]; y = Flatten x axis=0";
    const qn_program *first = plan_of(context, model, "x[1,4]");
    CHECK(are_same(first, plan_of(context, model, "x[1,4]")));
    CHECK(!are_same(first, plan_of(context, "input v[1,4]; y = Flatten v axis=0", "v[1,4]")));
    CHECK(!are_same(first, plan_of(context, "input x[2,2]; y = Flatten x axis=0", "x[2,2]")));
    CHECK(!are_same(first, plan_of(qn_test_context("ref"), model, "x[1,4]")));
}

typedef struct subject {
    qn_context *context;
    qn_data *data;
    qn_model *prepared, *int8;
} subject;

/* A ReLU6 on codes, and then a part in float, which only the last of 12 samples takes beyond 0.5. */
static subject quantize_net(void) {
    subject s = {.context = qn_test_context("cpu"), .data = qn_test_data("x[12,2]*0.01")};
    ((float *)qn_data_find(s.data, "x")->values)[23] = 1;
    const qn_model *model = qn_test_model("input x[?,2]; a = Gemm x v[2,2]{1,1,1,1}; r = Clip a low[]{0} high[]{6}; "
                                          "b = Gemm r w[2,2]{1,0,0,1}; y = Min b limit[]{2}");
    s.prepared = qn_test_calibrated(s.context, model, s.data, "calibrator=minmax");
    s.int8 = qn_test_exported(s.prepared);
    return s;
}

static const qn_result *verify(const subject *s, int ok, int same_plan, int run_samples) {
    const qn_result *result = qn_test_verify(s->context, s->prepared, s->int8, s->data, "batch=4");
    CHECK_NUMBER(result, "freeze.ok", ok);
    CHECK_NUMBER(result, "freeze.same_plan", same_plan);
    CHECK_NUMBER(result, "freeze.run_samples", run_samples);
    CHECK_NUMBER(result, "freeze.proved_samples", 12 - run_samples);
    return result;
}

QN_TEST(SamePlan, SparesAllButOneBatch) {
    const subject s = quantize_net();
    verify(&s, 1, 1, 4);
    CHECK_OK(qn_model_save(s.prepared, qn_test_temp_path("p.onnx")));
    CHECK_OK(qn_model_save(s.int8, qn_test_temp_path("q.onnx")));
    CHECK_OK(qn_data_save(s.data, qn_test_temp_path("d.npz")));
    CHECK_CONTAINS(qn_test_quench(0, "verify @p.onnx @q.onnx --data @d.npz --batch 4 --device cpu").out,
                   "the same plan proves it for 8 more samples");
}

QN_TEST(SamePlan, LeavesAllSamplesToBeRunWhereAConstantDiffers) {
    const subject s = quantize_net();
    float *limit = qn_test_node(s.int8, "/y")->in[1]->data->values;
    qn_tensor *own = NULL;
    CHECK_OK(qn_tensor_create(&own, QN_F32, 0, NULL, limit));
    qn_value_set_data(qn_test_node(s.int8, "/y")->in[1], qn_test_own_tensor(own));
    *(float *)own->values = 3;
    verify(&s, 1, 0, 12);
    *(float *)own->values = 0.5F;
    CHECK_CONTAINS(qn_result_text(verify(&s, 0, 0, 12), "freeze.cause"), "sample 11");
}

QN_TEST(SamePlan, TakesAClipThatCutsOffNoCodeForNone) {
    const subject s = quantize_net();
    QN_EACH_NODE (node, s.prepared->graph) {
        if (qn_get_float(node, "clip_max", 0) != 6) continue;
        const float scale = (float)qn_tensor_get(node->in[QN_IN_SCALE]->data, 0);
        qn_set_float(node, "clip_max", 254.6F * scale);
        verify(&s, 1, 1, 4);
        qn_set_float(node, "clip_max", 254.4F * scale);
        CHECK_CONTAINS(qn_result_text(verify(&s, 0, 0, 12), "freeze.cause"), "sample 11");
        return;
    }
    CHECK_THAT(false, "no quantizer has absorbed the clip");
}

static const qn_device_ops *sound_ops;

static qn_status launch_unrepeatably(qn_device *device, const qn_call *call, qn_mem workspace) {
    static int launches;
    QN_TRY(sound_ops->launch(device, call, workspace));
    if (call->kernel == QN_KERNEL_QCONV) *(uint8_t *)qn_mem_address(call->arg[QN_EPILOGUE_Y]) = (uint8_t)launches++;
    return QN_OK;
}

QN_TEST(SamePlan, IsNotBelievedOnADeviceThatDoesNotRepeatItself) {
    static qn_device_ops ops;
    const subject s = quantize_net();
    sound_ops = s.context->device->ops;
    ops = *sound_ops;
    ops.launch = launch_unrepeatably;
    ops.record = NULL;
    s.context->device->ops = &ops;
    verify(&s, 0, 1, 12);
}
