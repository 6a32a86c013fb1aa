/* Cases for the elementwise kernels that make or read codes, and for those that find ranges and scales. */
#include <float.h>

#include "device/cases/build.h"

static void add_qbinary(qn_case_list *list, qn_walk walk, int op, bool ties) {
    const qn_fill input_scale = ties ? qn_either(0.25, 0.5) : qn_uniform(0.01, 0.03);
    const double scale = op == QN_QBINARY_ADD ? 0.03 : 0.05, tying_scale = op == QN_QBINARY_ADD ? 1 : 0.5;
    const qn_fill codes = ties ? qn_uniform(0, 31) : qn_uniform(0, 255);
    qn_case c = {
        .params.qbinary = {.walk = walk, .op = op},
        .fill = {[QN_QBINARY_A] = codes,
                 [QN_QBINARY_A_SCALE] = input_scale,
                 [QN_QBINARY_A_ZERO] = codes,
                 [QN_QBINARY_B] = codes,
                 [QN_QBINARY_B_SCALE] = input_scale,
                 [QN_QBINARY_B_ZERO] = codes},
    };
    c.params.qbinary.bounds = qn_case_epilogue(&c, list, ties ? qn_always(tying_scale) : qn_uniform(scale, 2 * scale));
    qn_cases_add(list, &c, "op %d, %s", op, qn_case_walk_text(&walk, 2).text);
}

void qn_cases_of_qbinary(qn_case_list *list) {
    for (int op = QN_QBINARY_ADD; op <= QN_QBINARY_MUL; op++) {
        for (int i = 0; i < QN_COUNTOF(qn_case_counts); i++)
            add_qbinary(list, qn_case_walk(&(qn_case_broadcast){1, {qn_case_counts[i]}, {0}}), op, false);
        for (int i = 0; i < QN_COUNTOF(qn_case_broadcasts); i++)
            add_qbinary(list, qn_case_walk(&qn_case_broadcasts[i]), op, i % 3 == 0);
        for (int i = 0; i < 5; i++) add_qbinary(list, qn_case_walk(&(qn_case_broadcast){1, {259}, {0}}), op, true);
    }
}

/* count, channels, inner */
static const int layouts[][3] = {
    {1, 1, 1},         {15, 1, 1},     {16, 1, 16},          {33, 1, 1},      {257, 1, 257},
    {1025, 1, 1},      {17, 17, 1},    {31 * 9, 31, 9},      {3 * 33, 3, 33}, {7 * 16, 16, 1},
    {2 * 5 * 7, 5, 7}, {150001, 1, 1}, {67 * 1001, 67, 1001}};

static qn_quantize_params layout_of(int index, int code_type) {
    return (qn_quantize_params){
        .count = layouts[index][0], .channels = layouts[index][1], .inner = layouts[index][2], .code_type = code_type};
}

static void add_layout(qn_case_list *list, const qn_case *c) {
    const qn_quantize_params *p = &c->params.quantize;
    qn_cases_add(list, c, "code type %d, %d values, %d channels, inner %d", p->code_type, p->count, p->channels,
                 p->inner);
}

static void add_quantize(qn_case_list *list, qn_quantize_params p, bool ties) {
    qn_case c = {.fill[QN_QUANTIZE_X] = ties ? qn_halves(-150, 150) : qn_mixed(qn_uniform(-4, 4), QN_MIX_ALL)};
    p.bounds = qn_case_epilogue(&c, list, ties ? qn_either(0.5, 1) : qn_uniform(0.02, 0.04));
    if (p.code_type == QN_CODE_I8) {
        p.bounds.qmax = floorf(p.bounds.qmax / 2);
        p.bounds.qmin = -p.bounds.qmax - (float)ties;
        c.fill[QN_EPILOGUE_ZERO] = qn_uniform(p.bounds.qmin, p.bounds.qmax);
    } else if (p.code_type == QN_CODE_I32) {
        p.bounds = (qn_bounds){-0x1p31F, nextafterf(0x1p31F, 0), -INFINITY, INFINITY};
        if (!ties) c.fill[QN_EPILOGUE_SCALE] = qn_either(1e-9, 1e-6);
    }
    if (qn_cases_turn(list, 11) < 4) c.omitted |= QN_ARG_BIT(QN_EPILOGUE_ZERO);
    if (p.channels > 1) c.omitted |= QN_ARG_BIT(QN_EPILOGUE_RANGE);
    c.params.quantize = p;
    add_layout(list, &c);
}

void qn_cases_of_quantize(qn_case_list *list) {
    for (int i = 0; i < QN_COUNTOF(layouts); i++) {
        for (int type = QN_CODE_U8; type <= QN_CODE_I32; type++) {
            add_quantize(list, layout_of(i, type), false);
            if (layouts[i][0] < 2000) add_quantize(list, layout_of(i, type), true);
        }
    }
    /* Multiples of 0.5 over a scale of 0.2 lie just beside ties, where multiplying by a reciprocal goes wrong. */
    const qn_case near_ties = {
        .params.quantize = {1025, 1, 1, QN_CODE_U8, {0, 255, -INFINITY, INFINITY}},
        .fill = {[QN_QUANTIZE_X] = qn_halves(0, 50),
                 [QN_EPILOGUE_SCALE] = qn_always(0.2),
                 [QN_EPILOGUE_ZERO] = qn_always(0)},
    };
    add_layout(list, &near_ties);
}

void qn_cases_of_dequantize(qn_case_list *list) {
    for (int i = 0; i < QN_COUNTOF(layouts); i++) {
        for (int type = QN_CODE_U8; type <= QN_CODE_F32; type++) {
            const qn_case c = {
                .params.quantize = layout_of(i, type),
                .omitted = qn_cases_turn(list, 3) ? 0 : QN_ARG_BIT(QN_DEQUANTIZE_ZERO),
                .fill = {[QN_DEQUANTIZE_X] = type == QN_CODE_F32 ? qn_halves(-128, 255) : qn_any_bits(),
                         [QN_DEQUANTIZE_SCALE] = qn_uniform(0.001, 0.1),
                         [QN_DEQUANTIZE_ZERO] = type == QN_CODE_U8 ? qn_uniform(0, 255) : qn_uniform(-128, 127)},
            };
            add_layout(list, &c);
        }
    }
}

void qn_cases_of_lookup(qn_case_list *list) {
    for (int i = 0; i < QN_COUNTOF(qn_case_counts); i++) {
        const qn_case c = {.params.lookup = {qn_case_counts[i]},
                           .constant_args = QN_ARG_BIT(QN_LOOKUP_TABLE),
                           .fill = {[QN_LOOKUP_X] = qn_any_bits(), [QN_LOOKUP_TABLE] = qn_any_bits()}};
        qn_cases_add(list, &c, "%d values", qn_case_counts[i]);
    }
}

void qn_cases_of_lookup_grad(qn_case_list *list) {
    for (int i = 0; i < 2 * QN_COUNTOF(qn_case_counts); i++) {
        const qn_case c = {.params.lookup = {qn_case_counts[i / 2]},
                           .constant_args = QN_ARG_BIT(QN_LOOKUP_GRAD_SLOPES),
                           .fill = {[QN_LOOKUP_GRAD_DY] = qn_mixed(qn_uniform(-1, 1), QN_MIX_ALL),
                                    [QN_LOOKUP_GRAD_X] = qn_any_bits(),
                                    [QN_LOOKUP_GRAD_SLOPES] = i % 3 ? qn_uniform(-2, 2) : qn_either(0, 1)},
                           .in_place = i % 2 ? QN_LOOKUP_GRAD_DY : 0};
        qn_cases_add(list, &c, "%d values", c.params.lookup.count);
    }
}

void qn_cases_of_observe(qn_case_list *list) {
    const int not_finite = QN_MIX_ALL & ~QN_MIX_EXTREMES;
    const qn_fill others[] = {qn_uniform(1, 2), qn_uniform(-2, -1), qn_mixed(qn_always(NAN), not_finite),
                              qn_mixed(qn_uniform(-4, 4), QN_MIX_ALL)};
    for (int i = 0; i < 2 * QN_COUNTOF(qn_case_counts); i++) {
        const qn_case c = {.params.observe = {qn_case_counts[i / 2]},
                           .fill[QN_OBSERVE_X] =
                               i % 2 ? others[i / 2 % QN_COUNTOF(others)] : qn_mixed(qn_uniform(-4, 4), not_finite)};
        qn_cases_add(list, &c, "%d values", c.params.observe.count);
    }
}

void qn_cases_of_update_range(qn_case_list *list) {
    const qn_bounds bounds[] = {{0, 255, -INFINITY, INFINITY}, {0, 255, 0, 6}, {-8, 7, -1, INFINITY}};
    /* How far the state and what was seen reach on each side of zero. */
    const double reach[][2] = {{10, 10}, {0, 10}, {0, 0}, {1e-15, 1e-15}, {FLT_MAX, FLT_MAX}};
    for (int i = 0; i < 2 * QN_COUNTOF(bounds) * QN_COUNTOF(reach); i++) {
        const double *ends = reach[i % QN_COUNTOF(reach)];
        const qn_case c = {
            .params.update_range = {bounds[i % QN_COUNTOF(bounds)], i % 2 ? 0.01F : 0},
            .fill = {[QN_UPDATE_RANGE_STATE] = {QN_FILL_RANGE, 0, ends[0] / 4, ends[0]},
                     [QN_UPDATE_RANGE_SEEN] = {QN_FILL_RANGE, 0, ends[1] / 4, ends[1]}},
        };
        qn_cases_add(list, &c, "rate %g, state to %g, seen to %g", c.params.update_range.rate, ends[0], ends[1]);
    }
}

void qn_cases_of_dynamic_range(qn_case_list *list) {
    const double reach[] = {0, 1e-15, 0.3, 10, 1e30};
    for (int i = 0; i < QN_COUNTOF(reach); i++) {
        const qn_case c = {.params.dynamic_range = {UINT8_MAX},
                           .fill = {[QN_DYNAMIC_RANGE_SEEN] = {QN_FILL_RANGE, 0, reach[i] / 4, reach[i]}}};
        qn_cases_add(list, &c, "seen to %g", reach[i]);
    }
}

static qn_case threshold_case(qn_update_threshold_params params, qn_fill s, qn_fill seen) {
    return (qn_case){.params.update_threshold = params,
                     .fill = {[QN_UPDATE_THRESHOLD_S] = s, [QN_UPDATE_THRESHOLD_SEEN] = seen}};
}

/* Many entries are at or near the threshold, so the one that leaves often forces a search. */
static void add_cases_of_window(qn_case_list *list, int size) {
    const qn_fill steps[] = {qn_uniform(0, size), qn_uniform(size, 5 * size), qn_uniform(-2, -1)};
    const qn_fill entries[] = {qn_either(0, 0.5), qn_uniform(0.5 - 1e-6, 0.5 + 1e-6), qn_uniform(0, 0.5)};
    for (int i = 0; i < QN_COUNTOF(steps) * QN_COUNTOF(entries); i++) {
        qn_case c = threshold_case((qn_update_threshold_params){1, QN_THRESHOLD_WINDOW, size, 0}, qn_always(0.5),
                                   qn_uniform(0, 0.6));
        c.fill[QN_UPDATE_THRESHOLD_HISTORY] = entries[i / QN_COUNTOF(steps)];
        c.fill[QN_UPDATE_THRESHOLD_TALLY] = steps[i % QN_COUNTOF(steps)];
        qn_cases_add(list, &c, "window of %d", size);
    }
}

void qn_cases_of_update_threshold(qn_case_list *list) {
    const qn_fill any = qn_uniform(0, 4);
    for (int i = 0; i < 2 * QN_COUNTOF(qn_case_counts); i++) {
        const int count = qn_case_counts[i / 2], rule = i % 2 ? QN_THRESHOLD_GREATEST : QN_THRESHOLD_LATEST;
        qn_case c = threshold_case((qn_update_threshold_params){count, rule, 0, 0}, any, any);
        c.omitted = QN_ARG_BIT(QN_UPDATE_THRESHOLD_HISTORY) | QN_ARG_BIT(QN_UPDATE_THRESHOLD_TALLY);
        qn_cases_add(list, &c, "%s of %d", i % 2 ? "greatest" : "latest", count);
    }
    for (int i = 0; i < 8; i++) {
        qn_case c =
            threshold_case((qn_update_threshold_params){1, QN_THRESHOLD_AVERAGE, 0, i % 2 ? 0.9F : 0.3F}, any, any);
        c.fill[QN_UPDATE_THRESHOLD_HISTORY] = c.fill[QN_UPDATE_THRESHOLD_TALLY] = qn_uniform(0, 10);
        qn_cases_add(list, &c, "average at rate %g", c.params.update_threshold.rate);
    }
    static const int sizes[] = {1, 3, 129, 1000};
    for (int i = 0; i < QN_COUNTOF(sizes); i++) add_cases_of_window(list, sizes[i]);
}

void qn_cases_of_weight_scale(qn_case_list *list) {
    static const int sizes[][2] = {{1, 1}, {1, 1025}, {17, 9}, {16, 16}, {15, 33}, {3, 257}, {257, 1}, {130, 577}};
    /* Plain; with values that do not count; all zeros; so small that the bias decides. */
    const qn_fill weights[] = {qn_uniform(-1, 1), qn_mixed(qn_uniform(-1, 1), QN_MIX_ALL & ~QN_MIX_EXTREMES),
                               qn_always(0), qn_uniform(-1e-7, 1e-7)};
    const uint32_t no_bias = QN_ARG_BIT(QN_WEIGHT_SCALE_BIAS) | QN_ARG_BIT(QN_WEIGHT_SCALE_X_SCALE);
    for (int i = 0; i < 2 * QN_COUNTOF(weights) * QN_COUNTOF(sizes); i++) {
        const int *size = sizes[i / QN_COUNTOF(weights) % QN_COUNTOF(sizes)];
        const int pair_step = (i + i / 3) % 3;
        const qn_case c = {
            .params.weight_scale = {size[0], size[1], i % 5 ? 127 : 7, 0x1p30F, pair_step},
            .omitted = (i % 3 ? 0 : no_bias) | (i % 7 < 3 ? 0 : QN_ARG_BIT(QN_WEIGHT_SCALE_CLIP_RATIO)),
            .fill = {[QN_WEIGHT_SCALE_W] = weights[i % QN_COUNTOF(weights)],
                     [QN_WEIGHT_SCALE_BIAS] = qn_mixed(qn_uniform(-5, 5), QN_MIX_ALL),
                     [QN_WEIGHT_SCALE_X_SCALE] = qn_uniform(0.01, 0.5),
                     [QN_WEIGHT_SCALE_CLIP_RATIO] = qn_uniform(0.3, 1.2)},
        };
        qn_cases_add(list, &c, "%d rows of %d, pair step %d", size[0], size[1], pair_step);
    }
}
