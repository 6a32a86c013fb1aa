/* The values of a case's inputs. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "device/cases.h"

static const struct special {
    int kind;
    float value;
} specials[] = {
    {QN_MIX_EXTREMES, 0.0F},          {QN_MIX_EXTREMES, -0.0F},   {QN_MIX_EXTREMES, FLT_MAX},
    {QN_MIX_EXTREMES, -FLT_MAX},      {QN_MIX_EXTREMES, 3e9F},    {QN_MIX_EXTREMES, -3e9F},
    {QN_MIX_EXTREMES, 1e-12F},        {QN_MIX_EXTREMES, -1e-12F}, {QN_MIX_MINUS_INFINITY, -INFINITY},
    {QN_MIX_PLUS_INFINITY, INFINITY}, {QN_MIX_NAN, NAN},          {QN_MIX_NAN, -NAN},
};

static float draw_special(int mix, uint64_t bits) {
    size_t choice = bits % QN_COUNTOF(specials);
    while (!(specials[choice].kind & mix)) choice = (choice + 1) % QN_COUNTOF(specials);
    return specials[choice].value;
}

static double draw(const qn_fill *fill, bool whole, int64_t index, uint64_t bits) {
    if (fill->mix && bits % 8 == 0) return draw_special(fill->mix, bits / 8);
    const double fraction = (double)(bits >> 11) * 0x1p-53, width = fill->high - fill->low;
    if (fill->kind == QN_FILL_EITHER) return fraction < 0.5 ? fill->low : fill->high;
    if (fill->kind == QN_FILL_HALVES) return fill->low + floor(fraction * (2 * width + 1)) / 2;
    const double value = fill->low + (whole ? floor(fraction * (width + 1)) : fraction * width);
    return fill->kind == QN_FILL_RANGE && index == 0 ? -value : value;
}

void qn_case_fill(void *values, const qn_case *c, int arg, int round) {
    const qn_arg_info info = qn_case_describe(c).arg[arg];
    const qn_fill *fill = &c->fill[arg];
    const size_t size = qn_type_size(info.type);
    const uint64_t draws = c->constant_args & QN_ARG_BIT(arg) ? 0 : (uint64_t)round;
    for (int64_t i = 0; i < info.count; i++) {
        uint64_t bits = qn_random_bits(c->seed, draws << 8 | (uint64_t)arg, (uint64_t)i);
        if (info.type == QN_F32) {
            ((float *)values)[i] = (float)draw(fill, false, i, bits);
            continue;
        }
        if (fill->kind != QN_FILL_BITS) bits = (uint64_t)(int64_t)draw(fill, true, i, bits);
        memcpy((char *)values + (size_t)i * size, &bits, size);
    }
}
