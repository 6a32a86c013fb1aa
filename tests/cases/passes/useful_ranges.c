/* Ranges that leave out what the next function ignores. */
#include "harness/jobs.h"

#define ALL 50

/* A layer whose result `c` spans -ALL to ALL, then `body`, which makes h of it, and another layer. */
static qn_model *calibrated_before(const char *body) {
    const qn_model *model = qn_test_model(
        qn_test_format("opset 20; input x[?,1,2,2]; c = Conv x w[1,1,1,1]{50}; %s; y = Conv h v[1,1,1,1]", body));
    return qn_test_calibrated(qn_test_context("cpu"), model, qn_test_data("x[2,1,2,2]{-1,1,0.01,-0.02,0.3}"),
                              "calibrator=minmax");
}

static void check_range(const qn_model *model, const char *body, double low, double high) {
    const qn_tensor *range = qn_test_initializer(model, "c.range");
    const double slack = (high - low) / 32;
    CHECK_THAT(fabs(qn_tensor_get(range, 0) - low) < slack && fabs(qn_tensor_get(range, 1) - high) < slack,
               "%s: the range is %g to %g", body, qn_tensor_get(range, 0), qn_tensor_get(range, 1));
}

QN_TEST(UsefulRanges, FollowFromTheFunctionHoweverItIsSpelled) {
    static const struct {
        const char *body;
        double low, high;
    } cases[] = {
        {"h = Gelu c", -3.6, ALL},
        {"d = Div c root[]{1.41421}; e = Erf d; a = Add e one[]{1}; m = Mul c a; h = Mul m half[]{0.5}", -3.6, ALL},
        {"s = Sigmoid c; h = Mul c s", -8.5, ALL},
        {"s = Softplus c; t = Tanh s; h = Mul c t", -8.5, ALL},
        {"h = Mish c", -8.5, ALL},
        {"h = Sigmoid c", -7.4, 7.4},
        {"n = Neg c; e = Exp n; a = Add e one[]{1}; h = Reciprocal a", -7.4, 7.4},
        {"t = Transpose c perm=0,1,3,2; h = Tanh t", -3.7, 3.7},
        {"p = MaxPool c kernel_shape=1,1; h = Elu p", -7, ALL},
        {"h = LeakyRelu c", -ALL, ALL},
        {"h = Sin c", -ALL, ALL},
        {"s = Sigmoid c; t = Transpose c perm=0,1,3,2; h = Mul s t", -ALL, ALL},
        {"s = Sigmoid c; h = Add s c", -ALL, ALL},
    };
    for (int i = 0; i < QN_COUNTOF(cases); i++)
        check_range(calibrated_before(cases[i].body), cases[i].body, cases[i].low, cases[i].high);
}

/* Beside its pole at 0 the rest of this function would look flat. */
QN_TEST(UsefulRanges, AreNotMisledByAPole) {
    const char *body = "a = Abs c; s = Add a tiny[]{1e-9}; r = Reciprocal s; h = Min r most[]{1e9}";
    const qn_model *model = qn_test_model(qn_test_format("input x[?,1,2,2]; c = Conv x w[1,1,1,1]{50}; %s", body));
    const qn_data *data = qn_test_data("x[2,1,2,2]{1,0.5,0.1}");
    check_range(qn_test_calibrated(qn_test_context("cpu"), model, data, "calibrator=minmax"), body, 0, ALL);
}

QN_TEST(UsefulRanges, HoldInTraining) {
    const qn_data *data = qn_test_data("x[2,1,2,2]{-1,1}");
    const qn_model *trained =
        qn_test_trained(NULL, qn_test_context("cpu"), calibrated_before("h = Tanh c"), data, "steps=20 lr=0");
    check_range(trained, "after training", -3.7, 3.7);
}
