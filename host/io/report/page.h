/* HTML gathered in memory. A page remembers a lack of memory and ignores later additions, so its writer checks once. */
#ifndef QN_IO_REPORT_PAGE_H
#define QN_IO_REPORT_PAGE_H

#include "base/status.h"

/* A zeroed page is empty. Its owner frees `bytes` with qn_free. */
typedef struct qn_page {
    char *bytes;
    size_t size, capacity;
    qn_status status;
} qn_page;

/* Markup. Text from the findings never goes through here. */
void qn_page_add(qn_page *page, const char *format, ...) QN_PRINTF(2);
/* Any text, escaped for an element or a quoted attribute, between two pieces of markup. NULL adds nothing at all. */
void qn_page_text(qn_page *page, const char *before, const char *text, const char *after);

#endif
