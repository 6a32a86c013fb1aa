/* Weights in groups, with float activations: placement, training, freezing and export. */
#include <math.h>

#include "harness/jobs.h"
#include "quant/groups.h"
#include "quant/stage.h"

#define IN_GROUPS "activations=float weight-bits=4 group-size=16"

/* Neither length is a multiple of the group. */
static qn_model *perceptron(void) {
    return qn_test_model("input x[?,3,20]; a = MatMul x w[20,35]; b = Add a bias[35]; r = Relu b; f = Flatten r;"
                         "y = Gemm f v[4,105] c[4] transB=1");
}

static qn_quantizer quantizer_of(const qn_model *model, const char *layer) {
    const qn_node *node = qn_test_node(model, layer)->in[1]->producer;
    CHECK(qn_is_grouped(node));
    return qn_quantizer_get(node);
}

QN_TEST(WeightOnly, QuantizesNothingButTheWeightsOfProducts) {
    const qn_model *model =
        qn_test_model("input x[?,2,4,4]; c = Conv x k[2,2,1,1]; f = Flatten c; a = MatMul f u[32,20];"
                      "b = MatMul a v[20,20]; y = MatMul b w[20,3]");
    const qn_model *prepared = qn_test_apply(model, "prepare", IN_GROUPS " skip=/b layer-weight-bits=/y=8");
    CHECK(qn_test_count_nodes(prepared, "FakeQuant") == 2);
    CHECK(qn_stage_of(prepared->graph) == QN_STAGE_CALIBRATED);
    CHECK(qn_activations_of(prepared->graph) == QN_ACTIVATIONS_FLOAT);
    CHECK(quantizer_of(prepared, "/a").bounds.qmax == 15 && quantizer_of(prepared, "/a").block_size == 16);
    CHECK(quantizer_of(prepared, "/y").bounds.qmax == 255);
    CHECK(quantizer_of(qn_test_apply(model, "prepare", "activations=float"), "/b").block_size == 32);
}

QN_TEST(WeightOnly, GridsSpanEachGroupAndZero) {
    const qn_model *prepared = qn_test_apply(
        qn_test_model("input x[?,17]; y = Gemm x w[1,17]{-1,0.1,0.9,6.5,0,0,0,0,0,0,0,0,0,0,0,0,30} transB=1"),
        "prepare", IN_GROUPS);
    const qn_tensor *scale = qn_test_initializer(prepared, "w.scale"),
                    *zero = qn_test_initializer(prepared, "w.zero_point");
    CHECK(fabs(qn_tensor_get(scale, 0) - 0.5) < 1e-7 && qn_tensor_get(zero, 0) == 2);
    CHECK(qn_tensor_get(scale, 1) == 2 && qn_tensor_get(zero, 1) == 0);
}

QN_TEST(WeightOnly, RefusesWhatItCannotExport) {
    static const char *const refusals[][2] = {
        {"activations=float weight-bits=3", "4 or 8 bits, not 3"},
        {"activations=float layer-weight-bits=/y=6", "4 or 8 bits, not 6"},
        {"activations=float group-size=48", "a power of two from 16 to 256"},
        {"activations=float act-bits=4", "act-bits needs static activations"},
        {"activations=float skip=/", "nothing to quantize"},
        {"activations=float target=openvino", "weight-only quantization needs the target 'ort'"},
        {"group-size=32", "group-size needs float activations"},
    };
    for (int i = 0; i < QN_COUNTOF(refusals); i++) {
        CHECK(qn_model_apply(perceptron(), "prepare", qn_test_options(refusals[i][0])) != QN_OK);
        CHECK_CONTAINS(qn_last_error(), refusals[i][1]);
    }
}

QN_DEVICE_TEST(WeightOnly, ExportComputesWhatWasTrained) {
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_classes("x[16,3,20]", 4);
    const qn_model *prepared = qn_test_apply(perceptron(), "prepare", IN_GROUPS);
    const qn_model *trained = qn_test_trained(NULL, context, prepared, data, "steps=8 batch=8 lr=0.01");
    const qn_model *exported = qn_test_exported(trained);
    CHECK(qn_result_number(qn_test_evaluate(context, trained, data, ""), "loss") <
          0.7 * qn_result_number(qn_test_evaluate(context, prepared, data, ""), "loss"));
    CHECK(!qn_tensor_equal(qn_test_initializer(trained, "v"), qn_test_initializer(prepared, "v")));
    CHECK(!qn_tensor_equal(qn_test_initializer(trained, "v.scale"), qn_test_initializer(prepared, "v.scale")));
    CHECK(qn_tensor_equal(qn_test_initializer(trained, "v.zero_point"), qn_test_initializer(prepared, "v.zero_point")));
    CHECK(qn_test_count_nodes(exported, "MatMulNBits") == 2 && qn_test_count_nodes(exported, "Reshape") == 0);
    CHECK(qn_stage_of(exported->graph) == QN_STAGE_QDQ);
    const qn_data *inputs = qn_test_data("x[5,3,20]");
    const qn_tensor *y = qn_test_read(context, trained, inputs, "y");
    CHECK(qn_tensor_equal(qn_test_read(context, exported, inputs, "y"), y));
    CHECK(qn_tensor_equal(qn_test_read(context, qn_test_apply(trained, "freeze", ""), inputs, "y"), y));
}

QN_DEVICE_TEST(WeightOnly, GradientsOfWeightsReadTheRoundedInput) {
    const qn_model *prepared =
        qn_test_apply(qn_test_model("input x[?,3]; y = Gemm x w[2,3] transB=1"), "prepare", "activations=float");
    const qn_data *data = qn_test_data("x[2,3]{1,0.003,0.5} labels:int64[2]{1}");
    const qn_model *trained =
        qn_test_trained(NULL, qn_test_context(device_name), prepared, data, "steps=1 lr=0.1 optimizer=sgd");
    const qn_tensor *before = qn_test_initializer(prepared, "w"), *after = qn_test_initializer(trained, "w");
    for (int i = 0; i < 6; i++) CHECK((qn_tensor_get(after, i) == qn_tensor_get(before, i)) == (i % 3 == 1));
}
