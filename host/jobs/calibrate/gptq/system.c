#include "jobs/calibrate/gptq/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/median.h"
#include "jobs/calibrate/reconstruct/nearest_plane.h"

/* Each input's sum of squares is raised by a part of the median one, so that one that the samples hardly move keeps its
 * weight, and by a part of itself. The mean would be that of a few outliers. */
#define DAMPING 0.01
#define OWN_DAMPING 0.001
/* With few rows for each input, the Hessian is much chance. So the parts grow by these, times inputs over rows. */
#define SHRINKAGE 1.5
#define OWN_SHRINKAGE 0.2

typedef struct ranked_input {
    int64_t index, group;
    double of_group, own; /* sums of squares */
} ranked_input;

static int compare(double a, double b) { return (a > b) - (a < b); }

static int by_rank(const void *a, const void *b) {
    const ranked_input *x = a, *y = b;
    if (x->group != y->group)
        return x->of_group != y->of_group ? compare(x->of_group, y->of_group) : x->group < y->group ? -1 : 1;
    return x->own != y->own ? compare(x->own, y->own) : x->index < y->index ? -1 : 1;
}

/* The groups that vary most are rounded first, while most others are left to make up for them, and so are the inputs
 * within each. */
static void rank_inputs(ranked_input *inputs, const qn_site *site, qn_matrix hessian) {
    for (int64_t first = 0; first < site->length; first += site->group_size) {
        const int64_t end = QN_MIN(first + site->group_size, site->length);
        double sum = end - first < site->group_size ? INFINITY : 0;
        for (int64_t j = first; j < end; j++) sum += qn_matrix_row(hessian, j)[j];
        for (int64_t j = first; j < end; j++) inputs[j] = (ranked_input){j, first, sum, qn_matrix_row(hessian, j)[j]};
    }
    qsort(inputs, (size_t)site->length, sizeof *inputs, by_rank);
}

/* The median of those that are not 0, or 1. */
static qn_status find_usual_square(double *usual, double *squares, qn_matrix hessian) {
    int64_t count = 0;
    for (int64_t j = 0; j < hessian.rows; j++) {
        const float square = qn_matrix_row(hessian, j)[j];
        if (!isfinite(square)) return qn_fail(QN_ERR_INVALID, "its input is not finite, or is too large");
        if (isnormal(square * (float)DAMPING)) squares[count++] = square;
    }
    *usual = count ? qn_median(squares, (size_t)count) : 1;
    return QN_OK;
}

/* Sets `all` to the damped Hessian, and beside it the two halves of the lack. */
static void arrange(qn_matrix all, const int64_t *input_of, const qn_moments *moments, double usual) {
    const int64_t length = all.rows, width = moments->lack[0].columns;
    const double scarcity = (double)length / (double)moments->rows;
    for (int64_t j = 0; j < length; j++) {
        float *row = qn_matrix_row(all, j);
        for (int64_t i = j; i < length; i++)
            row[i] =
                qn_matrix_row(moments->hessian, QN_MIN(input_of[i], input_of[j]))[QN_MAX(input_of[i], input_of[j])];
        row[j] += (float)((DAMPING + SHRINKAGE * scarcity) * usual + (OWN_DAMPING + OWN_SHRINKAGE * scarcity) * row[j]);
        for (int half = 0; width && half < QN_SAMPLE_HALVES; half++)
            memcpy(row + length + half * width, qn_matrix_row(moments->lack[half], input_of[j]),
                   (size_t)width * sizeof(float));
    }
}

/* Most of what a layer's result lacks cannot be told from its input, and fitting that part would only add noise. So
 * each row of z shrinks to the share of it on which the two halves of the samples agree. */
static void join_halves(qn_matrix lack) {
    for (int64_t j = 0; j < lack.rows; j++) {
        float *one = qn_matrix_row(lack, j);
        const float *other = one + lack.columns;
        double agreed = 0, all = 0;
        for (int64_t i = 0; i < lack.columns; i++) {
            const double sum = (double)one[i] + other[i];
            agreed += 4.0 * one[i] * other[i];
            all += sum * sum;
        }
        const float share = agreed > 0 ? (float)(agreed / all) : 0;
        for (int64_t i = 0; i < lack.columns; i++) one[i] = share * (one[i] + other[i]);
    }
}

static qn_status create(qn_site_system *out, const qn_site *site, const qn_moments *moments, qn_multiplier *multiplier,
                        ranked_input *inputs, double *squares) {
    const int64_t length = site->length, width = moments->lack[0].columns;
    double usual = 1;
    QN_TRY(find_usual_square(&usual, squares, moments->hessian));
    rank_inputs(inputs, site, moments->hessian);
    for (int64_t j = 0; j < length; j++) out->input_of[j] = inputs[j].index;
    QN_TRY(qn_matrix_create(&out->factor, length, length + QN_SAMPLE_HALVES * width));
    arrange(out->factor, out->input_of, moments, usual);
    QN_TRY(qn_factorize(multiplier, out->factor));
    out->lack = qn_matrix_columns(out->factor, length, length + width);
    out->factor.columns = length;
    join_halves(out->lack);
    return QN_OK;
}

qn_status qn_site_system_create(qn_site_system *out, const qn_site *site, const qn_moments *moments,
                                qn_multiplier *multiplier) {
    ranked_input *inputs = qn_alloc((size_t)site->length, sizeof *inputs);
    double *squares = qn_alloc((size_t)site->length, sizeof *squares);
    out->input_of = qn_alloc((size_t)site->length, sizeof *out->input_of);
    const qn_status status =
        inputs && squares && out->input_of ? create(out, site, moments, multiplier, inputs, squares) : QN_ERR_NO_MEMORY;
    qn_free(inputs);
    qn_free(squares);
    return status;
}

void qn_site_system_scale(const qn_site_system *system, const qn_site *site, const float *factors) {
    for (int64_t j = 0; j < site->length; j++) {
        float *row = qn_matrix_row(system->factor, j), *lack = qn_matrix_row(system->lack, j);
        for (int64_t i = j; i < site->length; i++) row[i] *= factors[system->input_of[i]];
        for (int64_t i = 0; site->target == site->x && i < system->lack.columns; i++) lack[i] *= factors[i];
    }
}

void qn_site_system_release(qn_site_system *system) {
    qn_free(system->input_of);
    qn_free(system->factor.values);
    *system = (qn_site_system){0};
}
