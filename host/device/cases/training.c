/* Cases for batch normalization, softmax, the loss and the optimizers. */
#include "device/cases/build.h"

typedef struct norm_shape {
    int rows, channels;
    double centre; /* the values lie within 1 of it */
} norm_shape;

static const norm_shape norm_shapes[] = {
    {1, 1, 0},   {1, 17, 0},  {2, 3, 0},     {15, 16, 0},    {33, 15, 2},   {17, 33, 0},   {257, 1, -1},
    {9, 257, 0}, {64, 31, 0}, {257, 5, 500}, {31, 16, -500}, {3137, 24, 1}, {1031, 65, 0}, {1031, 33, 100},
};

/* A float holds the mean to 6e-8 of its size, and that error is in every centred value. */
static double centring_magnitude(const norm_shape *shape) { return 2 + fabs(shape->centre) / 10; }

static void add_norm(qn_case_list *list, qn_case *c, const norm_shape *shape) {
    c->params.batch_norm = (qn_batch_norm_params){shape->rows, shape->channels, shape->rows > 2 ? 1e-5F : 1e-2F, 0.9F};
    qn_cases_add(list, c, "%d rows of %d, around %g", shape->rows, shape->channels, shape->centre);
}

void qn_cases_of_batch_norm(qn_case_list *list) {
    for (int i = 0; i < QN_COUNTOF(norm_shapes); i++) {
        const norm_shape *shape = &norm_shapes[i];
        const double magnitude = centring_magnitude(shape);
        qn_case c = {
            .fill = {[QN_BATCH_NORM_RUNNING_MEAN] = qn_uniform(-1, 1),
                     [QN_BATCH_NORM_RUNNING_VARIANCE] = qn_uniform(0.5, 2),
                     [QN_BATCH_NORM_X] = qn_uniform(shape->centre - 1, shape->centre + 1),
                     [QN_BATCH_NORM_GAMMA] = qn_halves(-1, 1),
                     [QN_BATCH_NORM_BETA] = qn_uniform(-1, 1)},
            .magnitude = {[QN_BATCH_NORM_Y] = magnitude,
                          [QN_BATCH_NORM_MEAN] = 1,
                          [QN_BATCH_NORM_INV_STD] = magnitude,
                          [QN_BATCH_NORM_RUNNING_MEAN] = 1,
                          [QN_BATCH_NORM_RUNNING_VARIANCE] = magnitude / 10},
        };
        add_norm(list, &c, shape);
    }
}

void qn_cases_of_batch_norm_grad(qn_case_list *list) {
    for (int i = 0; i < QN_COUNTOF(norm_shapes); i++) {
        const norm_shape *shape = &norm_shapes[i];
        const double magnitude = centring_magnitude(shape);
        qn_case c = {
            .fill = {[QN_BATCH_NORM_GRAD_DY] = qn_uniform(-1, 1),
                     [QN_BATCH_NORM_GRAD_X] = qn_uniform(shape->centre - 1, shape->centre + 1),
                     [QN_BATCH_NORM_GRAD_GAMMA] = qn_halves(-1, 1),
                     [QN_BATCH_NORM_GRAD_MEAN] = qn_uniform(shape->centre - 0.1, shape->centre + 0.1),
                     [QN_BATCH_NORM_GRAD_INV_STD] = qn_uniform(1, 2)},
            .magnitude = {[QN_BATCH_NORM_GRAD_DX] = magnitude,
                          [QN_BATCH_NORM_GRAD_DGAMMA] = sqrt(shape->rows),
                          [QN_BATCH_NORM_GRAD_DBETA] = sqrt(shape->rows)},
        };
        add_norm(list, &c, shape);
    }
}

enum { LOGIT_KINDS = 4 };

/* Plain; too large for exp; too small for it; masked, where a row is long enough to keep a finite value. */
static qn_fill logits_of(int kind, int length) {
    const qn_fill fills[LOGIT_KINDS] = {qn_uniform(-8, 8), qn_uniform(990, 1000), qn_halves(-1003, -1000),
                                        qn_mixed(qn_uniform(-200, 200), length >= 10 ? QN_MIX_MINUS_INFINITY : 0)};
    return fills[kind];
}

void qn_cases_of_softmax(qn_case_list *list) {
    static const int shapes[][3] = {{1, 1, 1},   {17, 10, 1}, {3, 16, 1},  {2, 33, 1},    {1, 1000, 1},
                                    {2, 15, 17}, {3, 2, 31},  {1, 257, 3}, {1031, 33, 1}, {3, 21, 523}};
    for (int i = 0; i < (LOGIT_KINDS + 1) * QN_COUNTOF(shapes); i++) {
        const int *shape = shapes[i / (LOGIT_KINDS + 1)], kind = i % (LOGIT_KINDS + 1);
        const qn_softmax_params p = {shape[0], shape[1], shape[2], kind == LOGIT_KINDS};
        const qn_case c = {.params.softmax = p,
                           .fill[QN_SOFTMAX_X] = p.logarithm ? qn_uniform(-90, 90) : logits_of(kind, p.length),
                           .magnitude[QN_SOFTMAX_Y] = p.logarithm ? 1 : 1e-3};
        qn_cases_add(list, &c, "%s[%d, %d, %d]", p.logarithm ? "log of " : "", p.outer, p.length, p.inner);
    }
}

static void add_cross_entropy(qn_case_list *list, qn_cross_entropy_params p, qn_fill scores, uint32_t omitted) {
    const qn_case c = {
        .params.cross_entropy = p,
        .omitted = omitted,
        .fill = {[QN_CROSS_ENTROPY_SCORES] = scores, [QN_CROSS_ENTROPY_LABELS] = qn_uniform(0, p.classes - 1)},
        .magnitude = {[QN_CROSS_ENTROPY_LOSS] = 1, [QN_CROSS_ENTROPY_GRADIENT] = 0.1 / p.rows},
    };
    qn_cases_add(list, &c, "%d rows of %d %s", p.rows, p.classes, p.on_probabilities ? "probabilities" : "logits");
}

void qn_cases_of_cross_entropy(qn_case_list *list) {
    static const int sizes[][2] = {{1, 1}, {1, 10}, {17, 2}, {33, 10}, {15, 33}, {3, 1000}, {257, 16}, {1031, 31}};
    const uint32_t rank = QN_ARG_BIT(QN_CROSS_ENTROPY_RANK), gradient = QN_ARG_BIT(QN_CROSS_ENTROPY_GRADIENT);
    const uint32_t omitted[] = {0, rank, 0, gradient, 0, rank | gradient, 0};
    for (int i = 0; i < QN_COUNTOF(sizes); i++) {
        const qn_cross_entropy_params logits = {sizes[i][0], sizes[i][1], false, 0};
        const qn_cross_entropy_params probabilities = {sizes[i][0], sizes[i][1], true, 104};
        for (int kind = 0; kind < LOGIT_KINDS; kind++)
            add_cross_entropy(list, logits, logits_of(kind, logits.classes), omitted[qn_cases_turn(list, 7)]);
        add_cross_entropy(list, probabilities, qn_uniform(0, 1), omitted[qn_cases_turn(list, 7)]);
        add_cross_entropy(list, probabilities, qn_halves(0, 1), omitted[qn_cases_turn(list, 7)]);
    }
    add_cross_entropy(list, (qn_cross_entropy_params){5, 10, false, 0}, qn_always(NAN), gradient);
    add_cross_entropy(list, (qn_cross_entropy_params){65, 10, true, 104}, qn_mixed(qn_uniform(-1, 1), QN_MIX_NAN),
                      gradient);
}

void qn_cases_of_optimizer(qn_case_list *list) {
    for (int i = 0; i < 2 * QN_COUNTOF(qn_case_counts); i++) {
        const int rule = i % 2 ? QN_OPTIMIZER_ADAM : QN_OPTIMIZER_SGD;
        const bool first_step = i % 5 == 4;
        qn_case c = {
            .params.optimizer = {qn_case_counts[i / 2], rule, 0.9F, 0.999F, 1e-8F, i % 3 ? 0.01F : 0},
            .omitted = rule == QN_OPTIMIZER_SGD ? QN_ARG_BIT(QN_OPTIMIZER_V) : 0,
            .fill = {[QN_OPTIMIZER_W] = qn_uniform(-1, 1),
                     [QN_OPTIMIZER_M] = first_step ? qn_always(0) : qn_uniform(-1, 1),
                     [QN_OPTIMIZER_V] = first_step ? qn_always(0) : qn_uniform(0, 1),
                     [QN_OPTIMIZER_G] = qn_mixed(qn_uniform(-1, 1), QN_MIX_ALL),
                     [QN_OPTIMIZER_RATES] = qn_uniform(0.001, 2)},
        };
        qn_cases_add(list, &c, "rule %d, %d values", rule, c.params.optimizer.count);
        c.fill[QN_OPTIMIZER_RATES] = qn_always(0);
        if (i / 2 == 3) qn_cases_add(list, &c, "rule %d, at rest", rule);
    }
}
