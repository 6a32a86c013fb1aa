/* Whether the model passed, and the gate and checks that decide it. */
#include <string.h>

#include "io/report/sections.h"

typedef enum outcome { PASSED, FAILED, NOT_RUN } outcome;

static const char *const styles[] = {[PASSED] = "good", [FAILED] = "bad", [NOT_RUN] = "quiet"};

static outcome outcome_of(const json_t *check) {
    const json_t *ok = json_object_get(check, "ok");
    return json_is_false(ok) ? FAILED : json_is_true(ok) && !qn_true_in(check, "skipped") ? PASSED : NOT_RUN;
}

static void open_row(qn_page *page, const char *name, outcome result) {
    static const char *const words[] = {[PASSED] = "passed", [FAILED] = "failed", [NOT_RUN] = "not run"};
    qn_page_add(page, "<li><b>%s</b> <span class=\"mark %s\">%s</span> <span>", name, styles[result], words[result]);
}

static const char *name_in_points(const char *measure) {
    if (measure && strcmp(measure, "mean_iou") == 0) return "Mean IoU";
    return measure && strcmp(measure, "r2") == 0 ? "R&sup2;" : "Top-1";
}

static void describe_gate(qn_page *page, const json_t *gate) {
    const char *measure = qn_text_in(gate, "measure");
    const double drop = qn_number_in(gate, "drop"), limit = qn_number_in(gate, "max_drop");
    const json_t *interval = json_object_get(gate, "interval");
    const bool is_rise = measure && strcmp(measure, "perplexity") == 0;
    if (qn_text_in(gate, "cause")) {
        qn_page_text(page, "It cannot be judged: ", qn_text_in(gate, "cause"), ".");
        return;
    }
    if (measure && strcmp(measure, "score_error") == 0)
        qn_page_add(page, "The error of the scores about their mean is %s, and may be %s.",
                    qn_figure_percent(drop).text, qn_figure_percent(limit).text);
    else if (measure && strcmp(measure, "output_error") == 0)
        qn_page_add(page, "The output error is %s, and may be %s.", qn_figure_percent(drop).text,
                    qn_figure_percent(limit).text);
    else if (measure && strcmp(measure, "agreement") == 0)
        qn_page_add(page, "%s of predictions differ from float, and %s may.", qn_figure_percent(drop).text,
                    qn_figure_percent(limit).text);
    else if (measure && strcmp(measure, "kl_divergence") == 0)
        qn_page_add(page, "The KL divergence from float is %s, and may be %s.", qn_figure_fixed(drop, 4, "").text,
                    qn_figure_fixed(limit, 4, "").text);
    else if (is_rise)
        qn_page_add(page, "Perplexity %s by %s, and may rise by %s.", drop < 0 ? "fell" : "rose",
                    qn_figure_percent(fabs(drop)).text, qn_figure_percent(limit).text);
    else if (measure && strcmp(measure, "metric") == 0)
        qn_page_add(page, "The caller's metric %s by %s, and may fall by %s.", drop < 0 ? "rose" : "fell",
                    qn_figure_fixed(fabs(drop), 4, "").text, qn_figure_fixed(limit, 4, "").text);
    else
        qn_page_add(page, "%s %s by %s points, and may fall by %s.", name_in_points(measure),
                    drop < 0 ? "rose" : "fell", qn_figure_fixed(100 * fabs(drop), 2, "").text,
                    qn_figure_fixed(100 * limit, 2, "").text);
    if (json_is_array(interval))
        qn_page_add(page, " The %s's 95%% interval is %s to %s points.", is_rise ? "rise" : "fall",
                    qn_figure_fixed(100 * json_number_value(json_array_get(interval, 0)), 2, "").text,
                    qn_figure_fixed(100 * json_number_value(json_array_get(interval, 1)), 2, "").text);
}

static void end_with_loss_gap(qn_page *page, const json_t *check) {
    const double gap = qn_number_in(check, "loss_gap");
    if (!isnan(gap)) qn_page_add(page, "; the loss gap is %s", qn_figure_digits(gap, 2).text);
    qn_page_add(page, ".");
}

static void describe_freeze(qn_page *page, const json_t *check) {
    const double values = qn_number_in(check, "values"), proved = qn_number_in(check, "proved_samples");
    if (values > 0)
        qn_page_add(page, "The file equals the prepared model on %s", qn_figure_count(values, "value").text);
    else
        qn_page_add(page, "Codes and scales are those that the prepared model implies");
    if (proved > 0)
        qn_page_add(page, ", and having the same plan proves that for %s more", qn_figure_count(proved, "sample").text);
    end_with_loss_gap(page, check);
}

static void describe_kernels(qn_page *page, const json_t *check) {
    qn_page_add(page, "The device equals the reference kernels on %s of %s.",
                qn_figure_count(qn_number_in(check, "values"), "value").text,
                qn_figure_count(qn_number_in(check, "samples"), "sample").text);
}

static void describe_simulation(qn_page *page, const json_t *check) {
    qn_page_add(page, "Each layer is within %s of its float form",
                qn_figure_count(qn_number_in(check, "largest_code_gap"), "code").text);
    end_with_loss_gap(page, check);
}

static void describe_layers(qn_page *page, const json_t *check) {
    if (qn_number_in(check, "grouped") > 0 && json_array_size(json_object_get(check, "headroom")) == 0) {
        qn_page_add(page, "Scales and zero points are finite, in %s with weights in groups.",
                    qn_figure_count(qn_number_in(check, "grouped"), "layer").text);
        return;
    }
    if (isnan(qn_number_in(check, "headroom_bits"))) {
        qn_page_add(page, "No weight is NaN, and each activation has one scale, in %s.",
                    qn_figure_count(qn_number_in(check, "count"), "fp8 layer").text);
        return;
    }
    qn_page_add(page, "Bias scales are right, no pair saturates, and sums fit int32, in %s.",
                qn_figure_count(qn_number_in(check, "count"), "integer layer").text);
}

static void describe_float16(qn_page *page, const json_t *check) {
    qn_page_add(page, "With every result rounded, no overflow reaches the outputs, and they pass the gate. ");
    describe_gate(page, json_object_get(check, "gate"));
}

static void describe_runtime(qn_page *page, const json_t *check) {
    qn_page_text(page, "", qn_text_in(check, "name"), " ");
    qn_page_text(page, "", qn_text_in(check, "version"), " ");
    if (qn_number_in(check, "mismatches") == 0) {
        qn_page_add(page, "gives the same bits on %s.", qn_figure_count(qn_number_in(check, "values"), "value").text);
        return;
    }
    qn_page_add(page, "agrees with each quantized layer on the same input, and its own outputs pass the gate. ");
    describe_gate(page, json_object_get(check, "gate"));
}

static const struct {
    const char *key, *name, *why_not_run;
    void (*describe_pass)(qn_page *page, const json_t *check);
} checks[] = {
    {"freeze", "Freeze", "One file can be shown consistent, but not to be what was trained.", describe_freeze},
    {"kernels", "Kernels", "The device is the reference itself.", describe_kernels},
    {"simulation", "Simulation", "", describe_simulation},
    {"layers", "Layers", "", describe_layers},
    {"float16", "Float16", NULL, describe_float16},
    {"runtime", "Runtime", "The file was not tried in its runtime.", describe_runtime},
};

static void add_checks(qn_page *page, const json_t *verify) {
    for (int i = 0; i < QN_COUNTOF(checks); i++) {
        const json_t *check = json_object_get(verify, checks[i].key);
        const outcome result = outcome_of(check);
        if (result == NOT_RUN && !checks[i].why_not_run) continue;
        open_row(page, checks[i].name, result);
        if (result == PASSED) checks[i].describe_pass(page, check);
        if (result == NOT_RUN) qn_page_add(page, "%s", checks[i].why_not_run);
        qn_page_text(page, "At <code>", qn_text_in(check, "layer"), "</code>: ");
        qn_page_text(page, "", qn_text_in(check, "cause"), ".");
        qn_page_text(page, " The values are in <code>", qn_text_in(check, "dump"), "</code>.");
        qn_page_add(page, "</span></li>\n");
    }
}

static const char *headline(outcome verified, outcome gated) {
    if (verified == FAILED && gated == FAILED) return "Failed: the file does not verify, and loses too much accuracy";
    if (verified == FAILED) return "Failed: the file does not verify";
    if (gated == FAILED) return "Failed: the model loses too much accuracy";
    if (verified == NOT_RUN) return "Not verified";
    return gated == PASSED ? "Passed: the file verifies, and its accuracy is within the limit"
                           : "Passed: the file verifies; its accuracy was not gated";
}

void qn_report_verdict(qn_page *page, const json_t *findings) {
    const json_t *verify = json_object_get(findings, "verify"), *gate = json_object_get(findings, "gate");
    const outcome verified = outcome_of(verify), gated = outcome_of(gate);
    qn_page_add(page, "<section id=\"verdict\" class=\"%s\"><h2>%s</h2>\n", styles[gated == FAILED ? FAILED : verified],
                headline(verified, gated));
    qn_page_text(page, "<p>The first difference is at <code>", qn_text_in(verify, "first_difference"), "</code>.</p>");
    qn_page_add(page, "<ul>\n");
    if (gate) {
        open_row(page, "Accuracy", gated);
        describe_gate(page, gate);
        qn_page_add(page, "</span></li>\n");
    }
    if (verified != NOT_RUN) add_checks(page, verify);
    qn_page_add(page, "</ul></section>\n");
}
