#include "device/cases/build.h"

static const int sizes[][2] = {{1, 1}, {3, 5}, {2, 16}, {7, 33}, {70, 3}, {2, 131}, {5, 768}, {1031, 65}};

void qn_cases_of_layer_norm(qn_case_list *list) {
    const uint32_t moments = QN_ARG_BIT(QN_LAYER_NORM_MEAN) | QN_ARG_BIT(QN_LAYER_NORM_INV_STD);
    for (int i = 0; i < 2 * QN_COUNTOF(sizes); i++) {
        const double center = i % 2 ? 1000 : 0;
        const qn_case c = {
            .params.layer_norm = {sizes[i / 2][0], sizes[i / 2][1], i % 3 ? 1e-5F : 0.1F},
            .omitted = (i % 3 == 1 ? moments : 0) | (i % 5 == 2 ? QN_ARG_BIT(QN_LAYER_NORM_BETA) : 0),
            .fill = {[QN_LAYER_NORM_X] = qn_uniform(center - 2, center + 2),
                     [QN_LAYER_NORM_GAMMA] = qn_uniform(-2, 2),
                     [QN_LAYER_NORM_BETA] = qn_uniform(-1, 1)},
            .magnitude = {[QN_LAYER_NORM_Y] = 1, [QN_LAYER_NORM_MEAN] = 1},
        };
        qn_cases_add(list, &c, "%d rows of %d around %g", sizes[i / 2][0], sizes[i / 2][1], center);
    }
}

void qn_cases_of_layer_norm_grad(qn_case_list *list) {
    for (int i = 0; i < 2 * QN_COUNTOF(sizes); i++) {
        const int rows = sizes[i / 2][0], length = sizes[i / 2][1] + i % 2;
        const double summed = sqrt(rows);
        const qn_case c = {
            .params.layer_norm = {rows, length, 0},
            .constant_args = ~0U,
            .fill = {[QN_LAYER_NORM_GRAD_DY] = qn_uniform(-1, 1),
                     [QN_LAYER_NORM_GRAD_X] = qn_uniform(8, 12),
                     [QN_LAYER_NORM_GRAD_GAMMA] = qn_uniform(-2, 2),
                     [QN_LAYER_NORM_GRAD_MEAN] = qn_uniform(9.5, 10.5),
                     [QN_LAYER_NORM_GRAD_INV_STD] = qn_uniform(0.5, 1)},
            .magnitude = {[QN_LAYER_NORM_GRAD_DX] = 1,
                          [QN_LAYER_NORM_GRAD_DGAMMA] = summed,
                          [QN_LAYER_NORM_GRAD_DBETA] = summed},
        };
        qn_cases_add(list, &c, "%d rows of %d", rows, length);
    }
}
