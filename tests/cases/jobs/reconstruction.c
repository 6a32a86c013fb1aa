/* Reconstruction: the algebra, the blocks, and what it does for a model. */
#include "harness/jobs.h"
#include "jobs/calibrate/reconstruct/layer_codes.h"
#include "jobs/calibrate/reconstruct/nearest_plane.h"
#include "jobs/calibrate/reconstruct/partition.h"
#include "passes/layer.h"
#include "passes/passes.h"

static void release_multiplier(void *multiplier) { qn_multiplier_release(multiplier); }

static qn_matrix matrix_of(const char *tensor) { return qn_matrix_of(qn_test_data(tensor)->arrays.item[0].tensor); }

/* Large enough to be split twice. */
QN_DEVICE_TEST(Reconstruction, FactorsMultiplyBackToTheSystem) {
    enum { N = 71, ALL = 74 };
    static qn_multiplier multiplier;
    const qn_matrix x = matrix_of("x[74,200]"), a = matrix_of("a[71,74]{0}"), u = matrix_of("u[71,74]{0}");
    multiplier = (qn_multiplier){.device = qn_test_context(device_name)->device};
    qn_test_own(&multiplier, release_multiplier);
    for (int i = 0; i < N; i++)
        for (int j = i; j < ALL; j++)
            for (int k = 0; k < x.columns; k++)
                qn_matrix_row(a, i)[j] += qn_matrix_row(x, i)[k] * qn_matrix_row(x, j)[k];
    memcpy(u.values, a.values, sizeof(float[N][ALL]));
    CHECK_OK(qn_factorize(&multiplier, u));
    for (int i = 0; i < N; i++)
        for (int j = i; j < ALL; j++) {
            double sum = 0;
            for (int k = 0; k <= i; k++) sum += qn_matrix_row(u, k)[i] * qn_matrix_row(u, k)[j];
            CHECK_NEAR(sum, qn_matrix_row(a, i)[j], 1e-3);
        }
}

static double error_of(qn_context *context, const qn_model *model, const qn_model *calibrated, const qn_data *data) {
    const char *name = model->graph->outputs.port[0].value->name;
    return qn_test_relative_gap(qn_test_read(context, qn_test_exported(calibrated), data, name),
                                qn_test_read(context, model, data, name));
}

/* The inputs are all equal, and every weight but the first is 0.4 of a step, which rounding to the nearest loses. */
QN_TEST(Reconstruction, KeepsTheSumOfWeightsThatSeeTheSameInput) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model("input x[?,1]; e = Expand x shape{1,11};"
                                          "y = Gemm e w[1,11]{7,.4,.4,.4,.4,.4,.4,.4,.4,.4,.4} transB=1");
    const qn_data *data = qn_test_data("x[64,1]");
    const char *options = "weight-bits=4 weight-range=observed bias-correction=false";
    CHECK_NEAR(error_of(context, model, qn_test_calibrated(context, model, data, options), data), 4.0 / 11, 0.01);
    const char *more = qn_test_format("%s reconstruct=layers", options);
    CHECK(error_of(context, model, qn_test_calibrated(context, model, data, more), data) < 0.02);
}

/* Neighbouring pixels and channels are alike, as in a photograph, only after the first layer. */
QN_TEST(Reconstruction, LowersTheErrorOfEveryKindOfLayerOnOtherSamples) {
    static const struct {
        const char *shape, *first, *layer;
    } nets[] = {
        {"2,9,8", "v[8,2,3,3]+", "Conv h w[6,8,3,2] b[6] strides=2,1 pads=1,0,2,1"},
        {"2,9,8", "v[8,2,3,3]+", "Conv h w[6,4,2,3] group=2 dilations=2,1 auto_pad=SAME_LOWER"},
        {"1,12,11", "v[8,1,7,7]{1}", "Conv h w[8,1,3,3] group=8 pads=1,1,1,1"},
        {"2,20", "v[8,2,3]+", "Conv h w[4,8,5] strides=3 pads=2,1"},
        {"2,5,4,4", "v[4,2,2,2,2]+", "Conv h w[3,4,2,3,2] pads=1,0,1,0,1,0"},
        {"2,5,5", "v[4,2,3,3]+", "Gemm f w[5,36] b[5] transB=1"},
    };
    qn_context *context = qn_test_context("cpu");
    for (int i = 0; i < QN_COUNTOF(nets); i++) {
        const qn_model *model = qn_test_model(qn_test_format("input x[?,%s]; h = Conv x %s; f = Flatten h; y = %s",
                                                             nets[i].shape, nets[i].first, nets[i].layer));
        const qn_data *data = qn_test_data(qn_test_format("x[100,%s]", nets[i].shape));
        const qn_data *other = qn_test_data(qn_test_format("x[30,%s]", nets[i].shape));
        const char *options = "weight-bits=3 calibrator=minmax";
        const double before = error_of(context, model, qn_test_calibrated(context, model, data, options), other);
        options = qn_test_format("%s reconstruct=layers", options);
        const double after = error_of(context, model, qn_test_calibrated(context, model, data, options), other);
        CHECK_THAT(after < 0.85 * before, "%s: the error went from %g to %g", nets[i].layer, before, after);
    }
}

/* At 8 bits a pair of codes that is too large would widen its channel's scale, and so move every weight off the grid.
 */
QN_DEVICE_TEST(Reconstruction, LeavesWeightsOnTheirGridAndFreezesWithoutAGap) {
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_small_data(16);
    const qn_model *calibrated = qn_test_calibrated(context, qn_test_small_net(), data,
                                                    "calibrator=minmax reconstruct=blocks reconstruct-steps=4");
    const qn_result *verdict = qn_test_verify(context, calibrated, qn_test_exported(calibrated), data, "batch=8");
    int layers = 0;
    CHECK_NUMBER(verdict, "ok", 1);
    CHECK_NUMBER(verdict, "freeze.loss_gap", 0);
    QN_EACH_NODE (node, calibrated->graph) {
        if (!qn_is_layer(node)) continue;
        const qn_tensor *rounded = qn_test_read(context, calibrated, data, node->in[QN_LAYER_WEIGHTS]->name);
        CHECK_NEAR(qn_test_largest_gap(rounded, qn_layer_parameter(node, QN_LAYER_WEIGHTS)->data), 0, 1e-5);
        layers++;
    }
    CHECK_EQ(layers, 4);
}

static const char residual_net[] =
    "input x[?,4,5,5]; a = Conv x a.w[8,4,1,1]; b = Conv a b.w[8,8,1,1]; r = Relu b; c = Conv r c.w[8,8,1,1]; s = Relu "
    "c;"
    "d = Conv s d.w[8,8,1,1]; t = Relu d; e = Conv t e.w[8,8,1,1]; sum = Add e r; y = Conv sum y.w[4,8,1,1]";

QN_TEST(Reconstruction, ABlockHoldsAWholeResidualBranch) {
    qn_graph *graph = qn_test_apply(qn_test_model(residual_net), "prepare", "")->graph;
    qn_model_block *block = NULL;
    CHECK_OK(qn_infer_shapes(graph));
    CHECK_OK(qn_partition_model(&block, graph, (qn_partition_rule){.is_layer = qn_can_set_codes}));
    for (char **first = qn_test_split("/a /c /y", " "); *first; first++, block = block->next) {
        CHECK(block && strcmp(block->layers[0]->name, *first) == 0);
        CHECK_EQ(block->result_count, 1);
        CHECK_EQ(block->spent_count, block->next ? 1 : 2);
    }
    CHECK(!block);
}

QN_TEST(Reconstruction, LearningLowersTheErrorFurtherAndRepeats) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model(residual_net);
    const qn_data *data = qn_test_data("x[128,4,5,5]"), *other = qn_test_data("x[50,4,5,5]");
#define NARROW "weight-bits=3 act-bits=3 calibrator=minmax "
    const qn_model *layers = qn_test_calibrated(context, model, data, NARROW "reconstruct=layers");
    const char *options = NARROW "reconstruct=blocks reconstruct-steps=100";
    const qn_model *blocks = qn_test_calibrated(context, model, data, options);
    const double before = error_of(context, model, layers, other), after = error_of(context, model, blocks, other);
    CHECK_THAT(after < 0.9 * before, "the error went from %g to %g", before, after);
    CHECK(qn_test_same_model(blocks, qn_test_calibrated(context, model, data, options)));
}

/* Shapes, an integer input and a mask all reach past the ends of blocks. */
QN_TEST(Reconstruction, CarriesShapesAndMasksFromBlockToBlock) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model(
        "input ids:int64[?,6]; e = Gather table[5,16] ids; size = Shape e; pad = Equal ids zero:int64[]{0};"
        "a = MatMul e a.w[16,16]; b = MatMul a b.w[16,16]; c = MatMul b c.w[16,16]; f = Flatten c; g = Reshape f size;"
        "column = Unsqueeze pad axes{2}; m = Where column fill[]{0} g; d = MatMul m d.w[16,16]; y = MatMul d "
        "y.w[16,3]");
    const qn_data *data = qn_test_data("ids:int64[21,6]{0,1,2,3,4,2,1}");
    const qn_model *nearest =
        qn_test_calibrated(context, model, data, "weight-bits=3 equalize=false bias-correction=false");
    const double before = error_of(context, model, nearest, data);
    const char *options = "weight-bits=3 reconstruct=blocks reconstruct-steps=2";
    CHECK(error_of(context, model, qn_test_calibrated(context, model, data, options), data) < before / 2);
}

QN_TEST(Reconstruction, RefusesOptionsThatWouldDoNothing) {
    qn_context *context = qn_test_context("cpu");
    static const char *const cases[][3] = {
        {"", "reconstruct=layers reconstruct-steps=5", "to be 'blocks'"},
        {"", "reconstruct=layers bias-correction=true", "corrects the biases itself"},
        {"target=nnpi", "reconstruct=layers", "nnpi"}};
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        qn_model *prepared = qn_test_apply(qn_test_small_net(), "prepare", cases[i][0]);
        CHECK(qn_calibrate(NULL, context, prepared, qn_test_small_data(2), qn_test_options(cases[i][1])) != QN_OK);
        CHECK_CONTAINS(qn_last_error(), cases[i][2]);
    }
}

/* It would aim at the outputs of a float model whose biases had been moved. */
QN_TEST(Reconstruction, ComesWithoutBiasCorrection) {
    qn_result *result = NULL;
    CHECK_OK(qn_calibrate(&result, qn_test_context("cpu"),
                          qn_test_apply(qn_test_model(residual_net), "prepare", "weight-bits=3"),
                          qn_test_data("x[32,4,5,5]+"), qn_test_options("calibrator=minmax reconstruct=layers")));
    qn_test_own_result(result);
    CHECK_NUMBER(result, "bias_correction", 0);
    CHECK_NUMBER(result, "reconstruction.layers", 6);
}
