#include "jobs/verify/gap.h"

#include <math.h>
#include <string.h>

/* Floats that are summed in another order may differ by this fraction of the tensor's largest magnitude. */
#define FLOAT_TOLERANCE 1e-4

static inline double element(qn_type type, const void *values, int64_t i) {
    return type == QN_F32 ? ((const float *)values)[i] : qn_element_get(type, values, i);
}

static double allowed_gap(qn_closeness c, const void *values, int64_t length) {
    if (!c.is_close_enough) return c.holds_codes ? c.allowance : 0;
    double largest = 1e-2; /* a tensor of small values may still be the difference of larger ones */
    for (int64_t i = 0; i < length; i++) {
        const double value = fabs(element(c.type, values, i));
        if (value > largest && isfinite(value)) largest = value;
    }
    return FLOAT_TOLERANCE * largest;
}

/* Floats that are close may still round to neighbouring values of a half type, as a model's outputs may have. */
static double unit_of(qn_type type, double magnitude) {
    if (type != QN_F16 && type != QN_BF16) return 0;
    return isfinite(magnitude) ? ldexp(1, ilogb(magnitude) - (type == QN_F16 ? 10 : 7)) : 0;
}

/* Few codes flip, so most blocks are equal. */
static int largest_byte_gap(const uint8_t *a, const uint8_t *b, int64_t length) {
    enum { BLOCK = 2048 };
    uint8_t largest = 0;
    for (int64_t first = 0, end = 0; first < length; first = end) {
        end = QN_MIN(first + BLOCK, length);
        if (memcmp(a + first, b + first, (size_t)(end - first)) == 0) continue;
        for (int64_t i = first; i < end; i++)
            largest = QN_MAX(largest, (uint8_t)(QN_MAX(a[i], b[i]) - QN_MIN(a[i], b[i])));
    }
    return largest;
}

qn_gap qn_measure_gap(qn_closeness c, const void *values, const void *reference, int64_t length) {
    if (memcmp(values, reference, (size_t)length * qn_type_size(c.type)) == 0) return (qn_gap){0};
    const double allowed = allowed_gap(c, values, length);
    qn_gap gap = {.has_other_bits = true};
    if (c.type == QN_U8) gap.largest_code_gap = largest_byte_gap(values, reference, length);
    if (c.type == QN_U8 && gap.largest_code_gap <= allowed) return gap;
    for (int64_t i = 0; i < length; i++) {
        const double a = element(c.type, values, i), b = element(c.type, reference, i);
        if (c.holds_codes && fabs(a - b) > gap.largest_code_gap) gap.largest_code_gap = fabs(a - b);
        if (a == b || fabs(a - b) <= allowed || (isnan(a) && isnan(b))) continue;
        if (c.is_close_enough && fabs(a - b) <= allowed + unit_of(c.type, fmax(fabs(a), fabs(b)))) continue;
        if (gap.mismatches++ == 0) gap.first = i;
    }
    return gap;
}
