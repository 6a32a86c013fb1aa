#include "io/report/list.h"

#include "io/report/figures.h"

enum { ITEMS_SHOWN = 12, MOST_UNFOLDED = 16 };

void qn_long_list_item(qn_page *page, const qn_long_list *list, size_t index) {
    if (index == 0) qn_page_add(page, "%s\n", list->opening);
    if (index == ITEMS_SHOWN && list->count > MOST_UNFOLDED)
        qn_page_add(page, "%s\n<details><summary>The other %s</summary>%s\n", list->closing,
                    qn_figure_count((double)(list->count - index), list->noun).text, list->opening);
}

void qn_long_list_close(qn_page *page, const qn_long_list *list) {
    if (list->count > 0) qn_page_add(page, "%s%s\n", list->closing, list->count > MOST_UNFOLDED ? "</details>" : "");
}
