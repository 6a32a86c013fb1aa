/* Lists that may have an item for each layer of a large model. */
#ifndef QN_IO_REPORT_LIST_H
#define QN_IO_REPORT_LIST_H

#include "io/report/page.h"

typedef struct qn_long_list {
    const char *opening, *closing; /* markup around a run of items */
    const char *noun;              /* what an item is about */
    size_t count;
} qn_long_list;

/* Call before each item. The first few items are shown, and the reader unfolds the others. */
void qn_long_list_item(qn_page *page, const qn_long_list *list, size_t index);
void qn_long_list_close(qn_page *page, const qn_long_list *list);

#endif
