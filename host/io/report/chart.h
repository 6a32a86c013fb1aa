/* Charts in inline SVG. Places are percentages, so a chart takes the page's width while its text keeps its size. */
#ifndef QN_IO_REPORT_CHART_H
#define QN_IO_REPORT_CHART_H

#include <math.h>

#include "io/report/page.h"

/* The values to be shown. */
typedef struct qn_span {
    double least, greatest;
} qn_span;

#define QN_EMPTY_SPAN ((qn_span){NAN, NAN})

/* NaN changes nothing. */
void qn_span_include(qn_span *span, double value);
/* From 0 at its least to 100 at its greatest, and never outside that. */
double qn_span_place(qn_span span, double value);

/* Round ticks, `step` apart, from the least of the span to its greatest. */
typedef struct qn_axis {
    qn_span span;
    double step;
    int steps;
} qn_axis;

qn_axis qn_axis_over(qn_span values, double least_step);

typedef struct qn_plot {
    qn_page *page;
    const char *x_title, *y_title;
    qn_span x; /* of whole numbers */
    qn_axis y;
} qn_plot;

/* Between these two come the plot's lines and dots. `style` is a class of the style sheet. */
void qn_plot_open(const qn_plot *plot);
void qn_plot_close(const qn_plot *plot);
/* Nothing is drawn for a point that has a NaN. A dot shows `name`, if any, under the pointer. */
void qn_plot_line(const qn_plot *plot, const char *style, double x1, double y1, double x2, double y2);
void qn_plot_dot(const qn_plot *plot, const char *style, double x, double y, const char *name);

/* A table cell with a bar from the least of the span to `value`, and `label`, which is markup, beside it. */
void qn_bar_cell(qn_page *page, const char *style, qn_span span, double value, const char *label);

#endif
