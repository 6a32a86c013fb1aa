/* Cases for the kernels that walk their operands: copy, map, mask and reduce. */
#include "device/cases/build.h"

static qn_walk dense(int count) { return qn_case_walk(&(qn_case_broadcast){1, {count}, {0}}); }

void qn_cases_of_copy(qn_case_list *list) {
    static const qn_walk walks[] = {
        {1, {1}, {{1}, {1}}},
        {1, {257}, {{1}, {1}}},
        {1, {33}, {{0}, {1}}},                        /* a fill */
        {1, {31}, {{3}, {2}}},                        /* gaps on both sides */
        {2, {17, 33}, {{1, 17}, {33, 1}}},            /* a transpose, gathered */
        {2, {16, 15}, {{15, 1}, {1, 16}}},            /* and scattered */
        {2, {5, 17}, {{17, 1}, {40, 1}}},             /* part of a concatenation */
        {2, {6, 19}, {{0, 1}, {19, 1}}},              /* a repeated row */
        {3, {2, 35, 3}, {{105, 1, 35}, {105, 3, 1}}}, /* to channels-last */
        {8, {2, 2, 2, 2, 2, 2, 2, 3}, {{1, 2, 4, 8, 16, 32, 64, 128}, {192, 96, 48, 24, 12, 6, 3, 1}}},
        {2, {5, 17}, {{-40, -2}, {17, 1}}}, /* read backwards */
        {2, {6, 9}, {{9, 1}, {-20, 1}}},    /* written backwards */
        {1, {100003}, {{1}, {1}}},
        {3, {3, 785, 33}, {{25905, 1, 785}, {25905, 33, 1}}},
    };
    for (int i = 0; i < QN_COUNTOF(walks); i++) {
        for (int size = 1; size <= 8; size *= 2) {
            /* y is filled too, because its gaps must keep what they hold. */
            const qn_case c = {.params.copy = {walks[i], size},
                               .omitted = qn_cases_turn(list, 7) == 3 ? QN_ARG_BIT(QN_COPY_X) : 0,
                               .fill = {[QN_COPY_Y] = qn_any_bits(), [QN_COPY_X] = qn_any_bits()}};
            qn_cases_add(list, &c, "%d bytes, %s", size, qn_case_walk_text(&walks[i], 2).text);
        }
    }
}

static int operand_count(int op) {
    if (op == QN_MAP_MUL_ADD || (op >= QN_MAP_TO_LEVEL && op <= QN_MAP_LEVEL_SLOPE)) return 3;
    if (op >= QN_MAP_POW) return 2;
    return (op >= QN_MAP_ADD && op < QN_MAP_MUL_ADD) || op == QN_MAP_LEVELS || op == QN_MAP_LEVELS_CLIPPED ? 2 : 1;
}

static bool rounds(int op) { return op >= QN_MAP_ROUND_EVEN && op <= QN_MAP_ROUND_HALF; }

static qn_case map_case(int op, qn_walk walk, qn_fill values) {
    qn_case c = {.params.map = {walk, op, 1.0F / 6, 0.5F}};
    if (op == QN_MAP_CLIP || op == QN_MAP_CLIP_GRAD) c.params.map = (qn_map_params){walk, op, -1, 2.5F};
    if (rounds(op)) c.params.map = (qn_map_params){walk, op, -16, 15};
    if (op == QN_MAP_TO_LEVEL || op == QN_MAP_FROM_LEVEL) c.params.map.alpha = 255;
    for (int operand = 0; operand < 3; operand++) {
        c.fill[QN_MAP_A + operand] = values;
        if (operand >= operand_count(op)) c.omitted |= QN_ARG_BIT(QN_MAP_A + operand);
    }
    return c;
}

static void add_map(qn_case_list *list, qn_case c) {
    const qn_map_params *p = &c.params.map;
    qn_cases_add(list, &c, "op %d, %s", p->op, qn_case_walk_text(&p->walk, operand_count(p->op)).text);
}

static void add_cases_of_map_op(qn_case_list *list, int op) {
    add_map(list, map_case(op, dense(qn_case_counts[op % 9]), qn_uniform(-4, 4)));
    add_map(list, map_case(op, dense(513), qn_mixed(qn_uniform(-20, 20), QN_MIX_ALL)));

    /* Values that land exactly on the limits of the piecewise operations. */
    qn_case limits = map_case(op, dense(131), qn_halves(-3, 3));
    limits.params.map.alpha = rounds(op) || op == QN_MAP_CLIP || op == QN_MAP_CLIP_GRAD ? 0 : 0.25F;
    add_map(list, limits);

    for (int operand = 0; operand < operand_count(op); operand++) {
        qn_case in_place = map_case(op, dense(67), qn_uniform(-4, 4));
        in_place.in_place = QN_MAP_A + operand;
        add_map(list, in_place);
    }
    add_map(list, map_case(op, qn_case_walk(&qn_case_broadcasts[op % 12]), qn_uniform(-4, 4)));
}

/* Ties at several sizes, the steps below float8's least normal number, and both sides of its greatest. */
static void add_cases_of_rounding(qn_case_list *list, int op) {
    const qn_fill values[] = {qn_halves(-40, 40), qn_halves(-600, 600), qn_uniform(-0.04, 0.04),
                              qn_uniform(-2e-4, 2e-4), qn_mixed(qn_uniform(-7e4, 7e4), QN_MIX_ALL)};
    for (int i = 0; i < QN_COUNTOF(values); i++) {
        qn_case c = map_case(op, dense(201 + i), values[i]);
        c.params.map.beta = op == QN_MAP_ROUND_E4M3 ? 448 : 57344;
        c.params.map.alpha = -c.params.map.beta;
        add_map(list, c);
    }
}

void qn_cases_of_map(qn_case_list *list) {
    for (int op = 0; op < QN_MAP_COUNT; op++) add_cases_of_map_op(list, op);
    for (int op = QN_MAP_ROUND_EVEN; rounds(op); op++) add_cases_of_rounding(list, op);
    for (int i = 0; i < QN_COUNTOF(qn_case_broadcasts); i++) {
        qn_case c = map_case(QN_MAP_SUB, qn_case_walk(&qn_case_broadcasts[i]), qn_uniform(-4, 4));
        c.in_place = qn_case_broadcasts[i].along[0] ? 0 : QN_MAP_A;
        add_map(list, c);
        add_map(list, map_case(QN_MAP_MUL_ADD, c.params.map.walk, qn_uniform(-4, 4)));
    }
    qn_case ties = map_case(QN_MAP_TO_LEVEL, dense(401), qn_halves(-2, 2));
    ties.params.map.alpha = 2;
    add_map(list, ties);
    const qn_walk transposed = {2, {17, 9}, {{1, 17}, {20, 2}}};
    add_map(list, map_case(QN_MAP_DIV, transposed, qn_uniform(-4, 4)));
    qn_case relu = map_case(QN_MAP_CLIP, dense(150001), qn_mixed(qn_uniform(-4, 4), QN_MIX_ALL));
    relu.params.map.alpha = 0;
    relu.params.map.beta = INFINITY;
    add_map(list, relu);
    add_map(list, map_case(QN_MAP_POW, dense(1025), qn_halves(-70, 70)));
    for (int op = QN_MAP_SIN; op <= QN_MAP_LOG1P; op++)
        for (int digits = -7; digits <= 38; digits += 9)
            add_map(list, map_case(op, dense(129), qn_uniform(-pow(10, digits), pow(10, digits))));
    add_map(list, map_case(QN_MAP_EXP, dense(1025), qn_uniform(-90, 90)));
    add_map(list, map_case(QN_MAP_GELU, dense(4099), qn_uniform(-6, 6)));
    add_map(list, map_case(QN_MAP_SIGMOID, dense(70001), qn_uniform(-19, 19)));
}

void qn_cases_of_mask(qn_case_list *list) {
    for (int i = 0; i < 2 * QN_COUNTOF(qn_case_counts); i++) {
        const qn_case c = {
            .params.mask = {qn_case_counts[i / 2]},
            .fill = {[QN_MASK_X] = qn_mixed(qn_uniform(-1, 1), QN_MIX_ALL), [QN_MASK_MASK] = qn_either(0, 1)},
            .in_place = i % 2 ? QN_MASK_X : 0,
        };
        qn_cases_add(list, &c, "%d values", c.params.mask.count);
    }
}

void qn_cases_of_reduce(qn_case_list *list) {
    static const qn_walk shapes[][2] = {
        /* kept, summed */
        {{1, {1}, {{0}}}, {1, {1}, {{1}}}},
        {{1, {33}, {{1}}}, {1, {1}, {{0}}}},
        {{1, {1}, {{0}}}, {1, {257}, {{1}}}},
        {{1, {15}, {{17}}}, {1, {17}, {{1}}}},
        {{1, {17}, {{1}}}, {1, {31}, {{17}}}},
        {{1, {16}, {{1}}}, {1, {257}, {{16}}}},
        {{1, {257}, {{1}}}, {1, {3}, {{257}}}},
        {{1, {3}, {{1}}}, {1, {1025}, {{3}}}},
        {{2, {3, 33}, {{1617, 1}}}, {1, {49}, {{33}}}},
        {{1, {5}, {{35}}}, {2, {4, 35}, {{175, 1}}}},
        {{3, {2, 3, 2}, {{360, 24, 3}}}, {3, {5, 4, 3}, {{72, 6, 1}}}},
        {{1, {7}, {{1}}}, {1, {9}, {{0}}}},
        {{1, {1}, {{0}}}, {1, {70001}, {{1}}}},
        {{1, {33}, {{1}}}, {1, {4099}, {{33}}}},
        {{1, {1031}, {{65}}}, {1, {65}, {{1}}}},
        {{2, {32, 64}, {{3136, 1}}}, {1, {49}, {{64}}}},
    };
    for (int i = 0; i < QN_COUNTOF(shapes); i++) {
        const qn_walk *kept = &shapes[i][0], *summed = &shapes[i][1];
        double terms = 1;
        for (int d = 0; d < summed->rank; d++) terms *= summed->dim[d];
        const float factor = i % 2 ? 1 : (float)(1 / terms);
        const qn_case c = {.params.reduce = {*kept, *summed, factor, QN_REDUCE_SUM},
                           .fill[QN_REDUCE_X] = qn_uniform(-1, 1),
                           .magnitude[QN_REDUCE_Y] = factor * sqrt(terms)};
        qn_cases_add(list, &c, "keep %s, sum %s", qn_case_walk_text(kept, 1).text, qn_case_walk_text(summed, 1).text);

        const qn_case greatest = {.params.reduce = {*kept, *summed, 3, QN_REDUCE_ABS_MAX},
                                  .fill[QN_REDUCE_X] = qn_mixed(qn_uniform(-1, 1), QN_MIX_ALL & ~QN_MIX_EXTREMES)};
        qn_cases_add(list, &greatest, "keep %s, abs-max %s", qn_case_walk_text(kept, 1).text,
                     qn_case_walk_text(summed, 1).text);
    }
}
