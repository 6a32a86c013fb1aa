/* Training: the same gradients on every back end, losses that fall, and updates that follow their formulas. */
#include "harness/jobs.h"
#include "quant/stage.h"

static const char *const modes[] = {
    "arithmetic=integer batch-norm=fold",
    "arithmetic=integer batch-norm=live",
    "arithmetic=simulated batch-norm=fold",
    "arithmetic=simulated batch-norm=live",
};

static double norm_of(const qn_tensor *tensor) {
    double norm = 0;
    for (int64_t i = 0; i < qn_tensor_count(tensor); i++) norm = hypot(norm, qn_tensor_get(tensor, i));
    return norm;
}

static void check_step_against_ref(qn_context *context, qn_context *ref, const qn_model *model, const char *mode) {
    const qn_model *step = qn_test_apply(model, "differentiate", mode);
    const qn_data *data = qn_test_small_data(8);
    const qn_data *actual = qn_test_outputs(context, step, data), *expected = qn_test_outputs(ref, step, data);
    int compared = 0;
    for (size_t i = 0; i < expected->arrays.count; i++) {
        const qn_named_array *output = &expected->arrays.item[i];
        const qn_tensor *ours = qn_data_find(actual, output->name);
        if (norm_of(output->tensor) < 1e-6 && norm_of(ours) < 1e-6) continue; /* a bias that batch norm cancels */
        const double gap = qn_test_relative_gap(ours, output->tensor);
        CHECK_THAT(gap <= 1e-4, "%s: '%s' is off by %g", mode, output->name, gap);
        compared += strstr(output->name, ".grad") != NULL;
    }
    CHECK_THAT(compared >= 8, "%s: four layers have only %d gradients", mode, compared);
}

QN_DEVICE_TEST(Training, OneStepsGradientsAgreeWithRef) {
    if (strcmp(device_name, "ref") == 0) qn_test_skip("it is the reference");
    qn_context *context = qn_test_context(device_name), *ref = qn_test_context("ref");
    const qn_model *model = qn_test_small_net(),
                   *prepared = qn_test_calibrated(ref, model, qn_test_small_data(16), "batch=8");
    check_step_against_ref(context, ref, model, "batch-norm=fold");
    check_step_against_ref(context, ref, model, "batch-norm=live");
    for (int i = 0; i < QN_COUNTOF(modes); i++) check_step_against_ref(context, ref, prepared, modes[i]);
}

/* Rounding at 8 bits moves a gradient a little. A rule that is wrong on codes moves it a lot. The absolute term is for
 * the first gamma, whose gradient the second live batch norm all but cancels. */
QN_TEST(Training, QuantizedGradientsAreCloseToFloatOnes) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_small_data(64);
    for (int i = 0; i < QN_COUNTOF(modes); i++) {
        const qn_model *model = qn_test_trained(NULL, context, qn_test_small_net(), data, "batch=64 steps=40 lr=0");
        /* Respelling the hard-swish, and the remedies, would change the parameters and so their gradients. */
        const qn_model *prepared =
            qn_test_calibrated(context, model, data, "batch=64 skip=/swish equalize=false bias-correction=false");
        const qn_data *exact = qn_test_outputs(context, qn_test_apply(model, "differentiate", modes[i]), data);
        const qn_data *rounded = qn_test_outputs(context, qn_test_apply(prepared, "differentiate", modes[i]), data);
        for (size_t k = 0; k < exact->arrays.count; k++) {
            const qn_named_array *output = &exact->arrays.item[k];
            const double gap = qn_test_relative_gap(qn_data_find(rounded, output->name), output->tensor);
            CHECK_THAT(gap < 0.1 + 0.01 / norm_of(output->tensor), "%s: '%s' is off by %g", modes[i], output->name,
                       gap);
        }
    }
}

/* No sum of this net lies so near a rounding edge that the two arithmetics give different codes. */
QN_TEST(Training, IntegerAndSimulatedGradientsAgree) {
    qn_context *context = qn_test_context("ref");
    const qn_data *data = qn_test_small_data(8);
    const qn_model *prepared = qn_test_calibrated(context, qn_test_small_net(), qn_test_small_data(16), "batch=8");
    const qn_data *on_codes = qn_test_outputs(context, qn_test_apply(prepared, "differentiate", modes[0]), data);
    const qn_data *on_floats = qn_test_outputs(context, qn_test_apply(prepared, "differentiate", modes[2]), data);
    for (size_t i = 0; i < on_floats->arrays.count; i++) {
        const qn_named_array *output = &on_floats->arrays.item[i];
        CHECK_NEAR(qn_test_relative_gap(qn_data_find(on_codes, output->name), output->tensor), 0, 1e-4);
    }
}

static double loss_of(qn_context *context, const qn_model *model, const qn_data *data) {
    return qn_result_number(qn_test_evaluate(context, model, data, "batch=8"), "loss");
}

QN_DEVICE_TEST(Training, LowersTheLossOfAFloatModel) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *model = qn_test_small_net();
    const qn_data *data = qn_test_small_data(24);
    for (char **mode = qn_test_split("fold live", " "); *mode; mode++) {
        const qn_model *trained = qn_test_trained(NULL, context, model, data,
                                                  qn_test_format("steps=20 batch=8 lr=0.02 batch-norm=%s", *mode));
        CHECK(loss_of(context, trained, data) < loss_of(context, model, data) / 2);
    }
}

QN_DEVICE_TEST(Training, LowersTheLossOfTheExportInEveryMode) {
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_small_data(24);
    const qn_model *prepared = qn_test_calibrated(context, qn_test_small_net(), data, "batch=8");
    const double before = loss_of(context, qn_test_exported(prepared), data);
    for (int i = 0; i < QN_COUNTOF(modes); i++) {
        qn_result *report = NULL;
        const qn_model *trained =
            qn_test_trained(&report, context, prepared, data, qn_test_format("steps=20 batch=8 lr=0.02 %s", modes[i]));
        const qn_model *int8 = qn_test_exported(trained);
        const double after = loss_of(context, int8, data);
        CHECK_THAT(after < before / 2, "%s: the loss went from %g to %g", modes[i], before, after);
        CHECK(qn_result_number(report, "last_loss") < qn_result_number(report, "first_loss") / 2);
        const qn_result *verdict = qn_test_verify(context, trained, int8, data, "batch=8");
        CHECK_NUMBER(verdict, "ok", 1);
        CHECK_TEXT(verdict, "freeze.arithmetic", strstr(modes[i], "simulated") ? "simulated" : "integer");
        if (strstr(modes[i], "integer")) CHECK_NUMBER(verdict, "freeze.loss_gap", 0);
    }
}

QN_DEVICE_TEST(Training, ForwardPassIsTheExportsArithmetic) {
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_small_data(8);
    const qn_model *prepared = qn_test_calibrated(context, qn_test_small_net(), data, "batch=8");
    const qn_data *step = qn_test_outputs(context, qn_test_apply(prepared, "differentiate", ""), data);
    CHECK(qn_tensor_equal(qn_data_find(step, "logits"),
                          qn_test_read(context, qn_test_exported(prepared), data, "logits")));
}

QN_DEVICE_TEST(Training, SameSeedGivesSameBitsAndAnotherDoesNot) {
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_small_data(24);
    const qn_model *prepared = qn_test_calibrated(context, qn_test_small_net(), data, "batch=8");
    const qn_model *first = qn_test_trained(NULL, context, prepared, data, "steps=4 batch=8 batch-norm=live seed=5");
    CHECK(qn_test_same_model(first,
                             qn_test_trained(NULL, context, prepared, data, "steps=4 batch=8 batch-norm=live seed=5")));
    CHECK(!qn_test_same_model(
        first, qn_test_trained(NULL, context, prepared, data, "steps=4 batch=8 batch-norm=live seed=6")));
}

typedef struct recipe {
    bool adam, cosine;
    double momentum, decay;
} recipe;

typedef struct parameter {
    double value, mean, square;
} parameter;

enum { RECIPE_STEPS = 4 };
#define RECIPE_RATE 0.1

/* SGD adds the decay to the gradient; Adam keeps it out of its moments. */
static void update(parameter *p, const recipe *r, int step, double gradient, double decay) {
    const double rate = RECIPE_RATE * (r->cosine ? pow(cos(acos(0) * step / RECIPE_STEPS), 2) : 1);
    if (!r->adam) {
        p->mean = r->momentum * p->mean + gradient + decay * p->value;
        p->value -= rate * p->mean;
        return;
    }
    p->mean += (1 - r->momentum) * (gradient - p->mean);
    p->square += 0.001 * (gradient * gradient - p->square);
    const double direction = p->mean / (1 - pow(r->momentum, step + 1)) / sqrt(p->square / (1 - pow(0.999, step + 1)));
    p->value -= rate * (direction + decay * p->value);
}

/* Two scores, 2 w + b, of which the first is right. */
static void check_recipe(qn_context *context, recipe r) {
    parameter w[2] = {{.value = 0.5}, {.value = -0.25}}, b[2] = {{.value = -1}, {.value = 1}};
    for (int step = 0; step < RECIPE_STEPS; step++) {
        const double wrong = 1 / (1 + exp(2 * w[0].value + b[0].value - 2 * w[1].value - b[1].value));
        for (int i = 0; i < 2; i++) {
            update(&w[i], &r, step, i ? 2 * wrong : -2 * wrong, r.decay);
            update(&b[i], &r, step, i ? wrong : -wrong, 0);
        }
    }
    const qn_model *trained = qn_test_trained(
        NULL, context, qn_test_model("input x[?,1]; y = Gemm x w[2,1]{0.5,-0.25} b[2]{-1,1} transB=1"),
        qn_test_data("x[1,1]{2} labels:int64[1]{0}"),
        qn_test_format("batch=3 steps=%d lr=%g optimizer=%s schedule=%s momentum=%g weight-decay=%g", RECIPE_STEPS,
                       RECIPE_RATE, r.adam ? "adam" : "sgd", r.cosine ? "cosine" : "constant", r.momentum, r.decay));
    for (int i = 0; i < 2; i++) {
        CHECK_NEAR(qn_tensor_get(qn_test_initializer(trained, "w"), i), w[i].value, 1e-5);
        CHECK_NEAR(qn_tensor_get(qn_test_initializer(trained, "b"), i), b[i].value, 1e-5);
    }
}

QN_DEVICE_TEST(Training, OptimizersDecayAndScheduleFollowTheirFormulas) {
    qn_context *context = qn_test_context(device_name);
    check_recipe(context, (recipe){.momentum = 0});
    check_recipe(context, (recipe){.cosine = true, .momentum = 0.9, .decay = 0.3});
    check_recipe(context, (recipe){.adam = true, .momentum = 0.9});
    check_recipe(context, (recipe){.adam = true, .cosine = true, .momentum = 0.5, .decay = 0.3});
}

/* Sample i alone moves row i of the weights, and by nearly the same amount each time. */
QN_TEST(Training, EachEpochVisitsEachSampleOnce) {
    qn_result *report = NULL;
    const qn_model *trained =
        qn_test_trained(&report, qn_test_context("cpu"), qn_test_model("input x[?,9]; y = Gemm x w[2,9]{0} transB=1"),
                        qn_test_data("x[9,9]{1,0,0,0,0,0,0,0,0,0} labels:int64[9]{0}"),
                        "epochs=4 batch=6 optimizer=sgd momentum=0 schedule=constant lr=0.0012");
    CHECK_NUMBER(report, "steps", 6);
    for (int i = 0; i < 9; i++) CHECK_NEAR(qn_tensor_get(qn_test_initializer(trained, "w"), i), 4e-4, 1e-6);
}

QN_DEVICE_TEST(Training, ScalesFollowTheDataOneStepBehind) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *model = qn_test_model("input x[?,2]; y = Gemm x w[2,2]{1,0,0,1} transB=1");
    const qn_model *prepared = qn_test_calibrated(context, model, qn_test_data("x[1,2]{0,2.55}"), "batch=1");
    CHECK_NEAR(qn_tensor_get(qn_test_initializer(prepared, "x.scale"), 0), 0.01, 1e-8);
    qn_result *report = NULL;
    const qn_model *trained = qn_test_trained(
        &report, context, prepared, qn_test_data("x[1,2]{0,28.05} labels:int64[1]{0}"), "steps=1 batch=1 lr=0");
    CHECK_NEAR(qn_result_number(report, "first_loss"), log(1 + exp(2.55)), 1e-5);
    CHECK_NEAR(qn_tensor_get(qn_test_initializer(trained, "x.scale"), 0), 0.011, 1e-8);
}

QN_TEST(Training, LowersTheDefaultRateOfAShortQuantizedRun) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_small_data(8);
    const qn_model *prepared = qn_test_calibrated(context, qn_test_small_net(), data, "");
    static const struct {
        const char *options;
        double rate;
    } runs[] = {{"steps=2", 2e-6}, {"steps=120", 1e-4}, {"steps=2 lr=1e-4", 1e-4}, {"steps=2 schedule=constant", 1e-4}};
    for (int i = 0; i < QN_COUNTOF(runs); i++) {
        qn_result *result = NULL;
        qn_test_trained(&result, context, prepared, data, runs[i].options);
        CHECK(fabs(qn_result_number(result, "lr") / runs[i].rate - 1) < 1e-9);
    }
}

/* A layer with n inputs and weights of w each has a gain of n / (w sqrt(n)), which here is 5,000 for the second. */
QN_TEST(Training, LowersTheDefaultRateOfAModelThatEachStepMovesMore) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[2,100]");
    static const struct { double weight, rate; } models[] = {{0.1, 1e-4}, {0.002, 5e-5}};
    for (int i = 0; i < QN_COUNTOF(models); i++) {
        const qn_model *model =
            qn_test_model(qn_test_format("input x[?,100]; y = Gemm x w[2,100]{%g} transB=1", models[i].weight));
        qn_result *result = NULL;
        qn_test_trained(&result, context, qn_test_calibrated(context, model, data, ""), data, "steps=150");
        CHECK_NEAR(qn_result_number(result, "lr") / models[i].rate, 1, 1e-6);
        CHECK_NUMBER(result, "warmup", 15);
    }
}

/* The gradient for the first weight stays at -1/2, and the steps take 1/4, 2/4, 3/4, 1 and 1 of the rate. */
QN_TEST(Training, WarmsUpLinearly) {
    const qn_model *trained =
        qn_test_trained(NULL, qn_test_context("cpu"), qn_test_model("input x[?,1]; y = Gemm x w[2,1]{0} transB=1"),
                        qn_test_data("x[1,1]{1} labels:int64[1]{0}"),
                        "steps=5 warmup=3 optimizer=sgd momentum=0 schedule=constant lr=0.001");
    CHECK_NEAR(qn_tensor_get(qn_test_initializer(trained, "w"), 0), 3.5e-3 / 2, 1e-5);
}
