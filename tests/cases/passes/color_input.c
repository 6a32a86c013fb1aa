/* The ort export gives a small convolution of a colour image a fourth input channel, which loading takes away again. */
#include "harness/jobs.h"

static const qn_model *calibrated_conv(qn_context *context, const qn_data *data, const char *weights) {
    const qn_model *model = qn_test_model(qn_test_format("input x[?,3,6,6]; y = Conv x w[%s] pads=1,1,1,1", weights));
    return qn_test_calibrated(context, model, data, "");
}

QN_TEST(ColorInput, IsWidenedOnlyWhereThatIsFaster) {
    static const struct {
        const char *weights;
        int gathers;
    } cases[] = {{"16,3,3,3", 1}, {"24,3,1,2", 1}, {"8,3,3,3", 0}, {"20,3,3,3", 0}, {"16,3,5,5", 0}};
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[4,3,6,6]");
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        const qn_model *calibrated = calibrated_conv(context, data, cases[i].weights);
        const qn_model *exported = qn_test_exported(calibrated);
        CHECK_EQ(qn_test_count_nodes(exported, "Gather"), cases[i].gathers);
        CHECK_EQ(qn_test_count_nodes(qn_test_apply(exported, "prepare", ""), "Gather"), 0);
        CHECK_NUMBER(qn_test_verify(context, calibrated, exported, data, ""), "ok", 1);
    }
}

QN_TEST(ColorInput, StaysWideIfBothCopiesHaveWeights) {
    enum { TAPS = 9, SPARE_OF_FIRST_TAP = 2 * TAPS };
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[4,3,6,6]");
    const qn_model *calibrated = calibrated_conv(context, data, "16,3,3,3"), *exported = qn_test_exported(calibrated);
    const qn_tensor *before = qn_test_read(context, exported, data, "y");
    int8_t *codes = qn_test_initializer(exported, "w.quantized.codes")->values;
    CHECK_EQ(codes[SPARE_OF_FIRST_TAP], 0);
    codes[SPARE_OF_FIRST_TAP] = 40;
    CHECK(!qn_tensor_equal(qn_test_read(context, exported, data, "y"), before));
    CHECK_NUMBER(qn_test_verify(context, calibrated, exported, data, ""), "freeze.ok", 0);
}
