/* The transforms of Winograd's F(4 x 4, 3 x 3), which interpolates at 0, +-a, +-b and infinity. Each is written for a
 * line of vectors, and applied to a tile's columns and then to its rows.
 *
 * For floats, a = 5/8 and b = 3/2 round less than the usual 1 and 2. Codes take 1 and 2, and filters times 24 along
 * each axis, which makes every factor whole: spread inputs stay within 100 * 255 and spread filters within 144 * 128,
 * so both fit in 16 bits, and what is collected is 576 times the sum, modulo 2^32. */
#ifndef QN_CPU_ROUTINES_WINOGRAD_H
#define QN_CPU_ROUTINES_WINOGRAD_H

#include "cpu/conv_routines.h"
#include "cpu/routines/common.h"

typedef uint16_t vhalf __attribute__((vector_size(4 * LANES)));

/* What the lanes of a vfloat really hold. */
typedef enum lane_type { AS_FLOATS, AS_HALVES, AS_WORDS } lane_type;

INLINE vfloat plus(lane_type type, vfloat x, vfloat y) {
    if (type == AS_FLOATS) return x + y;
    return type == AS_HALVES ? (vfloat)((vhalf)x + (vhalf)y) : (vfloat)((vword)x + (vword)y);
}

INLINE vfloat minus(lane_type type, vfloat x, vfloat y) {
    if (type == AS_FLOATS) return x - y;
    return type == AS_HALVES ? (vfloat)((vhalf)x - (vhalf)y) : (vfloat)((vword)x - (vword)y);
}

INLINE vfloat times(lane_type type, float factor, vfloat x) {
    if (type == AS_FLOATS) return x * factor;
    return type == AS_HALVES ? (vfloat)((vhalf)x * (uint16_t)(int)factor) : (vfloat)((vword)x * (uint32_t)(int)factor);
}

/* x + factor * y */
INLINE vfloat plus_times(lane_type type, vfloat x, float factor, vfloat y) {
    if (type == AS_FLOATS) return v_multiply_add(v_splat(factor), y, x);
    return factor < 0 ? minus(type, x, times(type, -factor, y)) : plus(type, x, times(type, factor, y));
}

INLINE float point_a(lane_type type) { return type == AS_FLOATS ? 0.625F : 1; }
INLINE float point_b(lane_type type) { return type == AS_FLOATS ? 1.5F : 2; }

/* What a filter's values at 0, +-a, +-b and infinity are multiplied by. Codes leave a last 2 to collect_line. */
typedef struct filter_factors {
    float zero, a, b, infinity;
} filter_factors;

INLINE filter_factors factors_of(lane_type type) {
    if (type != AS_FLOATS) return (filter_factors){6, -4, 1, 12};
    const float a2 = point_a(type) * point_a(type), b2 = point_b(type) * point_b(type);
    return (filter_factors){1 / (a2 * b2), 1 / (2 * a2 * (a2 - b2)), 1 / (2 * b2 * (b2 - a2)), 1};
}

typedef struct line {
    vfloat at[QN_CPU_PATCH];
} line;

INLINE line spread_input_line(lane_type t, line x) {
    const float a = point_a(t), b = point_b(t), a2 = a * a, b2 = b * b;
    const vfloat even_a = plus_times(t, x.at[4], -b2, x.at[2]), odd_a = plus_times(t, x.at[3], -b2, x.at[1]);
    const vfloat even_b = plus_times(t, x.at[4], -a2, x.at[2]), odd_b = plus_times(t, x.at[3], -a2, x.at[1]);
    return (line){{
        plus_times(t, even_b, -b2, plus_times(t, x.at[2], -a2, x.at[0])),
        plus_times(t, even_a, a, odd_a),
        plus_times(t, even_a, -a, odd_a),
        plus_times(t, even_b, b, odd_b),
        plus_times(t, even_b, -b, odd_b),
        plus_times(t, plus_times(t, x.at[5], -a2, x.at[3]), -b2, odd_b),
    }};
}

INLINE line spread_filter_line(lane_type t, line w) {
    const float a = point_a(t), b = point_b(t);
    const filter_factors f = factors_of(t);
    const vfloat even_a = times(t, f.a, plus_times(t, w.at[0], a * a, w.at[2]));
    const vfloat even_b = times(t, f.b, plus_times(t, w.at[0], b * b, w.at[2]));
    return (line){{
        times(t, f.zero, w.at[0]),
        plus_times(t, even_a, f.a * a, w.at[1]),
        plus_times(t, even_a, -f.a * a, w.at[1]),
        plus_times(t, even_b, f.b * b, w.at[1]),
        plus_times(t, even_b, -f.b * b, w.at[1]),
        times(t, f.infinity, w.at[2]),
    }};
}

INLINE line collect_line(lane_type t, line m) {
    const float a = point_a(t), b = point_b(t);
    const vfloat even_a = plus(t, m.at[1], m.at[2]), odd_a = times(t, a, minus(t, m.at[1], m.at[2]));
    const vfloat even_b = plus(t, m.at[3], m.at[4]), odd_b = times(t, b, minus(t, m.at[3], m.at[4]));
    const vfloat last = t == AS_FLOATS ? m.at[5] : plus(t, m.at[5], m.at[5]);
    return (line){{
        plus(t, plus(t, m.at[0], even_a), even_b),
        plus(t, odd_a, odd_b),
        plus_times(t, times(t, a * a, even_a), b * b, even_b),
        plus_times(t, plus_times(t, last, a * a, odd_a), b * b, odd_b),
    }};
}

/* The transpose of collect_line. */
INLINE line spread_gradient_line(line dy) {
    const lane_type t = AS_FLOATS;
    const float a = point_a(t), b = point_b(t);
    const vfloat even_a = plus_times(t, dy.at[0], a * a, dy.at[2]), odd_a = plus_times(t, dy.at[1], a * a, dy.at[3]);
    const vfloat even_b = plus_times(t, dy.at[0], b * b, dy.at[2]), odd_b = plus_times(t, dy.at[1], b * b, dy.at[3]);
    return (line){{dy.at[0], plus_times(t, even_a, a, odd_a), plus_times(t, even_a, -a, odd_a),
                   plus_times(t, even_b, b, odd_b), plus_times(t, even_b, -b, odd_b), dy.at[3]}};
}

/* The transpose of spread_filter_line. */
INLINE line collect_filter_line(line m) {
    const lane_type t = AS_FLOATS;
    const float a = point_a(t), b = point_b(t);
    const filter_factors f = factors_of(t);
    const vfloat even_a = (m.at[1] + m.at[2]) * f.a, even_b = (m.at[3] + m.at[4]) * f.b;
    return (line){{
        plus_times(t, even_a + even_b, f.zero, m.at[0]),
        plus_times(t, (m.at[1] - m.at[2]) * (f.a * a), f.b * b, m.at[3] - m.at[4]),
        plus_times(t, plus_times(t, m.at[5], a * a, even_a), b * b, even_b),
    }};
}

/* Pitches are in bytes. */
INLINE line load_line(const void *from, ptrdiff_t pitch, int count) {
    line x = {{{0}}};
    UNROLLED for (ptrdiff_t i = 0; i < count; i++) x.at[i] = v_load((const char *)from + i * pitch);
    return x;
}

INLINE void store_line(void *to, ptrdiff_t pitch, line x, int count) {
    UNROLLED for (ptrdiff_t i = 0; i < count; i++) v_store((char *)to + i * pitch, x.at[i]);
}

/* Holds a tile between its two passes. */
typedef vfloat halfway[QN_CPU_PATCH][QN_CPU_PATCH];

INLINE void store_column(halfway half, int column, line x, int count) {
    store_line(&half[0][0] + column, sizeof half[0], x, count);
}

INLINE line load_row(halfway half, int row, int count) { return load_line(half[row], sizeof(vfloat), count); }

typedef enum image_kind { OF_FLOATS, OF_CODES_AS_FLOATS, OF_CODES } image_kind;

/* The rows of some tiles. Those outside the image are moved inside, and masked. */
typedef struct tile_rows_in_image {
    ptrdiff_t at[QN_CPU_PATCH];
    vint inside[QN_CPU_PATCH];
} tile_rows_in_image;

INLINE tile_rows_in_image locate_rows(const qn_cpu_tiles *t) {
    tile_rows_in_image rows;
    for (int i = 0; i < QN_CPU_PATCH; i++) {
        const bool inside = t->top + i >= 0 && t->top + i < t->height;
        rows.at[i] = inside ? (ptrdiff_t)(t->top + i) * t->width * t->pixel_pitch : 0;
        rows.inside[i] = v_splat_int(inside ? -1 : 0);
    }
    return rows;
}

INLINE vfloat load_pixel(const void *image, ptrdiff_t at, image_kind kind, int32_t zero) {
#if CODES_PER_WORD == 2
    if (kind == OF_CODES) return (vfloat)((vhalf)v_load_u8_halves((const uint8_t *)image + at) - (uint16_t)zero);
#endif
    if (kind == OF_FLOATS) return v_load((const float *)image + at);
    return v_to_float(v_load_u8((const uint8_t *)image + at) - zero);
}

INLINE line load_column(const void *image, const qn_cpu_tiles *t, const tile_rows_in_image *rows, int column,
                        ptrdiff_t channel, int count, image_kind kind, int32_t zero) {
    line x = {{{0}}};
    if (column < 0 || column >= t->width) return x;
    const ptrdiff_t at = column * t->pixel_pitch + channel;
    UNROLLED for (int i = 0; i < count; i++) {
        x.at[i] = v_keep(rows->inside[i], load_pixel(image, rows->at[i] + at, kind, zero));
    }
    return x;
}

INLINE void spread_inputs(void *planes, const void *image, const qn_cpu_tiles *tiles, image_kind kind, int32_t zero) {
    const qn_cpu_tiles t = *tiles;
    const lane_type type = kind == OF_CODES ? AS_HALVES : AS_FLOATS;
    const ptrdiff_t size = kind == OF_CODES ? 2 : 4, plane_bytes = t.plane_pitch * size;
    const tile_rows_in_image rows = locate_rows(&t);
    for (int k = 0; k < t.count; k++) {
        for (ptrdiff_t c = 0; c < t.channels; c += (ptrdiff_t)sizeof(vfloat) / size) {
            halfway half;
            for (int j = 0; j < QN_CPU_PATCH; j++) {
                const line x = load_column(image, &t, &rows, t.left + k * QN_CPU_TILE + j, c, QN_CPU_PATCH, kind, zero);
                store_column(half, j, spread_input_line(type, x), QN_CPU_PATCH);
            }
            char *to = (char *)planes + (k * t.tile_pitch + c) * size;
            for (int i = 0; i < QN_CPU_PATCH; i++)
                store_line(to + plane_bytes * QN_CPU_PATCH * i, plane_bytes,
                           spread_input_line(type, load_row(half, i, QN_CPU_PATCH)), QN_CPU_PATCH);
        }
    }
}

static void spread_floats(float *planes, const float *image, const qn_cpu_tiles *tiles) {
    spread_inputs(planes, image, tiles, OF_FLOATS, 0);
}

static void spread_codes_as_floats(float *planes, const uint8_t *image, const qn_cpu_tiles *tiles, int32_t zero) {
    spread_inputs(planes, image, tiles, OF_CODES_AS_FLOATS, zero);
}

static void spread_gradients(float *planes, ptrdiff_t panel_pitch, float *sums, const float *image,
                             const qn_cpu_tiles *tiles) {
    enum { PANEL = 2 * LANES };
    const qn_cpu_tiles t = *tiles;
    const ptrdiff_t plane_bytes = t.plane_pitch * (ptrdiff_t)sizeof(float);
    const tile_rows_in_image rows = locate_rows(&t);
    for (int k = 0; k < t.count; k++) {
        for (ptrdiff_t c = 0; c < t.channels; c += LANES) {
            halfway half;
            vfloat total = {0};
            for (int j = 0; j < QN_CPU_TILE; j++) {
                const line dy =
                    load_column(image, &t, &rows, t.left + k * QN_CPU_TILE + j, c, QN_CPU_TILE, OF_FLOATS, 0);
                total += (dy.at[0] + dy.at[1]) + (dy.at[2] + dy.at[3]);
                store_column(half, j, spread_gradient_line(dy), QN_CPU_PATCH);
            }
            v_store(sums + c, v_load(sums + c) + total);
            float *to = planes + c / PANEL * panel_pitch + k * t.tile_pitch + c % PANEL;
            for (int i = 0; i < QN_CPU_PATCH; i++)
                store_line(to + t.plane_pitch * QN_CPU_PATCH * i, plane_bytes,
                           spread_gradient_line(load_row(half, i, QN_CPU_TILE)), QN_CPU_PATCH);
        }
    }
}

INLINE void spread_filters(float *planes, ptrdiff_t plane_words, const float *taps, ptrdiff_t words, lane_type type) {
    for (ptrdiff_t at = 0; at < words; at += LANES) {
        halfway half;
        for (int j = 0; j < 3; j++) {
            const line w = load_line(taps + j * words + at, 3 * words * (ptrdiff_t)sizeof(float), 3);
            store_column(half, j, spread_filter_line(type, w), QN_CPU_PATCH);
        }
        for (int i = 0; i < QN_CPU_PATCH; i++)
            store_line(planes + plane_words * QN_CPU_PATCH * i + at, plane_words * (ptrdiff_t)sizeof(float),
                       spread_filter_line(type, load_row(half, i, 3)), QN_CPU_PATCH);
    }
}

static void spread_float_filters(void *planes, ptrdiff_t plane_words, const void *taps, int words) {
    spread_filters(planes, plane_words, taps, words, AS_FLOATS);
}

/* 576 is 9 * 64. The 9 has an inverse modulo 2^32, and the 64 costs six bits of range. */
INLINE vfloat divide_by_576(vfloat x) { return (vfloat)((vint)((vword)x * 0x38E38E39U) >> 6); }

INLINE void collect(float *image, const float *planes, const qn_cpu_tiles *tiles, const float *bias, lane_type type) {
    const qn_cpu_tiles t = *tiles;
    const ptrdiff_t column_bytes = t.plane_pitch * QN_CPU_PATCH * (ptrdiff_t)sizeof(float);
    const int rows = QN_MIN(QN_CPU_TILE, t.height - t.top);
    for (int k = 0, left = t.left; k < t.count; k++, left += QN_CPU_TILE) {
        const int columns = QN_MIN(QN_CPU_TILE, t.width - left);
        for (ptrdiff_t c = 0; c < t.channels; c += LANES) {
            halfway half;
            for (int j = 0; j < QN_CPU_PATCH; j++) {
                const line m = load_line(planes + j * t.plane_pitch + k * t.tile_pitch + c, column_bytes, QN_CPU_PATCH);
                store_column(half, j, collect_line(type, m), QN_CPU_TILE);
            }
            const vfloat offset = bias ? v_load(bias + c) : v_splat(0);
            for (int i = 0; i < rows; i++) {
                const line y = collect_line(type, load_row(half, i, QN_CPU_PATCH));
                float *to = image + ((ptrdiff_t)(t.top + i) * t.width + left) * t.pixel_pitch + c;
                UNROLLED for (int j = 0; j < QN_CPU_TILE; j++) {
                    const vfloat sum = type == AS_FLOATS ? y.at[j] : divide_by_576(y.at[j]);
                    if (j < columns) v_store(to + j * t.pixel_pitch, plus(type, sum, offset));
                }
            }
        }
    }
}

static void collect_floats(void *image, const void *planes, const qn_cpu_tiles *tiles, const void *bias) {
    collect(image, planes, tiles, bias, AS_FLOATS);
}

static void collect_filters(float *taps, const float *planes, ptrdiff_t plane_words, int words, float factor) {
    const ptrdiff_t column_bytes = plane_words * QN_CPU_PATCH * (ptrdiff_t)sizeof(float);
    for (ptrdiff_t at = 0; at < words; at += LANES) {
        halfway half;
        for (int j = 0; j < QN_CPU_PATCH; j++)
            store_column(half, j,
                         collect_filter_line(load_line(planes + j * plane_words + at, column_bytes, QN_CPU_PATCH)), 3);
        for (int i = 0; i < 3; i++) {
            const line dw = collect_filter_line(load_row(half, i, QN_CPU_PATCH));
            UNROLLED for (int j = 0; j < 3; j++) v_store(taps + (ptrdiff_t)(3 * i + j) * words + at, dw.at[j] * factor);
        }
    }
}

/* With VNNI, bytes multiply twice as fast as halves, which leaves little to gain. */
#if CODES_PER_WORD == 2
static void spread_codes(int16_t *planes, const uint8_t *image, const qn_cpu_tiles *tiles, int32_t zero) {
    spread_inputs(planes, image, tiles, OF_CODES, zero);
}

static void spread_code_filters(void *planes, ptrdiff_t plane_words, const void *taps, int words) {
    spread_filters(planes, plane_words, taps, words, AS_HALVES);
}

static void collect_sums(void *image, const void *planes, const qn_cpu_tiles *tiles, const void *bias) {
    collect(image, planes, tiles, bias, AS_WORDS);
}
#endif

#endif
