/* Text models: labels for tokens, the metrics of their scores, padding, and inputs that follow from the ids. */
#include "harness/program.h"
#include "jobs/gate.h"

#define IDS "input input_ids:int64[?,?]; "
#define MASKED IDS "input attention_mask:int64[?,?]; "

/* After a token comes the next one with a probability of 1/2, and each other one with 1/4. */
#define BIGRAMS "p = Gather table[3,3]{1,2,1,1,1,2,2,1,1} input_ids; logits = Log p"

static const qn_result *evaluate(const char *model, const char *data, const char *options) {
    return qn_test_evaluate(qn_test_context("cpu"), qn_test_model(model), qn_test_data(data), options);
}

/* Each case counts one likely token and one unlikely one. */
QN_TEST(TokenLabels, GivePerplexityWhetherOrNotTheyAreShifted) {
    static const char *const cases[][3] = {
        {IDS, "input_ids:int64[1,3]{0,1,0} labels:int64[1,3]{0,1,0}", ""},
        {IDS, "input_ids:int64[1,3]{0,1,0} labels:int64[1,3]{1,0,-100}", ""},
        {IDS, "input_ids:int64[1,4]{2,0,1,0} labels:int64[1,4]{-100,-100,1,0}", ""},
        {IDS, "input_ids:int64[1,3]{0,1,2} labels:int64[1,3]{2,1,0}", "shift-labels=true"},
        {IDS, "input_ids:int64[1,4]{0,1,0,0} labels:int64[1,4]{0,1,0,0} loss_mask[1,4]{0,1,1,0}", ""},
        {MASKED, "input_ids:int64[1,4]{0,1,0,2} labels:int64[1,4]{0,1,0,2} attention_mask:int64[1,4]{1,1,1,0}", ""},
        {MASKED, "input_ids:int64[1,4]{2,0,1,0} labels:int64[1,4]{2,0,1,0} attention_mask:int64[1,4]{0,1,1,1}", ""},
        {MASKED, "input_ids:int64[2,2]{0,1,1,0} labels:int64[2,2]{1,2,0,1} attention_mask:int64[2,2]{1,0}", ""}};
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        const qn_result *score = evaluate(qn_test_format("%s" BIGRAMS, cases[i][0]), cases[i][1], cases[i][2]);
        CHECK_THAT(fabs(qn_result_number(score, "perplexity") - sqrt(8)) < 1e-5, "case %d: %s", i,
                   qn_result_json(score));
    }
    CHECK_NEAR(qn_result_number(evaluate(IDS BIGRAMS, cases[0][1], "shift-labels=false"), "perplexity"), 4, 1e-5);
    CHECK_FAILS(qn_evaluate(NULL, qn_test_context("ref"), qn_test_model("input x[?,2]; y = Identity x"),
                            qn_test_data("x[1,2] labels[1]{0}"), qn_test_options("shift-labels=true")),
                QN_ERR_INVALID, "shift-labels cannot apply");
}

QN_TEST(TokenLabels, OfATaggerHaveAMeanIou) {
    const qn_result *score = evaluate(
        MASKED "logits = Gather table[3,2]{1,0,0,1,1,0} input_ids",
        "input_ids:int64[1,5]{0,1,1,2,2} labels:int64[1,5]{0,0,1,-100,1} attention_mask:int64[1,5]{1,1,1,1,0}", "");
    CHECK_NUMBER(score, "mean_iou", 0.5);
    CHECK(isnan(qn_result_number(score, "perplexity")));
}

/* The comparison of two tables of logits, on two samples, of which the second ends in padding. */
static qn_score compare(const char *exact, const char *ours, const char *labels) {
    const char *const tables[] = {exact, ours};
    const qn_model *models[2];
    for (int i = 0; i < 2; i++)
        models[i] = qn_test_model(qn_test_format(MASKED "logits = Gather table[2,2]{%s} input_ids", tables[i]));
    const qn_data *data =
        qn_test_data(qn_test_format("input_ids:int64[2,2]{0,0,0,1} attention_mask:int64[2,2]{1,1,1,0} %s", labels));
    qn_job job = {.context = qn_test_context("cpu"), .options = qn_test_options("")};
    qn_reference reference = {0};
    qn_score score;
    CHECK_OK(qn_samples_all(&job.samples, data));
    qn_status status = qn_reference_create(&reference, &job, models[0]->graph, "");
    if (status == QN_OK) status = qn_reference_compare(&score, &reference, models[1]->graph, NULL);
    qn_reference_release(&reference);
    CHECK_OK(status);
    return score;
}

static void check_verdict(qn_score score, bool ok, const char *measure) {
    const qn_verdict verdict = qn_gate(&score, qn_test_options(""));
    CHECK_THAT(verdict.ok == ok && strcmp(verdict.measure, measure) == 0, "%s is %g", verdict.measure, verdict.drop);
}

QN_TEST(TokenScores, AreJudgedByTheirDivergenceWhateverTheirOffset) {
    const double likely = 1 / (1 + exp(-1));
    const qn_score flipped = compare("101,100,0,0", "100,101,0,9", "");
    CHECK_NEAR(flipped.of[QN_METRIC_KL_DIVERGENCE].value, 2 * likely - 1, 1e-6);
    CHECK(flipped.of[QN_METRIC_OUTPUT_ERROR].value < 0.01 && flipped.of[QN_METRIC_AGREEMENT].value == 0);
    check_verdict(flipped, false, "kl_divergence");
    const qn_score moved = compare("1,0,5,0", "51,50,0,9", "");
    CHECK(moved.of[QN_METRIC_KL_DIVERGENCE].value < 1e-6 && moved.of[QN_METRIC_AGREEMENT].value == 1);
    check_verdict(moved, true, "kl_divergence");
    check_verdict(compare("0.01,0,0,0", "0,0.01,0,0", ""), false, "score_error");
    CHECK(compare("1,0,5,0", "1,0,0,9", "").of[QN_METRIC_OUTPUT_ERROR].value == 0);
}

QN_TEST(TokenScores, AreJudgedByTheRiseInPerplexity) {
    static const char labels[] = "labels:int64[2,2]{0,0,0,1}";
    const qn_score worse = compare("2,0,0,0", "1,0,0,0", labels);
    CHECK_NEAR(worse.of[QN_METRIC_PERPLEXITY].value, 1 + exp(-1), 1e-6);
    CHECK_NEAR(worse.of[QN_METRIC_PERPLEXITY].drop, (1 + exp(-1)) / (1 + exp(-2)) - 1, 1e-6);
    check_verdict(worse, false, "perplexity");
    check_verdict(compare("2,0,0,0", "1.8,0,0,0", labels), true, "perplexity");
}

/* It has as many channels as tokens, and the embedding of token 3 is far larger than the others. */
static const char *attention(const char *mask) {
    return qn_test_format(
        IDS "input %s:int64[?,?]; "
            "e = Gather table[4,4]{1,-.5,.3,.2,-.7,.4,.9,-.1,.2,.8,-.6,.5,40,-30,20,50} input_ids; "
            "q = MatMul e wq[4,4]; k = MatMul e wk[4,4]; v = MatMul e wv[4,4]; kt = Transpose k perm=0,2,1; "
            "s = MatMul q kt; real = Cast %s to=9; keys = Unsqueeze real axes{1}; "
            "kept = Where keys s low[]{-1e30}; p = Softmax kept; h = MatMul p v; logits = MatMul h head[4,4]",
        mask, mask);
}

static const qn_data *padded_with(const char *mask, int pad) {
    const char *ids = qn_test_format("{0,1,2,%d,%d,%d,1,0,2,2,0,%d}", pad, pad, pad, pad);
    return qn_test_data(qn_test_format(
        "input_ids:int64[6,4]%s labels:int64[6,4]%s %s:int64[6,4]{1,1,1,0,0,0,1,1,1,1,1,0}", ids, ids, mask));
}

QN_TEST(Padding, PlaysNoPartInReconstruction) {
    static const char *const masks[] = {"attention_mask", "unknown"};
    static const char options[] = "weight-bits=3 calibrator=minmax reconstruct=blocks reconstruct-steps=20";
    for (int i = 0; i < QN_COUNTOF(masks); i++) {
        const qn_model *model = qn_test_model(attention(masks[i])), *calibrated[2];
        for (int k = 0; k < 2; k++)
            calibrated[k] = qn_test_calibrated(qn_test_context("cpu"), model, padded_with(masks[i], 3 * k), options);
        CHECK_EQ(qn_test_same_model(calibrated[0], calibrated[1]), i == 0);
    }
}

static const qn_model *train_with_padding(const char *device, const char *mask, int pad, const char *options) {
    const qn_data *data = padded_with(mask, pad);
    qn_context *context = qn_test_context(device);
    const qn_model *calibrated = qn_test_calibrated(context, qn_test_model(attention(mask)), data, options);
    return qn_test_trained(NULL, context, calibrated, data, "steps=2 batch=3 lr=0.01 distill=true");
}

QN_DEVICE_TEST(Padding, ChangesNoRangeBiasOrWeight) {
    static const char *const options[] = {"bias-correction=true equalize=true", "calibrator=avg batch=4"};
    for (int i = 0; i < QN_COUNTOF(options); i++)
        CHECK(qn_test_same_model(train_with_padding(device_name, "attention_mask", 0, options[i]),
                                 train_with_padding(device_name, "attention_mask", 3, options[i])));
}

QN_TEST(Padding, CountsWithoutAnAttentionMask) {
    CHECK(!qn_test_same_model(train_with_padding("cpu", "other", 0, ""), train_with_padding("cpu", "other", 3, "")));
}

/* Half of the real values are 1, so the median is 1, but the padding's zeros would take it down. */
QN_TEST(Padding, IsLeftOutOfHistograms) {
    const qn_model *model = qn_test_model(MASKED "e = Gather table[2,2]{1,1,9,9} input_ids; y = MatMul e w[2,2]");
    const char *const data[] = {"input_ids:int64[1,3]{0,0,1} attention_mask:int64[1,3]{1}",
                                "input_ids:int64[1,8]{0,0,1,1,1,1,1,1} attention_mask:int64[1,8]{1,1,1,0,0,0,0,0}"};
    const qn_model *calibrated[2];
    for (int i = 0; i < 2; i++)
        calibrated[i] = qn_test_calibrated(qn_test_context("cpu"), model, qn_test_data(data[i]),
                                           "calibrator=percentile percentile=60");
    CHECK(qn_test_same_model(calibrated[0], calibrated[1]));
}

/* The gradient of the KL divergence is the student's probabilities less the teacher's, in which no offset shows. */
QN_TEST(TokenScores, AreDistilledByTheirDivergence) {
    const qn_model *model =
        qn_test_model(IDS "e = Gather table[5,8] input_ids; s = MatMul e w[8,5]*2; logits = Add s offset[]{100}");
    CHECK_OK(qn_model_save(model, qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("input_ids:int64[4,5]{0,1,2,3,4}"), qn_test_temp_path("a.npz")));
    const qn_result *result = qn_test_quench_json(
        0, "quantize @net.onnx --data @a.npz -o @out.onnx --device cpu --layer-weight-bits s=3 --steps 1 --lr 0 "
           "--max-drop 1");
    CHECK_TEXT(result, "gate.measure", "kl_divergence");
    CHECK(qn_result_number(result, "gate.drop") > 1e-3);
    CHECK_NEAR(qn_result_number(result, "train.first_loss"), qn_result_number(result, "int8.kl_divergence"), 1e-5);
}

#define DECODER MASKED "input position_ids:int64[?,?]; input past_keys[?,?,2]; e = Gather table[3,2] input_ids; "

QN_TEST(Cache, StartsEmptyAndPositionsCountRealTokens) {
    const qn_model *model =
        qn_test_model(DECODER "present = Concat past_keys e axis=1; "
                              "positions = Cast position_ids to=1; output present; output positions");
    const qn_data *outputs = qn_test_outputs(
        qn_test_context("cpu"), model, qn_test_data("input_ids:int64[2,3]{1} attention_mask:int64[2,3]{0,1,1,1,1,1}"));
    CHECK(qn_data_find(outputs, "present")->shape.dim[1] == 3);
    for (int i = 0; i < 6; i++)
        CHECK(qn_tensor_get(qn_data_find(outputs, "positions"), i) == ((double[]){0, 0, 1, 0, 1, 2})[i]);
    CHECK_FAILS(qn_evaluate(NULL, qn_test_context("ref"), model,
                            qn_test_data("input_ids:int64[1,1]{1} attention_mask:int64[1,3]{1} past_keys[1,2,2]"),
                            NULL),
                QN_ERR_INVALID, "no array is named 'position_ids'");
}

QN_TEST(Cache, ThatIsQuantizedOnItsOwnNeedsSamples) {
    const qn_model *model = qn_test_model(DECODER "q = MatMul e w[2,2]; old = Transpose past_keys perm=0,2,1; "
                                                  "y = MatMul q old; output q; output y");
    CHECK_FAILS(qn_calibrate(NULL, qn_test_context("ref"), qn_test_apply(model, "prepare", ""),
                             qn_test_data("input_ids:int64[2,3]{1} attention_mask:int64[2,3]{1}"), NULL),
                QN_ERR_INVALID, "give the cache's arrays too");
}
