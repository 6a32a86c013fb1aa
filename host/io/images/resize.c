#include "io/images/resize.h"

#include <math.h>

#include "base/memory.h"

#define PI 3.14159265358979323846
/* Leaves an int32 room for a byte, a sign, and weights whose magnitudes sum to more than 1. */
enum { FRACTION_BITS = 22, ONE = 1 << FRACTION_BITS };

static double triangle(double x) { return 1 - x; }

/* Keys' cubic, with a = -0.5. */
static double cubic(double x) { return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5; }

static double sinc(double x) { return x == 0 ? 1 : sin(x * PI) / (x * PI); }
static double lanczos(double x) { return sinc(x) * sinc(x / 3); }

static const struct {
    double (*at)(double distance); /* from 0 up to the radius */
    double radius;
} filters[] = {[QN_BILINEAR] = {triangle, 1}, [QN_BICUBIC] = {cubic, 2}, [QN_LANCZOS] = {lanczos, 3}};

/* The run of source pixels that one resized pixel is a weighted sum of. */
typedef struct taps {
    int first, count;
    const int32_t *weights;
} taps;

static qn_status make_taps(taps **out, qn_pool *pool, int length, qn_resized_axis axis, qn_filter filter) {
    const double scale = length / (double)axis.resized, widening = fmax(scale, 1);
    const double reach = axis.resized == length ? 0.5 : filters[filter].radius * widening;
    const size_t most = (size_t)ceil(reach) * 2 + 1;
    int32_t *weights = qn_pool_alloc(pool, (size_t)axis.count * most, sizeof *weights);
    double *exact = weights ? qn_pool_alloc(pool, most, sizeof *exact) : NULL;
    *out = exact ? qn_pool_alloc(pool, (size_t)axis.count, sizeof **out) : NULL;
    if (!*out) return QN_ERR_NO_MEMORY;
    for (int i = 0; i < axis.count; i++, weights += most) {
        const double centre = ((double)(axis.first + i) + 0.5) * scale;
        const int first = (int)fmax(floor(centre - reach + 0.5), 0);
        const int count = (int)fmin(floor(centre + reach + 0.5), length) - first;
        double sum = 0;
        for (int k = 0; k < count; k++) {
            const double distance = fabs((first + k - centre + 0.5) * (1 / widening));
            exact[k] = distance < filters[filter].radius ? filters[filter].at(distance) : 0;
            sum += exact[k];
        }
        for (int k = 0; k < count; k++) weights[k] = (int32_t)lround(exact[k] / sum * ONE);
        (*out)[i] = (taps){first, count, weights};
    }
    return QN_OK;
}

static uint8_t round_to_byte(int32_t sum) {
    return (uint8_t)QN_MIN(QN_MAX(sum + ONE / 2, 0) >> FRACTION_BITS, UINT8_MAX);
}

static inline void resample_row(uint8_t *out, const uint8_t *row, const taps *across, int count, int channels) {
    for (const taps *t = across; t < across + count; t++) {
        const uint8_t *pixel = row + t->first * channels;
        int32_t sums[QN_RGB] = {0};
        for (int k = 0; k < t->count; k++)
            for (int c = 0; c < channels; c++) sums[c] += *pixel++ * t->weights[k];
        for (int c = 0; c < channels; c++) *out++ = round_to_byte(sums[c]);
    }
}

static void blend_rows(uint8_t *out, int32_t *sums, const uint8_t *rows, size_t row_bytes, const taps *down) {
    for (int k = 0; k < down->count; k++, rows += row_bytes) {
        const int32_t weight = down->weights[k];
        for (size_t i = 0; i < row_bytes; i++) sums[i] += rows[i] * weight;
    }
    for (size_t i = 0; i < row_bytes; i++) {
        out[i] = round_to_byte(sums[i]);
        sums[i] = 0;
    }
}

static qn_status resize(uint8_t *out, qn_pool *pool, const qn_picture *picture, qn_resized_axis rows,
                        qn_resized_axis columns, qn_filter filter) {
    taps *down = NULL, *across = NULL;
    QN_TRY(make_taps(&down, pool, picture->size.height, rows, filter));
    QN_TRY(make_taps(&across, pool, picture->size.width, columns, filter));
    const int top = down[0].first, bottom = down[rows.count - 1].first + down[rows.count - 1].count;
    const size_t channels = (size_t)picture->channels, row_bytes = (size_t)columns.count * channels;
    uint8_t *narrowed = qn_pool_alloc(pool, (size_t)(bottom - top), row_bytes);
    int32_t *sums = narrowed ? qn_pool_alloc(pool, row_bytes, sizeof *sums) : NULL;
    if (!sums) return QN_ERR_NO_MEMORY;
    for (int y = top; y < bottom; y++) {
        const uint8_t *row = picture->pixels + (size_t)y * (size_t)picture->size.width * channels;
        uint8_t *to = narrowed + (size_t)(y - top) * row_bytes;
        if (channels == QN_RGB) /* a constant count lets the compiler unroll the inner loops */
            resample_row(to, row, across, columns.count, QN_RGB);
        else
            resample_row(to, row, across, columns.count, 1);
    }
    for (int y = 0; y < rows.count; y++)
        blend_rows(out + (size_t)y * row_bytes, sums, narrowed + (size_t)(down[y].first - top) * row_bytes, row_bytes,
                   &down[y]);
    return QN_OK;
}

qn_status qn_picture_resize(uint8_t *out, const qn_picture *picture, qn_resized_axis rows, qn_resized_axis columns,
                            qn_filter filter) {
    qn_pool pool = {0};
    const qn_status status = resize(out, &pool, picture, rows, columns, filter);
    qn_pool_release(&pool);
    return status;
}
