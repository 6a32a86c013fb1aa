/* What verification found out about each layer: the room in its sums, or why it has none on integers. */
#include <stdlib.h>

#include "base/memory.h"
#include "io/report/chart.h"
#include "io/report/list.h"
#include "io/report/sections.h"

#define ACCUMULATOR_BITS 31.0
#define TIGHT_BITS 1.0

typedef struct headroom {
    const char *name;
    double bits; /* infinite if every sum is 0 */
    size_t place;
} headroom;

static int least_first(const void *first, const void *second) {
    const headroom *a = first, *b = second;
    if (a->bits != b->bits) return a->bits < b->bits ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

static void add_headroom_chart(qn_page *page, const headroom *layers, size_t count) {
    const qn_long_list list = {
        "<table class=\"rows\"><thead><tr><th>Layer, tightest first<th class=\"bar wide\">Bits to spare, of 31</thead>",
        "</table>", "layer", count};
    const qn_span span = {0, ACCUMULATOR_BITS};
    for (size_t i = 0; i < count; i++) {
        const double bits = layers[i].bits;
        qn_long_list_item(page, &list, i);
        qn_page_add(page, "<tr><td>");
        qn_page_text(page, "<code>", layers[i].name, "</code>");
        if (bits < 0) qn_page_add(page, " <span class=\"mark bad\">can overflow</span>");
        qn_bar_cell(page, bits < TIGHT_BITS ? "second" : "first", span, bits,
                    qn_figure_fixed(fmin(bits, ACCUMULATOR_BITS), 1, " bits").text);
        qn_page_add(page, "\n");
    }
    qn_long_list_close(page, &list);
    qn_page_add(page, "<p class=\"note\">A bar shows how many times the largest sum that any input can produce could "
                      "double and still fit int32. Above 0, the layer cannot overflow.</p>\n");
}

void qn_report_headroom(qn_page *page, const json_t *findings) {
    const json_t *found = json_object_get(json_object_get(json_object_get(findings, "verify"), "layers"), "headroom");
    const size_t count = json_array_size(found);
    if (count == 0) return;
    headroom *layers = qn_alloc(count, sizeof *layers);
    if (!layers) {
        page->status = QN_ERR_NO_MEMORY;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const double bits = qn_number_in(json_array_get(found, i), "bits");
        layers[i] = (headroom){qn_text_in(json_array_get(found, i), "name"), isnan(bits) ? INFINITY : bits, i};
    }
    qsort(layers, count, sizeof *layers, least_first);
    add_headroom_chart(page, layers, count);
    qn_free(layers);
}

static const char *why_float(const json_t *layer, const json_t *search) {
    const json_t *chosen = json_object_get(search, "float_layers");
    for (size_t i = 0; i < json_array_size(chosen); i++)
        if (json_equal(json_array_get(chosen, i), json_object_get(layer, "name")))
            return "the search left it in float, to win back accuracy";
    return qn_text_in(layer, "reason");
}

void qn_report_float_layers(qn_page *page, const json_t *findings) {
    const json_t *layers = json_object_get(json_object_get(findings, "verify"), "float");
    const qn_long_list list = {"<table class=\"rows\"><thead><tr><th>Layer<th class=\"wide\">Why</thead>", "</table>",
                               "layer", json_array_size(layers)};
    if (json_is_array(layers) && list.count == 0) qn_page_add(page, "<p>Nothing: every layer is quantized.</p>\n");
    for (size_t i = 0; i < list.count; i++) {
        const json_t *layer = json_array_get(layers, i);
        qn_long_list_item(page, &list, i);
        qn_page_add(page, "<tr><td>");
        qn_page_text(page, "<code>", qn_text_in(layer, "name"), "</code> ");
        qn_page_text(page, "<small>", qn_text_in(layer, "op"), "</small>");
        qn_page_text(page, "<td>", why_float(layer, json_object_get(findings, "search")), "\n");
    }
    qn_long_list_close(page, &list);
}
