#include "io/report/report.h"

#include "base/file.h"
#include "base/memory.h"
#include "io/report/page.h"

qn_status qn_write_report(const json_t *findings, const char *path) {
    qn_page page = {0};
    const bool ok = json_is_true(json_object_get(json_object_get(findings, "verify"), "ok")) &&
                    !json_is_false(json_object_get(json_object_get(findings, "gate"), "ok"));
    qn_page_add(&page, "<!DOCTYPE html>\n<meta charset=\"utf-8\">\n<title>quench report</title>\n");
    qn_page_add(&page, "<h1 id=\"verdict\">%s</h1>\n", ok ? "Passed" : "Failed");
    qn_page_text(&page, "<p>", json_string_value(json_object_get(findings, "model")), "</p>\n");
    const qn_status status = page.status == QN_OK ? qn_file_write(path, page.bytes, page.size) : page.status;
    qn_free(page.bytes);
    return status;
}
