/* Results for people to read: as the program's text, and as the page of its report. */
#include <stdlib.h>

#include "base/memory.h"
#include "io/report/report.h"
#include "io/summary/summary.h"

qn_status qn_summarize(qn_result **out, const char *command, const qn_result *result, const char *input,
                       const char *output) {
    qn_result *empty = NULL;
    char *text = NULL;
    qn_status status = result ? QN_OK : qn_result_finish(&empty, json_object(), QN_OK);
    const qn_summary summary = {result ? result : empty, input ? input : "", output ? output : ""};
    if (status == QN_OK) status = qn_summary_text(&text, command, &summary);
    json_t *root = text ? json_pack("{s:o}", "text", qn_json_text(text)) : NULL;
    free(text);
    qn_result_destroy(empty);
    return qn_result_finish(out, root, status);
}

static qn_status gather_findings(json_t **out, const char *command, json_t *result, const char *input) {
    const bool is_verification = strcmp(command, "verify") == 0;
    if (!is_verification && strcmp(command, "quantize") != 0)
        return qn_fail(QN_ERR_INVALID, "only quantize and verify have a report, and '%s' has none", command);
    QN_TRY(qn_json_give(out, is_verification ? json_pack("{s:O}", "verify", result) : json_copy(result)));
    QN_TRY(qn_json_set(*out, "command", json_string(command)));
    return qn_json_set(*out, "model", qn_json_text(input));
}

qn_status qn_render_report(qn_result **out, const char *command, const qn_result *result, const char *input) {
    json_t *findings = NULL, *root = NULL;
    qn_page page = {0};
    qn_status status = gather_findings(&findings, command, qn_result_root(result), input);
    if (status == QN_OK) status = qn_compose_report(&page, findings);
    if (status == QN_OK) root = json_pack("{s:s%}", "html", page.bytes, page.size);
    qn_free(page.bytes);
    json_decref(findings);
    return qn_result_finish(out, root, status);
}
