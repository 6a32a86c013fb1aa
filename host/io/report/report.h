/* The HTML report of a quantization or a verification. */
#ifndef QN_IO_REPORT_REPORT_H
#define QN_IO_REPORT_REPORT_H

#include "io/json.h"
#include "io/report/page.h"

/* Writes one file that needs no script and nothing outside itself. `findings` has the keys of quantize's result; any of
 * them may be absent or null. */
qn_status qn_write_report(const json_t *findings, const char *path);
/* The same, into an empty page. */
qn_status qn_compose_report(qn_page *page, const json_t *findings);

#endif
