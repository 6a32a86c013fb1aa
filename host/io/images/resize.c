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

/* What is kept of a picture, and the taps that give it. */
typedef struct resampling {
    const qn_picture *picture;
    qn_extent size;
    taps *down, *across;
} resampling;

static int end_of(const taps *t) { return t->first + t->count; }

static inline void resample_pixels(uint8_t *out, const uint8_t *row, const taps *across, int count, int channels) {
    for (const taps *t = across; t < across + count; t++) {
        const uint8_t *pixel = row + t->first * channels;
        int32_t sums[QN_RGB] = {0};
        for (int k = 0; k < t->count; k++)
            for (int c = 0; c < channels; c++) sums[c] += *pixel++ * t->weights[k];
        for (int c = 0; c < channels; c++) *out++ = round_to_byte(sums[c]);
    }
}

/* A constant count of channels lets the compiler unroll the inner loops. */
static void resample_row(uint8_t *out, const uint8_t *row, const resampling *r) {
    if (r->picture->channels == QN_RGB)
        resample_pixels(out, row, r->across, r->size.width, QN_RGB);
    else
        resample_pixels(out, row, r->across, r->size.width, 1);
}

/* `rows` is the first that the taps name. `sums` starts and ends as zeros. */
static void blend_rows(uint8_t *out, int32_t *sums, size_t bytes, const uint8_t *rows, size_t stride,
                       const taps *down) {
    for (int k = 0; k < down->count; k++, rows += stride) {
        const int32_t weight = down->weights[k];
        for (size_t i = 0; i < bytes; i++) sums[i] += rows[i] * weight;
    }
    for (size_t i = 0; i < bytes; i++) {
        out[i] = round_to_byte(sums[i]);
        sums[i] = 0;
    }
}

static qn_status resize_width_first(uint8_t *out, qn_pool *pool, const resampling *r) {
    const int top = r->down[0].first, bottom = end_of(&r->down[r->size.height - 1]);
    const size_t channels = (size_t)r->picture->channels, stride = (size_t)r->picture->size.width * channels;
    const size_t bytes = (size_t)r->size.width * channels;
    uint8_t *narrowed = qn_pool_alloc(pool, (size_t)(bottom - top), bytes);
    int32_t *sums = narrowed ? qn_pool_alloc(pool, bytes, sizeof *sums) : NULL;
    if (!sums) return QN_ERR_NO_MEMORY;
    for (int y = top; y < bottom; y++)
        resample_row(narrowed + (size_t)(y - top) * bytes, r->picture->pixels + (size_t)y * stride, r);
    for (const taps *t = r->down; t < r->down + r->size.height; t++, out += bytes)
        blend_rows(out, sums, bytes, narrowed + (size_t)(t->first - top) * bytes, bytes, t);
    return QN_OK;
}

static qn_status resize_height_first(uint8_t *out, qn_pool *pool, const resampling *r) {
    const size_t channels = (size_t)r->picture->channels, stride = (size_t)r->picture->size.width * channels;
    uint8_t *row = qn_pool_alloc(pool, stride, 1);
    int32_t *sums = row ? qn_pool_alloc(pool, stride, sizeof *sums) : NULL;
    if (!sums) return QN_ERR_NO_MEMORY;
    for (const taps *t = r->down; t < r->down + r->size.height; t++, out += (size_t)r->size.width * channels) {
        blend_rows(row, sums, stride, r->picture->pixels + (size_t)t->first * stride, stride, t);
        resample_row(out, row, r);
    }
    return QN_OK;
}

static qn_status resize(uint8_t *out, qn_pool *pool, const qn_picture *picture, qn_resized_axis rows,
                        qn_resized_axis columns, qn_filter filter) {
    resampling r = {picture, {rows.count, columns.count}, NULL, NULL};
    QN_TRY(make_taps(&r.down, pool, picture->size.height, rows, filter));
    QN_TRY(make_taps(&r.across, pool, picture->size.width, columns, filter));
    /* The order shows in the rounding, so it is the one that Pillow 13 takes. */
    const int64_t rows_lost = picture->size.height - rows.resized, columns_lost = picture->size.width - columns.resized;
    return rows_lost > QN_MAX(2 * columns_lost, 0) ? resize_height_first(out, pool, &r)
                                                   : resize_width_first(out, pool, &r);
}

qn_status qn_picture_resize(uint8_t *out, const qn_picture *picture, qn_resized_axis rows, qn_resized_axis columns,
                            qn_filter filter) {
    qn_pool pool = {0};
    const qn_status status = resize(out, &pool, picture, rows, columns, filter);
    qn_pool_release(&pool);
    return status;
}
