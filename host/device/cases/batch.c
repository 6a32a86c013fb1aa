/* Cases for gather_batch. */
#include "device/cases/build.h"

void qn_cases_of_gather_batch(qn_case_list *list) {
    static const int sizes[][3] = {{1, 1, 1}, {4, 3, 35}, {3, 1, 1025}, {2, 5, 17}, {3, 3, 1100}}; /* picks first */
    for (int i = 0; i < 12 * QN_COUNTOF(sizes); i++) {
        const int *size = sizes[i / 12], tables[] = {0, 1, size[1]};
        const bool has_indices = i % 5 < 3;
        const qn_gather_batch_params p = {.picks = size[0],
                                          .samples = has_indices ? 6 : size[0],
                                          .channels = size[1],
                                          .area = size[2],
                                          .x_channels_last = i % 2,
                                          .y_channels_last = i / 2 % 2,
                                          .element_size = i % 7 < 4 ? 1 << i % 7 : 4,
                                          .tables = tables[i % 3]};
        const qn_case c = {.params.gather_batch = p,
                           .omitted = (has_indices ? 0 : QN_ARG_BIT(QN_GATHER_BATCH_INDICES)) |
                                      (p.tables ? 0 : QN_ARG_BIT(QN_GATHER_BATCH_TABLES)),
                           .fill = {[QN_GATHER_BATCH_X] = qn_any_bits(),
                                    [QN_GATHER_BATCH_INDICES] = qn_uniform(0, p.samples - 1),
                                    [QN_GATHER_BATCH_TABLES] = qn_any_bits()}};
        qn_cases_add(list, &c, "%d of [%d, %d, %d], channels %s to %s, %d tables, %d bytes", p.picks, p.samples,
                     p.channels, p.area, p.x_channels_last ? "last" : "first", p.y_channels_last ? "last" : "first",
                     p.tables, p.element_size);
    }
}
