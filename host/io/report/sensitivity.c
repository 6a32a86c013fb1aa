/* Which layers the noise comes from, and how it builds up. */
#include <stdlib.h>

#include "base/memory.h"
#include "io/report/chart.h"
#include "io/report/list.h"
#include "io/report/sections.h"

enum { MOST_LARGE_DOTS = 40 };

/* Half a bit. */
#define NEAR_THE_WORST_DB 3.0

#define TABLE_OPENING(measure)                                                                                         \
    "<table class=\"rows\"><thead><tr><th>Layer, worst first<th class=\"bar\">Signal to noise, alone"                  \
    "<th class=\"number\">Accumulated<th class=\"number\">Clipped<th class=\"number\">" measure " if float</thead>"

static qn_span span_of(qn_span span, const json_t *layers, const char *key) {
    for (size_t i = 0; i < json_array_size(layers); i++)
        qn_span_include(&span, qn_number_in(json_array_get(layers, i), key));
    return span;
}

static void add_name_cell(qn_page *page, const json_t *layer) {
    const double weight_bits = qn_number_in(layer, "weight_bits"), act_bits = qn_number_in(layer, "act_bits");
    qn_page_add(page, "<td>");
    qn_page_text(page, "<code>", qn_text_in(layer, "name"), "</code> ");
    qn_page_add(page, "<small>");
    qn_page_text(page, "", qn_text_in(layer, "op"), "");
    if (weight_bits > 0) qn_page_add(page, " &middot; %.0f-bit weights", weight_bits);
    if (act_bits > 0) qn_page_add(page, " &middot; %.0f-bit activations", act_bits);
    qn_page_add(page, "</small>");
}

static void add_ranking(qn_page *page, const json_t *layers, bool has_loss) {
    const qn_long_list list = {has_loss ? TABLE_OPENING("Loss") : TABLE_OPENING("Error"), "</table>", "layer",
                               json_array_size(layers)};
    const double worst = span_of(QN_EMPTY_SPAN, layers, "snr_alone").least;
    const qn_span span = span_of((qn_span){fmin(worst - NEAR_THE_WORST_DB, 0), 0}, layers, "snr_alone");
    for (size_t i = 0; i < list.count; i++) {
        const json_t *layer = json_array_get(layers, i);
        const double alone = qn_number_in(layer, "snr_alone");
        const qn_figure in_float = has_loss ? qn_figure_fixed(qn_number_in(layer, "loss_in_float"), 4, "")
                                            : qn_figure_percent(qn_number_in(layer, "error_in_float"));
        qn_long_list_item(page, &list, i);
        qn_page_add(page, "<tr>");
        add_name_cell(page, layer);
        qn_bar_cell(page, alone <= worst + NEAR_THE_WORST_DB ? "second" : "first", span, alone,
                    qn_figure_fixed(alone, 1, " dB").text);
        qn_page_add(page,
                    "<td class=\"number\" data-label=\"accumulated\">%s<td class=\"number\" data-label=\"clipped\">%s"
                    "<td class=\"number\" data-label=\"%s if float\">%s\n",
                    qn_figure_fixed(qn_number_in(layer, "snr_accumulated"), 1, " dB").text,
                    qn_figure_percent(qn_number_in(layer, "clipped")).text, has_loss ? "loss" : "error", in_float.text);
    }
    qn_long_list_close(page, &list);
    qn_page_add(
        page,
        "<p class=\"note\">A bar is the signal-to-noise ratio at the model's outputs with only that layer "
        "quantized: the shorter it is, the more harm the layer does, and 6 dB is worth one bit. Orange bars are "
        "within %.0f dB of the worst. The last figure is the %s with only that layer left in float. A dash "
        "stands for a figure that is not finite, as where a layer adds no noise.</p>\n",
        NEAR_THE_WORST_DB, has_loss ? "loss" : "output error");
}

static int in_model_order(const void *first, const void *second) {
    const double a = qn_number_in(*(const json_t *const *)first, "order"),
                 b = qn_number_in(*(const json_t *const *)second, "order");
    return (a > b) - (a < b);
}

static void plot_layers(const qn_plot *plot, const json_t *layers) {
    const size_t count = json_array_size(layers);
    const char *style = count > MOST_LARGE_DOTS ? "first small" : "first";
    const json_t **sorted = qn_alloc(count, sizeof(json_t *));
    double last_place = -INFINITY, last_ratio = NAN;
    if (!sorted) {
        plot->page->status = QN_ERR_NO_MEMORY;
        return;
    }
    for (size_t i = 0; i < count; i++) sorted[i] = json_array_get(layers, i);
    qsort(sorted, count, sizeof(json_t *), in_model_order);
    for (size_t i = 0; i < count; i++) {
        const double place = qn_number_in(sorted[i], "order"), ratio = qn_number_in(sorted[i], "snr_accumulated");
        if (!isfinite(place)) continue;
        qn_plot_line(plot, style, last_place, last_ratio, place, ratio);
        qn_plot_dot(plot, style, place, ratio, qn_text_in(sorted[i], "name"));
        last_place = place;
        last_ratio = ratio;
    }
    qn_free(sorted);
}

static void add_build_up(qn_page *page, const json_t *layers) {
    const qn_span places = span_of(QN_EMPTY_SPAN, layers, "order"),
                  ratios = span_of(QN_EMPTY_SPAN, layers, "snr_accumulated");
    if (!(places.least < places.greatest) || isnan(ratios.least)) return;
    const qn_plot plot = {page, "Place of the layer in the model", "Accumulated signal to noise, in dB", places,
                          qn_axis_over(ratios, 1)};
    qn_plot_open(&plot);
    plot_layers(&plot, layers);
    qn_plot_close(&plot);
    qn_page_add(page,
                "<p class=\"note\">Each point is the ratio at one layer's output in the whole quantized model, so "
                "noise enters where the line falls steeply. Point at a dot for the layer's name.</p>\n");
}

void qn_report_sensitivity(qn_page *page, const json_t *findings) {
    const json_t *sensitivity = json_object_get(findings, "sensitivity");
    const json_t *layers = json_object_get(sensitivity, "layers");
    if (json_array_size(layers) == 0) return;
    const double loss = qn_number_in(sensitivity, "loss");
    qn_page_add(page, "<p>");
    qn_page_text(page, "The most sensitive layer is <code>", qn_text_in(json_array_get(layers, 0), "name"),
                 "</code>. ");
    qn_page_add(page, "These figures are from %s",
                qn_figure_count(qn_number_in(sensitivity, "samples"), "sample").text);
    if (!isnan(loss))
        qn_page_add(page, ", on which the loss is %s quantized and %s in float", qn_figure_fixed(loss, 4, "").text,
                    qn_figure_fixed(qn_number_in(sensitivity, "float_loss"), 4, "").text);
    if (qn_true_in(sensitivity, "before_search"))
        qn_page_add(page,
                    ". <strong>They describe the model before the search</strong>, which then left layers in float");
    else if (qn_true_in(sensitivity, "before_gptq"))
        qn_page_add(page, ". <strong>They describe plain rounding</strong>, on which GPTQ then improved");
    else if (json_is_object(json_object_get(findings, "train")))
        qn_page_add(page, ". Float here means the trained weights without quantizers, not the original model");
    if (qn_is_of_verify(findings) && !json_is_object(json_object_get(findings, "float")))
        qn_page_add(page, ". One file has no float weights, so they show only what quantizing the activations does");
    qn_page_add(page, ".</p>\n");
    if (qn_number_in(sensitivity, "groups") > 0)
        qn_page_add(
            page,
            "<p>The model is too deep for the budget of runs, so %.0f of its %zu layers were tried alone: those "
            "in the worst of %s of neighbouring layers. The others come last, in the order of their groups, "
            "with dashes. <code>--sensitivity-runs all</code> tries each.</p>\n",
            qn_number_in(sensitivity, "tried"), json_array_size(layers),
            qn_figure_count(qn_number_in(sensitivity, "groups"), "group").text);
    add_ranking(page, layers, !isnan(loss));
    add_build_up(page, layers);
}
