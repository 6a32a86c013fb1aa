#include "jobs/calibrate/gptq/moments.h"

#include <math.h>

#include "base/median.h"

/* A residual sum is normalized before it is read, so an error counts in relation to its row. Language models have a few
 * rows that are a hundred times the size of the others. Those count as if they had this many times the median size. */
#define MOST_USUAL_SIZES 2.0

/* The Hessian's upper triangle is summed in strips of this many rows. */
enum { STRIP_ROWS = 192 };
enum { X, REST, TARGET, TENSORS };

typedef struct row {
    int64_t index;
    double size;
} row;

typedef struct meter {
    qn_moments *out;
    const qn_sweep *sweep;
    const qn_site *site;
    qn_multiplier *multiplier;
    int64_t width; /* of the lack */
    qn_sweep_part part[QN_SIDE_COUNT];
    /* Of the batch in hand. */
    qn_tensor *tensor[TENSORS];
    row *rows;
    double *sizes;
    float *values;
    size_t row_room, size_room, value_room;
} meter;

static const float *row_of(const meter *m, int which, int64_t index) {
    return (const float *)m->tensor[which]->values + index * (which == X ? m->site->length : m->width);
}

static double size_of(const float *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += isfinite(values[i]) ? (double)values[i] * values[i] : 0;
    return sqrt(sum);
}

static qn_status list_rows(int64_t *count, meter *m, int batch) {
    const qn_site *site = m->site;
    const int64_t all = qn_sweep_rows_in_use(m->sweep, batch, qn_tensor_count(m->tensor[X]) / site->length);
    QN_TRY(qn_reserve(&m->rows, &m->row_room, (size_t)all + 1, sizeof *m->rows));
    for (int64_t i = 0; i < all; i++)
        if (!qn_sweep_is_padding(m->sweep, batch, site->x, i * site->length))
            m->rows[(*count)++] = (row){i, m->tensor[REST] ? size_of(row_of(m, TARGET, i), m->width) : 0};
    return QN_OK;
}

static qn_status find_size_limit(double *limit, meter *m, int64_t count) {
    QN_TRY(qn_reserve(&m->sizes, &m->size_room, (size_t)count, sizeof *m->sizes));
    for (int64_t i = 0; i < count; i++) m->sizes[i] = m->rows[i].size;
    *limit = MOST_USUAL_SIZES * qn_median(m->sizes, (size_t)count);
    return QN_OK;
}

/* A sum may hold infinities, as a mask does, and nothing is lacking there. */
static void copy_row(float *restrict x, float *restrict lack, const meter *m, int64_t index, float weight) {
    const float *input = row_of(m, X, index), *target = m->width ? row_of(m, TARGET, index) : NULL;
    const bool is_of_inputs = m->site->target == m->site->x;
    const float *rest = is_of_inputs ? input : m->tensor[REST] ? row_of(m, REST, index) : NULL;
    const qn_value *bias = is_of_inputs ? NULL : qn_layer_parameter(m->site->layers[0], QN_LAYER_BIAS);
    for (int64_t i = 0; i < m->site->length; i++) x[i] = weight * input[i];
    for (int64_t i = 0; i < m->width; i++)
        lack[i] = weight * (target[i] - (rest ? rest[i] : 0) - (bias ? ((const float *)bias->data->values)[i] : 0));
}

static qn_status add_products(const meter *m, qn_matrix x, qn_matrix lack, int half) {
    const qn_matrix hessian = m->out->hessian;
    for (int64_t first = 0; first < hessian.rows; first += STRIP_ROWS) {
        const int64_t end = QN_MIN(first + STRIP_ROWS, hessian.rows);
        QN_TRY(qn_add_product(m->multiplier, qn_matrix_columns(qn_matrix_rows(hessian, first, end), first, x.columns),
                              1, qn_transposed(qn_matrix_columns(x, first, end)),
                              qn_matrix_columns(x, first, x.columns)));
    }
    if (m->site->target != m->site->x)
        QN_TRY(qn_add_product(m->multiplier, lack, -1, x, qn_transposed(qn_weights_of(m->site->layers[0]))));
    for (int64_t i = 0; i < lack.rows * lack.columns; i++)
        if (!isfinite(lack.values[i])) lack.values[i] = 0;
    return qn_add_product(m->multiplier, m->out->lack[half], 1, qn_transposed(x), lack);
}

static void add_squares(qn_matrix hessian, qn_matrix x) {
    for (int64_t i = 0; i < x.rows; i++)
        for (int64_t j = 0; j < x.columns; j++)
            qn_matrix_row(hessian, j)[j] += qn_matrix_row(x, i)[j] * qn_matrix_row(x, i)[j];
}

static qn_status add_batch(meter *m, int batch) {
    const int64_t length = m->site->length;
    int64_t count = 0;
    double limit = 0;
    QN_TRY(qn_sweep_compute(&m->tensor[X], &m->part[QN_QUANTIZED], m->sweep, batch));
    if (m->width) QN_TRY(qn_sweep_compute(&m->tensor[TARGET], &m->part[QN_EXACT], m->sweep, batch));
    QN_TRY(list_rows(&count, m, batch));
    if (count == 0) return QN_OK;
    QN_TRY(find_size_limit(&limit, m, count));
    QN_TRY(qn_reserve(&m->values, &m->value_room, (size_t)(count * (length + m->width)), sizeof(float)));
    const qn_matrix x = {m->values, count, length, length, false};
    const qn_matrix lack = {m->values + count * length, count, m->width, m->width, false};
    for (int64_t i = 0; i < count; i++)
        copy_row(qn_matrix_row(x, i), qn_matrix_row(lack, i), m, m->rows[i].index,
                 limit > 0 && m->rows[i].size > limit ? (float)(limit / m->rows[i].size) : 1);
    m->out->rows += count;
    if (m->width) return add_products(m, x, lack, batch % QN_SAMPLE_HALVES);
    add_squares(m->out->hessian, x);
    return QN_OK;
}

qn_status qn_measure_moments(qn_moments *out, const qn_sweep *sweep, const qn_site *site, bool only_diagonal,
                             qn_multiplier *multiplier) {
    qn_value *const quantized[] = {[X] = site->x, [REST] = site->rest};
    const int64_t width = site->target == site->x ? site->length : qn_weights_of(site->layers[0]).rows;
    meter m = {out,
               sweep,
               site,
               multiplier,
               only_diagonal ? 0 : width,
               .part = {[QN_EXACT] = {.side = QN_EXACT, .wanted = &site->target, .count = 1},
                        [QN_QUANTIZED] = {
                            .side = QN_QUANTIZED, .wanted = quantized, .count = site->rest && !only_diagonal ? 2 : 1}}};
    qn_status status = qn_matrix_create(&out->hessian, site->length, site->length);
    for (int half = 0; status == QN_OK && m.width && half < QN_SAMPLE_HALVES; half++)
        status = qn_matrix_create(&out->lack[half], site->length, m.width);
    for (int batch = 0; status == QN_OK && batch < sweep->batch_count; batch++) {
        status = add_batch(&m, batch);
        for (int i = 0; i < TENSORS; i++) {
            qn_tensor_destroy(m.tensor[i]);
            m.tensor[i] = NULL;
        }
    }
    for (int side = 0; side < QN_SIDE_COUNT; side++) qn_sweep_part_release(&m.part[side]);
    qn_free(m.rows);
    qn_free(m.sizes);
    qn_free(m.values);
    return status;
}

void qn_moments_release(qn_moments *moments) {
    qn_free(moments->hessian.values);
    for (int half = 0; half < QN_SAMPLE_HALVES; half++) qn_free(moments->lack[half].values);
    *moments = (qn_moments){0};
}
