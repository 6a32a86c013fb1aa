#include "io/report/chart.h"

#include "io/report/figures.h"

enum { STEPS_WANTED = 5, MOST_STEPS = 8, TICK_DIGITS = 6 };

void qn_span_include(qn_span *span, double value) {
    *span = (qn_span){fmin(span->least, value), fmax(span->greatest, value)};
}

double qn_span_place(qn_span span, double value) {
    const double place = 100 * ((value - span.least) / (span.greatest - span.least));
    return isnan(place) ? 50 : fmin(fmax(place, 0), 100);
}

/* The least of 1, 2 or 5 times a power of ten that is not below `size`. */
static double round_step(double size) {
    const double power = pow(10, floor(log10(size))), ratio = size / power;
    return power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
}

qn_axis qn_axis_over(qn_span values, double least_step) {
    const double step = round_step(fmax((values.greatest - values.least) / STEPS_WANTED, least_step));
    const double first = floor(values.least / step);
    const int steps = (int)fmin(fmax(ceil(values.greatest / step) - first, 1), MOST_STEPS);
    return (qn_axis){{first * step, (first + steps) * step}, step, steps};
}

static double across(const qn_plot *plot, double x) { return qn_span_place(plot->x, x); }
static double down(const qn_plot *plot, double y) { return 100 - qn_span_place(plot->y.span, y); }

static double tick_of(const qn_axis *axis, int index) {
    return (round(axis->span.least / axis->step) + index) * axis->step;
}

void qn_plot_open(const qn_plot *plot) {
    const qn_axis x = qn_axis_over(plot->x, 1);
    qn_page_add(plot->page, "<div class=\"plot\"><p>%s</p><svg role=\"img\" aria-label=\"%s, by %s\">\n", plot->y_title,
                plot->y_title, plot->x_title);
    for (int i = 0; i <= plot->y.steps; i++) {
        const double tick = tick_of(&plot->y, i), y = down(plot, tick);
        qn_page_add(plot->page,
                    "<line class=\"grid\" x2=\"100%%\" y1=\"%.2f%%\" y2=\"%.2f%%\"/>"
                    "<text x=\"-10\" y=\"%.2f%%\" dy=\"4\" text-anchor=\"end\">%s</text>\n",
                    y, y, y, qn_figure_digits(tick, TICK_DIGITS).text);
    }
    for (int i = 0; i <= x.steps; i++) {
        const double tick = tick_of(&x, i);
        if (tick >= plot->x.least && tick <= plot->x.greatest)
            qn_page_add(plot->page, "<text x=\"%.2f%%\" y=\"100%%\" dy=\"20\" text-anchor=\"middle\">%s</text>\n",
                        across(plot, tick), qn_figure_count(tick, NULL).text);
    }
}

void qn_plot_close(const qn_plot *plot) {
    qn_page_add(plot->page, "</svg><p class=\"across\">%s</p></div>\n", plot->x_title);
}

void qn_plot_line(const qn_plot *plot, const char *style, double x1, double y1, double x2, double y2) {
    if (isnan(x1 + y1 + x2 + y2)) return;
    qn_page_add(plot->page, "<line class=\"line %s\" x1=\"%.2f%%\" y1=\"%.2f%%\" x2=\"%.2f%%\" y2=\"%.2f%%\"/>\n",
                style, across(plot, x1), down(plot, y1), across(plot, x2), down(plot, y2));
}

void qn_plot_dot(const qn_plot *plot, const char *style, double x, double y, const char *name) {
    if (isnan(x + y)) return;
    qn_page_add(plot->page, "<circle class=\"%s\" cx=\"%.2f%%\" cy=\"%.2f%%\" r=\"3\"><title>", style, across(plot, x),
                down(plot, y));
    qn_page_text(plot->page, "", name, ": ");
    qn_page_add(plot->page, "%s</title></circle>\n", qn_figure_digits(y, 3).text);
}

void qn_bar_cell(qn_page *page, const char *style, qn_span span, double value, const char *label) {
    qn_page_add(page,
                "<td class=\"bar\"><div><svg aria-hidden=\"true\">"
                "<rect class=\"%s\" width=\"%.2f%%\" height=\"100%%\"/></svg><span>%s</span></div></td>",
                style, isnan(value) ? 0 : qn_span_place(span, value), label);
}
