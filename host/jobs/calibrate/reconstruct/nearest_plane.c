/* Both halves split their rows in two until few are left, so that nearly all of the work is in products on the device.
 */
#include "jobs/calibrate/reconstruct/nearest_plane.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "jobs/calibrate/reconstruct/layer_codes.h"

enum { ROWS_ON_HOST = 32 };

static void subtract_multiple(float *restrict y, float factor, const float *restrict x, int64_t count) {
    for (int64_t i = 0; i < count; i++) y[i] -= factor * x[i];
}

/* `a` starts on the diagonal. */
qn_status qn_factorize(qn_multiplier *multiplier, qn_matrix a) {
    if (a.rows > ROWS_ON_HOST) {
        const int64_t half = a.rows / 2;
        const qn_matrix done = qn_matrix_columns(qn_matrix_rows(a, 0, half), half, a.columns);
        const qn_matrix rest = qn_matrix_columns(qn_matrix_rows(a, half, a.rows), half, a.columns);
        QN_TRY(qn_factorize(multiplier, qn_matrix_rows(a, 0, half)));
        QN_TRY(qn_add_product(multiplier, rest, -1, qn_transposed(qn_matrix_columns(done, 0, rest.rows)), done));
        return qn_factorize(multiplier, rest);
    }
    for (int64_t j = 0; j < a.rows; j++) {
        float *row = qn_matrix_row(a, j);
        for (int64_t i = 0; i < j; i++)
            subtract_multiple(row + j, qn_matrix_row(a, i)[j], qn_matrix_row(a, i) + j, a.columns - j);
        const float factor = 1 / sqrtf(row[j]);
        if (!isfinite(factor)) return qn_fail(QN_ERR_INVALID, "its input is not finite, or is too large");
        for (int64_t i = j; i < a.columns; i++) row[i] *= factor;
    }
    return QN_OK;
}

static qn_status substitute(const qn_substitution *s, int64_t first, int64_t end) {
    if (end - first <= s->step) {
        s->round(s->state, first, end);
        return QN_OK;
    }
    const int64_t middle = first + (end - first + s->step - 1) / s->step / 2 * s->step;
    QN_TRY(substitute(s, middle, end));
    QN_TRY(qn_add_product(s->multiplier, qn_matrix_rows(s->work, first, middle), -1,
                          qn_matrix_columns(qn_matrix_rows(s->factor, first, middle), middle, end),
                          qn_matrix_rows(s->work, middle, end)));
    return substitute(s, first, middle);
}

qn_status qn_substitute_back(const qn_substitution *substitution) {
    return substitute(substitution, 0, substitution->work.rows);
}

typedef struct trial {
    const qn_rounding_problem *problem;
    qn_multiplier *multiplier;
    qn_matrix codes;
    qn_matrix work; /* the part of z that is still to be met, and in a row that has been rounded, e */
    float *scales;
    double *costs, *least_costs;
} trial;

static void round_row(const trial *t, int64_t j) {
    const qn_rounding_problem *p = t->problem;
    const float pivot = qn_matrix_row(p->factors, j)[j], *weights = qn_matrix_row(p->weights, j);
    float *work = qn_matrix_row(t->work, j), *codes = qn_matrix_row(t->codes, j);
    for (int64_t c = 0; c < t->codes.columns; c++) {
        float code = qn_code_beside(rintf((weights[c] + work[c] / pivot) / t->scales[c]), 0, p->qmax);
        for (int k = 0; k < 2; k++)
            if (p->partners[j][k] > j)
                code = qn_code_beside(code, qn_matrix_row(t->codes, p->partners[j][k])[c], p->qmax);
        const float change = code * t->scales[c] - weights[c], miss = pivot * change - work[c];
        t->costs[c] += (double)miss * miss;
        codes[c] = code;
        work[c] = change;
    }
}

static void round_rows(const void *state, int64_t first, int64_t end) {
    const trial *t = state;
    const qn_matrix u = t->problem->factors;
    for (int64_t j = end - 1; j >= first; j--) {
        for (int64_t i = j + 1; i < end; i++)
            subtract_multiple(qn_matrix_row(t->work, j), qn_matrix_row(u, j)[i], qn_matrix_row(t->work, i),
                              t->work.columns);
        round_row(t, j);
    }
}

/* Each trial multiplies each output's best scale so far. */
static qn_status try_scales(qn_matrix codes, float *scales, const trial *t) {
    static const float factors[] = {1, 1.15F, 0.85F, 1.07F, 0.93F, 1.03F, 0.97F};
    const int64_t inputs = codes.rows, outputs = codes.columns;
    for (int n = 0; n < QN_COUNTOF(factors); n++) {
        for (int64_t c = 0; c < outputs; c++) t->scales[c] = scales[c] * factors[n], t->costs[c] = 0;
        for (int64_t j = 0; j < inputs; j++)
            memcpy(qn_matrix_row(t->work, j), qn_matrix_row(t->problem->factors, j) + inputs,
                   (size_t)outputs * sizeof(float));
        QN_TRY(qn_substitute_back(
            &(qn_substitution){t->multiplier, t->problem->factors, t->work, ROWS_ON_HOST, round_rows, t}));
        for (int64_t c = 0; c < outputs; c++)
            if (n == 0 || t->costs[c] < t->least_costs[c]) t->least_costs[c] = t->costs[c], scales[c] = t->scales[c];
        for (int64_t j = 0; j < inputs; j++)
            for (int64_t c = 0; c < outputs; c++)
                if (scales[c] == t->scales[c]) qn_matrix_row(codes, j)[c] = qn_matrix_row(t->codes, j)[c];
    }
    return QN_OK;
}

qn_status qn_round_to_nearest_plane(qn_matrix codes, float *scales, qn_multiplier *multiplier,
                                    const qn_rounding_problem *problem) {
    const size_t outputs = (size_t)codes.columns;
    trial t = {.problem = problem,
               .multiplier = multiplier,
               .scales = qn_alloc(outputs, sizeof(float)),
               .costs = qn_alloc(outputs, sizeof(double)),
               .least_costs = qn_alloc(outputs, sizeof(double))};
    qn_status status = t.scales && t.costs && t.least_costs ? QN_OK : QN_ERR_NO_MEMORY;
    if (status == QN_OK) status = qn_matrix_create(&t.codes, codes.rows, codes.columns);
    if (status == QN_OK) status = qn_matrix_create(&t.work, codes.rows, codes.columns);
    if (status == QN_OK) status = try_scales(codes, scales, &t);
    qn_free(t.codes.values);
    qn_free(t.work.values);
    qn_free(t.scales);
    qn_free(t.costs);
    qn_free(t.least_costs);
    return status;
}
