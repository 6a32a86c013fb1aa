/* The parts of the report. Each is given all the findings, and adds nothing where they hold nothing for it. */
#ifndef QN_IO_REPORT_SECTIONS_H
#define QN_IO_REPORT_SECTIONS_H

#include <string.h>

#include "io/report/figures.h"
#include "io/report/page.h"

static inline bool qn_is_of_verify(const json_t *findings) {
    const char *command = qn_text_in(findings, "command");
    return command && strcmp(command, "verify") == 0;
}

void qn_report_style(qn_page *page);

void qn_report_verdict(qn_page *page, const json_t *findings);
void qn_report_comparison(qn_page *page, const json_t *findings);
void qn_report_search(qn_page *page, const json_t *findings);
void qn_report_training(qn_page *page, const json_t *findings);
void qn_report_sensitivity(qn_page *page, const json_t *findings);
void qn_report_histograms(qn_page *page, const json_t *findings);
void qn_report_headroom(qn_page *page, const json_t *findings);
void qn_report_float_layers(qn_page *page, const json_t *findings);

#endif
