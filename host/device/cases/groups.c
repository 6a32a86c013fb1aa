#include "device/cases/build.h"

/* Rows, length and group. */
static const int sizes[][3] = {{1, 1, 16},  {3, 5, 2},     {2, 32, 32},  {7, 91, 32},
                               {5, 50, 16}, {3, 300, 256}, {4, 192, 64}, {517, 131, 32}};

static qn_groups_params params_of(int i) {
    const int *size = sizes[i % QN_COUNTOF(sizes)];
    return (qn_groups_params){.rows = size[0], .length = size[1], .group = size[2], .qmax = i % 3 ? 15 : 255};
}

static void add_case(qn_case_list *list, const qn_case *c) {
    const qn_groups_params *p = &c->params.groups;
    qn_cases_add(list, c, "%d rows of %d in groups of %d", p->rows, p->length, p->group);
}

void qn_cases_of_quantize_groups(qn_case_list *list) {
    for (int i = 0; i < 2 * QN_COUNTOF(sizes); i++) {
        const qn_groups_params p = params_of(i);
        const bool has_ties = i >= QN_COUNTOF(sizes);
        add_case(list, &(qn_case){
                           .params.groups = p,
                           .omitted = i % 3 == 1 ? QN_ARG_BIT(QN_QUANTIZE_GROUPS_MASK) : 0,
                           .fill = {[QN_QUANTIZE_GROUPS_X] =
                                        has_ties ? qn_halves(-p.qmax, p.qmax) : qn_mixed(qn_uniform(-1, 1), QN_MIX_ALL),
                                    [QN_QUANTIZE_GROUPS_SCALE] =
                                        has_ties ? qn_either(1, 2) : qn_uniform(1 / p.qmax, 3 / p.qmax),
                                    [QN_QUANTIZE_GROUPS_ZERO] = qn_either(i % 2 ? 0 : 7, i % 4 ? p.qmax : 9)},
                       });
    }
}

void qn_cases_of_dequantize_groups(qn_case_list *list) {
    for (int i = 0; i < 3 * QN_COUNTOF(sizes); i++) {
        qn_groups_params p = params_of(i);
        p.bits = 2 << i % 3;
        p.row_bytes = (p.length * p.bits + 7) / 8 + i % 2 * 3;
        p.usual_zero = (float)(1 << (p.bits - 1));
        add_case(list, &(qn_case){
                           .params.groups = p,
                           .constant_args = ~0U,
                           .omitted = (i % 5 == 1 ? QN_ARG_BIT(QN_DEQUANTIZE_GROUPS_SCALE) : 0) |
                                      (i % 4 == 1 ? QN_ARG_BIT(QN_DEQUANTIZE_GROUPS_ZERO) : 0),
                           .fill = {[QN_DEQUANTIZE_GROUPS_CODES] = qn_any_bits(),
                                    [QN_DEQUANTIZE_GROUPS_SCALE] = qn_uniform(-1, 1),
                                    [QN_DEQUANTIZE_GROUPS_ZERO] = qn_uniform(0, 15)},
                       });
    }
}

void qn_cases_of_group_scale_grad(qn_case_list *list) {
    for (int i = 0; i < 2 * QN_COUNTOF(sizes); i++) {
        const qn_groups_params p = params_of(i);
        add_case(list, &(qn_case){
                           .params.groups = p,
                           .fill = {[QN_GROUP_SCALE_GRAD_DY] = qn_uniform(-1, 1),
                                    [QN_GROUP_SCALE_GRAD_CODES] = qn_either(0, 15),
                                    [QN_GROUP_SCALE_GRAD_ZERO] = qn_either(6, 9)},
                           .magnitude = {[QN_GROUP_SCALE_GRAD_Y] = p.group},
                       });
    }
}

void qn_cases_of_round_groups(qn_case_list *list) {
    const qn_fill fills[] = {qn_uniform(-3, 3), qn_mixed(qn_uniform(-1, 1), QN_MIX_ALL), qn_halves(-127, 127),
                             qn_either(0, 1e-36), qn_mixed(qn_uniform(-1, 1), QN_MIX_NAN)};
    for (int i = 0; i < 2 * QN_COUNTOF(sizes); i++)
        add_case(list, &(qn_case){.params.groups = params_of(i),
                                  .fill = {[QN_ROUND_GROUPS_X] = fills[i % QN_COUNTOF(fills)]}});
}
