/* At ten times the nodes, compress and a report do about ten times the work. */
#include <math.h>

#include "base/file.h"
#include "harness/allocations.h"
#include "harness/jobs.h"
#include "harness/lookups.h"

enum { GROWTH = 10, MOST_GROWTH_OF_WORK = 12, ALLOCATIONS = QN_LOOKUP_KINDS, KINDS_OF_WORK };

typedef struct work {
    long of[KINDS_OF_WORK];
} work;

static work work_since(work before) {
    work done;
    for (int kind = 0; kind < KINDS_OF_WORK; kind++)
        done.of[kind] = (kind == ALLOCATIONS ? qn_test_allocations() : qn_test_lookups(kind)) - before.of[kind];
    return done;
}

static void check_linear(work (*job)(int layers), int layers) {
    static const char *const names[KINDS_OF_WORK] = {"names compared", "properties", "items", "allocations"};
    const work small = job(layers), large = job(GROWTH * layers);
    CHECK(small.of[QN_LOOKUP_NAME] > layers && small.of[QN_LOOKUP_PROPERTY] > 0 && small.of[ALLOCATIONS] > layers);
    for (int kind = 0; kind < KINDS_OF_WORK; kind++)
        CHECK_THAT(large.of[kind] <= MOST_GROWTH_OF_WORK * small.of[kind], "%s: %ld, and then %ld", names[kind],
                   small.of[kind], large.of[kind]);
}

/* Each pair of layers shares its weights. */
static work compress_chain(int layers) {
    const char *text = "input y0[?,8]";
    for (int i = 0; i < layers; i++)
        text = qn_test_format("%s; y%d = MatMul y%d w%d%s", text, i + 1, i, i / 2, i % 2 ? "" : "[8,8]");
    qn_model *model = qn_test_model(text);
    const qn_options *options = qn_test_options("weight-bits=4");
    qn_result *result = NULL;
    const work before = work_since((work){{0}});
    CHECK_OK(qn_model_compress(&result, model, options));
    const work done = work_since(before);
    CHECK_NUMBER(qn_test_own_result(result), "compressed", layers / 2.0);
    return done;
}

QN_TEST(Growth, OfCompressIsLinear) { check_linear(compress_chain, 60); }

static work choose_groups_of_chain(int layers) {
    const char *text = "input y0[?,4]";
    for (int i = 0; i < layers; i++) text = qn_test_format("%s; y%d = MatMul y%d w%d[4,4]", text, i + 1, i, i);
    qn_model *model = qn_test_apply(qn_test_model(text), "prepare", "activations=float");
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[2,4]");
    const work before = work_since((work){{0}});
    CHECK_OK(qn_calibrate(NULL, context, model, data, NULL));
    return work_since(before);
}

QN_TEST(Growth, OfGptqIsLinear) { check_linear(choose_groups_of_chain, 12); }

/* Layers that pass their input on. The one at `fragile` has a weight that makes all its others round to nothing. */
static qn_result *report_on_chain(work *done, int layers, int fragile, const char *runs) {
    const char *text = "input y0[?,2]";
    for (int i = 0; i < layers; i++)
        text = qn_test_format("%s; y%d = Gemm y%d w%d[2,2]{%s}", text, i + 1, i, i,
                              i == fragile ? "1,0,1000,0" : "1,0,0,0");
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[4,2]{1,0,0.3,0,0.8,0,0.55,0}");
    const qn_model *prepared = qn_test_calibrated(context, qn_test_model(text), data, "calibrator=minmax");
    const qn_model *int8 = qn_test_exported(prepared);
    const char *options = qn_test_format("report=%s sensitivity-runs=%s", qn_test_temp_path("report.html"), runs);
    const work before = work_since((work){{0}});
    qn_result *result = qn_test_verify(context, prepared, int8, data, options);
    *done = work_since(before);
    return result;
}

static work report_within_budget(int layers) {
    work done;
    CHECK_NUMBER(report_on_chain(&done, layers, 0, "6"), "sensitivity.layers", layers);
    return done;
}

QN_TEST(Growth, OfAReportIsLinear) { check_linear(report_within_budget, 12); }

QN_TEST(Growth, AReportFindsTheFragileLayerWithinItsBudgetAndSaysSo) {
    work done;
    const qn_result *all = report_on_chain(&done, 14, 9, "all"), *some = report_on_chain(&done, 14, 9, "12");
    CHECK_NUMBER(all, "sensitivity.tried", 14);
    CHECK_NUMBER(all, "sensitivity.groups", 0);
    CHECK_NUMBER(some, "sensitivity.tried", 4);
    CHECK_NUMBER(some, "sensitivity.groups", 4);
    CHECK_TEXT(some, "sensitivity.layers.0.name", "/y10");
    CHECK_NUMBER(some, "sensitivity.layers.0.snr_alone", qn_result_number(all, "sensitivity.layers.0.snr_alone"));
    CHECK(isnan(qn_result_number(some, "sensitivity.layers.4.error_in_float")));
    CHECK(!isnan(qn_result_number(some, "sensitivity.layers.3.error_in_float")));
    uint8_t *page = NULL;
    size_t size = 0;
    CHECK_OK(qn_file_read(&page, &size, qn_test_temp_path("report.html"), SIZE_MAX));
    CHECK_CONTAINS(qn_test_format("%.*s", (int)size, (const char *)qn_test_own(page, qn_free)),
                   "4 of its 14 layers were tried alone");
}
