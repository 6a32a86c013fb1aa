#include "io/report/report.h"

#include <locale.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "io/report/folders.h"
#include "io/report/sections.h"

static const struct {
    const char *id, *title;
    void (*add)(qn_page *page, const json_t *findings);
} sections[] = {
    {"comparison", "Float against quantized", qn_report_comparison},
    {"search", "What the search chose", qn_report_search},
    {"training", "Training", qn_report_training},
    {"sensitivity", "Sensitivity of each layer", qn_report_sensitivity},
    {"histograms", "Values and clipping ranges", qn_report_histograms},
    {"headroom", "Accumulator headroom", qn_report_headroom},
    {"float", "What stays in float", qn_report_float_layers},
};

/* Without its folder, which means nothing to whoever is sent the report. */
static const char *model_name(const json_t *findings) {
    const char *path = qn_text_in(findings, "model"), *slash = path ? strrchr(path, '/') : NULL;
    return slash ? slash + 1 : path;
}

static void add_head(qn_page *page, const json_t *findings) {
    qn_page_add(page, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                      "<meta http-equiv=\"Content-Security-Policy\" "
                      "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<title>");
    qn_page_text(page, "", model_name(findings), ": ");
    qn_page_add(page, "quench report</title>\n");
    qn_report_style(page);
    qn_page_add(page, "</head>\n");
}

static void add_header(qn_page *page, const json_t *findings) {
    const char *name = model_name(findings);
    qn_page_text(page, "<header><h1>", name ? name : "Quantization report", "</h1><p class=\"facts\">");
    qn_page_text(page, "<span>quench <b>", qn_text_in(findings, "command"), "</b></span> ");
    qn_page_text(page, "<span>target <b>", qn_text_in(findings, "target"), "</b></span> ");
    qn_page_text(page, "<span>format <b>", qn_text_in(findings, "format"), "</b></span> ");
    qn_page_text(page, "<span>device <b>", qn_text_in(findings, "device"), "</b></span>");
    qn_page_add(page, "</p></header>\n");
}

static void add_body(qn_page *page, const json_t *findings) {
    qn_page_add(page, "<body>\n<main>\n");
    add_header(page, findings);
    qn_report_verdict(page, findings);
    for (int i = 0; i < QN_COUNTOF(sections); i++) {
        const size_t start = page->size;
        qn_page_add(page, "<section id=\"%s\"><h2>%s</h2>\n", sections[i].id, sections[i].title);
        const size_t heading_end = page->size;
        sections[i].add(page, findings);
        if (page->size == heading_end)
            page->size = start;
        else
            qn_page_add(page, "</section>\n");
    }
    qn_page_add(page, "<footer>Written by quench " QN_VERSION "</footer>\n</main>\n</body>\n</html>\n");
}

static qn_status compose(qn_page *page, const json_t *findings) {
    /* A decimal comma would break the charts. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return qn_fail_no_memory();
    locale_t programs = uselocale(plain);
    add_head(page, findings);
    add_body(page, findings);
    uselocale(programs);
    freelocale(plain);
    return page->status;
}

qn_status qn_compose_report(qn_page *page, const json_t *findings) {
    json_t *shown = NULL;
    QN_TRY(qn_without_folders(&shown, findings));
    const qn_status status = compose(page, shown);
    json_decref(shown);
    return status;
}

qn_status qn_write_report(const json_t *findings, const char *path) {
    qn_page page = {0};
    qn_status status = qn_compose_report(&page, findings);
    if (status == QN_OK) status = qn_file_write(path, page.bytes, page.size);
    qn_free(page.bytes);
    return status;
}
