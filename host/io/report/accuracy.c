/* What quantization cost, and what the search and training did to win it back. */
#include "io/report/chart.h"
#include "io/report/list.h"
#include "io/report/sections.h"

enum { MOST_DOTS = 30 };

#define LEAST_DROP_SHOWN 0.01

static const struct {
    const char *key, *name, *unit, *change_unit;
    double factor;
    int decimals;
} scores[] = {
    {"top1", "Top-1", "%", " points", 100, 2},
    {"top5", "Top-5", "%", " points", 100, 2},
    {"mean_iou", "Mean IoU", "%", " points", 100, 2},
    {"r2", "R&sup2;", "%", " points", 100, 2},
    {"perplexity", "Perplexity", "", "", 1, 2},
    {"kl_divergence", "KL divergence", "", "", 1, 4},
    {"loss", "Loss", "", "", 1, 4},
    {"metric", "The caller's metric", "", "", 1, 4},
};

static void add_scores(qn_page *page, const json_t *exact, const json_t *int8) {
    for (int i = 0; i < QN_COUNTOF(scores); i++) {
        const double before = scores[i].factor * qn_number_in(exact, scores[i].key),
                     after = scores[i].factor * qn_number_in(int8, scores[i].key);
        if (isnan(after)) continue;
        qn_page_add(page, "<div><dt>%s</dt><dd><b>%s</b>", scores[i].name,
                    qn_figure_fixed(after, scores[i].decimals, scores[i].unit).text);
        if (!isnan(before))
            qn_page_add(page, " float %s<br>%s", qn_figure_fixed(before, scores[i].decimals, scores[i].unit).text,
                        qn_figure_change(after - before, scores[i].decimals, scores[i].change_unit).text);
        qn_page_add(page, "</dd></div>\n");
    }
}

static void add_percent(qn_page *page, const char *name, double fraction, const char *meaning) {
    if (!isnan(fraction))
        qn_page_add(page, "<div><dt>%s</dt><dd><b>%s</b> %s</dd></div>\n", name, qn_figure_percent(fraction).text,
                    meaning);
}

void qn_report_comparison(qn_page *page, const json_t *findings) {
    const json_t *exact = json_object_get(findings, "float"), *int8 = json_object_get(findings, "int8");
    const json_t *held_out = json_object_get(findings, "held_out"),
                 *calibration = json_object_get(findings, "calibrate");
    if (!json_is_object(int8)) return;
    qn_page_add(page, "<dl class=\"tiles\">\n");
    add_scores(page, exact, int8);
    add_percent(page, "Agreement", qn_number_in(int8, "agreement"), "of predictions are as in float");
    add_percent(page, "Output error", qn_number_in(int8, "output_error"), "of the size of the float outputs");
    qn_page_add(page, "</dl>\n<p class=\"note\">The large figures are the quantized model's, on %s",
                qn_figure_count(qn_number_in(int8, "samples"), "sample").text);
    if (json_is_object(calibration) && json_is_boolean(held_out))
        qn_page_add(page, json_is_true(held_out) ? " held out from calibration and training"
                                                 : " <strong>that were not held out, so they may flatter it</strong>");
    qn_page_add(page, ".");
    if (!json_is_object(exact))
        qn_page_add(page, " There is no float model to compare it with.");
    else if (qn_is_of_verify(findings))
        qn_page_add(page, " Float is the prepared model without its quantizers.");
    if (isnan(qn_number_in(int8, "loss")) && isnan(qn_number_in(int8, "top1")) && isnan(qn_number_in(int8, "metric")))
        qn_page_add(page, " Loss and accuracy need labels.");
    if (json_is_object(calibration)) {
        qn_page_add(page, " Calibration took %s", qn_figure_count(qn_number_in(calibration, "samples"), "sample").text);
        qn_page_text(page, " (", qn_text_in(calibration, "calibrator"), ")");
        if (qn_true_in(calibration, "head_outliers")) qn_page_add(page, ", left the head's outliers in float");
        if (qn_true_in(calibration, "wide_head")) qn_page_add(page, ", gave the head 8 bits");
        if (qn_true_in(calibration, "equalization")) qn_page_add(page, ", equalized the channels");
        if (qn_true_in(calibration, "float_attention")) qn_page_add(page, ", left thin attention in float");
        qn_page_add(page, "%s.", qn_true_in(calibration, "bias_correction") ? ", and corrected the biases" : "");
    }
    qn_page_add(page, "</p>\n");
}

void qn_report_search(qn_page *page, const json_t *findings) {
    const json_t *search = json_object_get(findings, "search"), *trials = json_object_get(search, "trials");
    if (!json_is_object(search)) return;
    const qn_long_list list = {"<table class=\"rows\"><thead><tr><th>Tried, in this order<th class=\"bar\">Drop"
                               "<th class=\"number\">Limit</thead>",
                               "</table>", "trial", json_array_size(trials)};
    qn_span span = {0, LEAST_DROP_SHOWN};
    for (size_t i = 0; i < list.count; i++)
        span.greatest = fmax(span.greatest, qn_number_in(json_array_get(trials, i), "drop"));
    qn_page_add(page, "<p>%s",
                qn_true_in(search, "ok") ? "" : "<strong>Nothing that it tried met the limit.</strong> ");
    qn_page_text(page, "It chose: <b>", qn_text_in(search, "chosen"), "</b>. ");
    if (isfinite(qn_number_in(findings, "integer_share")))
        qn_page_add(page, "%s of the multiplications are quantized. ",
                    qn_figure_fixed(100 * qn_number_in(findings, "integer_share"), 1, "%").text);
    if (qn_true_in(search, "out_of_time")) qn_page_add(page, "It ran out of time. ");
    qn_page_text(page, "The configuration file <code>", qn_text_in(search, "config"), "</code> repeats the result.");
    qn_page_add(page, "</p>\n");
    for (size_t i = 0; i < list.count; i++) {
        const json_t *trial = json_array_get(trials, i);
        const bool ok = qn_true_in(trial, "ok");
        const double drop = qn_number_in(trial, "drop");
        qn_long_list_item(page, &list, i);
        qn_page_add(page, "<tr><td>");
        qn_page_text(page, "", qn_text_in(trial, "what"), "");
        qn_bar_cell(page, ok ? "first" : "second", span, drop, qn_figure_fixed(100 * drop, 2, "%").text);
        qn_page_add(page, "<td class=\"number\" data-label=\"limit\"><span class=\"mark %s\">%s</span>\n",
                    ok ? "good" : "quiet", ok ? "met" : "missed");
    }
    qn_long_list_close(page, &list);
    qn_page_add(page,
                "<p class=\"note\">A shorter bar is closer to float. The search measured each drop on %s of its own, "
                "so its figures differ from those above.</p>\n",
                qn_figure_count(qn_number_in(search, "samples"), "sample").text);
}

static void add_curve(qn_page *page, const json_t *curve) {
    qn_span steps = {0, 1}, losses = QN_EMPTY_SPAN;
    for (size_t i = 0; i < json_array_size(curve); i++) {
        qn_span_include(&steps, qn_number_in(json_array_get(curve, i), "step"));
        qn_span_include(&losses, qn_number_in(json_array_get(curve, i), "loss"));
    }
    if (isnan(losses.least)) return;
    const qn_plot plot = {page, "Step", "Training loss", steps,
                          qn_axis_over(losses, fmax(fabs(losses.greatest) / 100, 1e-12))};
    double last_step = NAN, last_loss = NAN;
    qn_plot_open(&plot);
    for (size_t i = 0; i < json_array_size(curve); i++) {
        const json_t *point = json_array_get(curve, i);
        const double step = qn_number_in(point, "step"), loss = qn_number_in(point, "loss");
        qn_plot_line(&plot, "first", last_step, last_loss, step, loss);
        if (json_array_size(curve) <= MOST_DOTS) qn_plot_dot(&plot, "first", step, loss, NULL);
        last_step = step;
        last_loss = loss;
    }
    qn_plot_close(&plot);
    qn_page_add(page, "<p class=\"note\">Each point is the mean loss of a few batches. If the curve still falls at its "
                      "end, more steps may help; if it rises, lower the learning rate.</p>\n");
}

void qn_report_training(qn_page *page, const json_t *findings) {
    const json_t *train = json_object_get(findings, "train");
    if (!json_is_object(train)) return;
    qn_page_add(
        page, "<p>The loss %s went from %s to %s in %s of %s",
        qn_true_in(train, "distill") ? "of distilling from the float model" : "on the labels",
        qn_figure_digits(qn_number_in(train, "first_loss"), 3).text,
        qn_figure_digits(qn_number_in(train, "last_loss"), 3).text,
        qn_figure_count(qn_number_in(train, "steps"), "step").text,
        qn_figure_count(qn_number_in(train, "batch") * fmax(qn_number_in(train, "accumulate"), 1), "sample").text);
    qn_page_text(page, ", with ", qn_text_in(train, "optimizer"), "");
    qn_page_add(page, " at a learning rate of %s.</p>\n", qn_figure_digits(qn_number_in(train, "lr"), 3).text);
    add_curve(page, json_object_get(train, "curve"));
}
