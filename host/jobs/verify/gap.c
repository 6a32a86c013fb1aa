#include "jobs/verify/gap.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

/* Floats that are summed in another order may differ by this fraction of the tensor's largest magnitude. */
#define FLOAT_TOLERANCE 1e-4

static inline double element(qn_type type, const void *values, int64_t i) {
    return type == QN_F32 ? ((const float *)values)[i] : qn_element_get(type, values, i);
}

/* The place of an e4m3 float among all of them, counted from 0. */
static double rank_of_fp8(double code) {
    enum { LEAST_EXPONENT = -6, FRACTION_BITS = 3 };
    if (code == 0 || !isfinite(code)) return code;
    const int exponent = QN_MAX(ilogb(code), LEAST_EXPONENT);
    return copysign((exponent - LEAST_EXPONENT) << FRACTION_BITS, code) + ldexp(code, FRACTION_BITS - exponent);
}

static double allowed_gap(qn_closeness c, const void *values, int64_t length) {
    if (!c.is_close_enough) return c.holds_codes ? c.allowance : 0;
    double largest = 1e-2; /* a tensor of small values may still be the difference of larger ones */
    for (int64_t i = 0; i < length; i++) {
        const double value = fabs(element(c.type, values, i));
        if (value > largest && isfinite(value)) largest = value;
    }
    return fmax(FLOAT_TOLERANCE * largest, c.sum_unit / 2);
}

/* Floats that are close may still round to neighbouring values of a half type, as a model's outputs may have. */
static double unit_of(qn_type type, double magnitude) {
    if (type != QN_F16 && type != QN_BF16) return 0;
    return isfinite(magnitude) ? ldexp(1, ilogb(magnitude) - (type == QN_F16 ? 10 : 7)) : 0;
}

enum { STRETCHES = 64, LEAST_STRETCH_BYTES = 256 };

static size_t stretch_bytes(size_t bytes) { return qn_round_up(bytes / STRETCHES + 1, LEAST_STRETCH_BYTES); }

static uint8_t largest_byte_gap(const uint8_t *a, const uint8_t *b, size_t count) {
    uint8_t largest = 0;
    for (size_t i = 0; i < count; i++) largest = QN_MAX(largest, (uint8_t)(QN_MAX(a[i], b[i]) - QN_MIN(a[i], b[i])));
    return largest;
}

/* Few codes flip, so most stretches are equal. */
static qn_gap find_other_bits(qn_type type, const uint8_t *a, const uint8_t *b, size_t bytes) {
    const size_t stretch = stretch_bytes(bytes);
    qn_gap gap = {0};
    for (size_t i = 0, first = 0; first < bytes; i++, first += stretch) {
        const size_t count = QN_MIN(stretch, bytes - first);
        if (memcmp(a + first, b + first, count) == 0) continue;
        gap.other_bits |= (uint64_t)1 << i;
        if (type == QN_U8)
            gap.largest_code_gap = fmax(gap.largest_code_gap, largest_byte_gap(a + first, b + first, count));
    }
    return gap;
}

void qn_close_gap(const qn_gap *gap, void *values, const void *reference, size_t bytes) {
    const size_t stretch = stretch_bytes(bytes);
    for (size_t i = 0, first = 0; first < bytes; i++, first += stretch)
        if (gap->other_bits >> i & 1)
            memcpy((char *)values + first, (const char *)reference + first, QN_MIN(stretch, bytes - first));
}

qn_gap qn_measure_gap(qn_closeness c, const void *values, const void *reference, int64_t length) {
    qn_gap gap = find_other_bits(c.type, values, reference, (size_t)length * qn_type_size(c.type));
    if (!gap.other_bits) return gap;
    const double allowed = allowed_gap(c, values, length);
    if (c.type == QN_U8 && gap.largest_code_gap <= allowed) return gap;
    for (int64_t i = 0; i < length; i++) {
        double a = element(c.type, values, i), b = element(c.type, reference, i);
        if (c.is_fp8 && a != b) a = rank_of_fp8(a), b = rank_of_fp8(b);
        if (c.holds_codes && fabs(a - b) > gap.largest_code_gap) gap.largest_code_gap = fabs(a - b);
        if (a == b || fabs(a - b) <= allowed || (isnan(a) && isnan(b))) continue;
        if (c.is_close_enough && fabs(a - b) <= allowed + unit_of(c.type, fmax(fabs(a), fabs(b)))) continue;
        if (gap.mismatches++ == 0) gap.first = i;
    }
    return gap;
}
