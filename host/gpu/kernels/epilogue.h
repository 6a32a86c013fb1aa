/* The epilogue that device/kernels/epilogue.h defines for every kernel that produces codes. */
#ifndef QN_GPU_KERNELS_EPILOGUE_H
#define QN_GPU_KERNELS_EPILOGUE_H

#include "gpu/kernels/columns.h"

/* The epilogue's arguments on a GPU. In place of one range there are `ranges`: each group writes the least and the
 * greatest of its own `steps` as a pair, and the entry point join_ranges then combines the pairs and scales them. */
#define QN_EPILOGUE_LIST(OUT, IN, LOCAL)                                                                               \
    OUT(qn_u8, y) OUT(qn_u8, mask) OUT(float, ranges) IN(float, scale) IN(int, zero) QN_SCRATCH_ARG(LOCAL)

#ifdef QN_DEVICE_CODE

typedef struct qn_range {
    float least, greatest;
} qn_range;

QN_FUNCTION void qn_widen(qn_range *range, float value) {
    const float finite = qn_is_finite(value) ? value : 0.0F;
    range->least = qn_min(finite, range->least);
    range->greatest = qn_max(finite, range->greatest);
}

/* In fewer instructions, but it may leave -0 for 0. The qn_widen of join_ranges drops that. */
QN_FUNCTION void qn_widen_group_range(qn_range *range, float value) {
    if (!qn_is_finite(value)) return;
    range->least = qn_fmin(value, range->least);
    range->greatest = qn_fmax(value, range->greatest);
}

/* Writes this group's pair, unless `ranges` is left out. All threads must take part. */
QN_FUNCTION void qn_combine_range(QN_GLOBAL float *ranges, QN_LOCAL qn_u32 *scratch, qn_range range, float factor) {
    const float least = -qn_column_max(scratch, -range.least, 1), greatest = qn_column_max(scratch, range.greatest, 1);
    if (ranges && qn_thread() < 2) ranges[2 * qn_group() + qn_thread()] = (qn_thread() ? greatest : least) * factor;
}

/* The same, with no barrier if it is left out. PoCL can compile that only at the very end of a kernel. */
QN_FUNCTION void qn_store_range(QN_GLOBAL float *ranges, QN_LOCAL qn_u32 *scratch, qn_range range, float factor) {
    if (ranges) qn_combine_range(ranges, scratch, range, factor);
}

typedef struct qn_epilogue {
    float scale, zero, low, high, unclamped_above, unclamped_below;
} qn_epilogue;

QN_FUNCTION qn_epilogue qn_epilogue_of(qn_bounds bounds, float scale, int zero) {
    const float clip_min = qn_divide(bounds.clip_min, scale), clip_max = qn_divide(bounds.clip_max, scale);
    qn_epilogue epilogue;
    epilogue.scale = scale;
    epilogue.zero = (float)zero;
    epilogue.low = qn_saturate(qn_round_half_even(clip_min) + epilogue.zero, bounds.qmin, bounds.qmax);
    epilogue.high = qn_saturate(qn_round_half_even(clip_max) + epilogue.zero, bounds.qmin, bounds.qmax);
    epilogue.unclamped_above = qn_max(clip_min, bounds.qmin - epilogue.zero - 0.5F);
    epilogue.unclamped_below = qn_min(clip_max, bounds.qmax - epilogue.zero + 0.5F);
    return epilogue;
}

QN_FUNCTION qn_u8 qn_mask_byte(const qn_epilogue *epilogue, float steps) {
    const float residue = (qn_round_half_even(steps) - steps) * QN_RESIDUE_LEVELS + (QN_RESIDUE_ZERO + 0.5F);
    return (qn_u8)(epilogue->unclamped_above < steps && steps < epilogue->unclamped_below ? residue : 0.0F);
}

/* Notes element i in `range` and [mask], and returns its code. */
QN_FUNCTION float qn_epilogue_code(const qn_epilogue *epilogue, qn_range *range, QN_GLOBAL qn_u8 *mask, qn_index i,
                                   float steps, float rounded) {
    qn_widen(range, steps);
    if (mask) mask[i] = qn_mask_byte(epilogue, steps);
    return qn_saturate(rounded, epilogue->low, epilogue->high);
}

QN_FUNCTION float qn_code_zero_after(const qn_epilogue *epilogue, qn_range *range, QN_GLOBAL qn_u8 *mask, qn_index i,
                                     float steps) {
    return qn_epilogue_code(epilogue, range, mask, i, steps, qn_round_half_even(steps) + epilogue->zero);
}

QN_FUNCTION float qn_code_zero_before(const qn_epilogue *epilogue, qn_range *range, QN_GLOBAL qn_u8 *mask, qn_index i,
                                      float t) {
    return qn_epilogue_code(epilogue, range, mask, i, t - epilogue->zero, qn_round_half_even(t));
}

/* ---- Four codes at once, as the bytes of a word ----
 *
 * These avoid conversions, which a GPU is slow at. Adding QN_ROUNDER rounds a small float to a whole number, and leaves
 * that in its low bits. Multiplications then pack four such floats, on a unit that has less else to do than the one
 * that shifts and compares. */

#define QN_ROUNDER 0x1.8p23F
#define QN_ROUNDER_BITS 0x4B400000U
#define QN_EACH_BYTE 0x01010101U
/* The bits of 2^23 + floor(x), for an x from 0 to 256. */
#ifndef qn_biased_floor
#define qn_biased_floor(x) (0x4B000000U + (qn_u32)(x))
#endif

/* Each word plus `offset` must be from 0 to 255. */
QN_FUNCTION qn_u32 qn_pack_bytes(qn_quad bytes, qn_u32 offset) {
    return bytes.word[3] * 0x1000000U +
           (bytes.word[2] * 0x10000U + (bytes.word[1] * 0x100U + (bytes.word[0] + offset * QN_EACH_BYTE)));
}

/* Four floats, rounded and clamped so that with `zero` added they are codes; each plus QN_ROUNDER. */
QN_FUNCTION qn_quad qn_round_four(const qn_epilogue *epilogue, qn_quad values, float zero) {
    QN_REPEAT (n, 4) {
        const float clamped =
            qn_fmin(qn_fmax(qn_float_of(values.word[n]), epilogue->low - zero), epilogue->high - zero);
        values.word[n] = qn_bits_of(clamped + QN_ROUNDER);
    }
    return values;
}

/* Codes that may be negative are packed with their top bits flipped. */
QN_FUNCTION qn_u32 qn_pack_codes(const qn_epilogue *epilogue, qn_quad rounded, float zero) {
    const qn_u32 flip = qn_min(epilogue->low, epilogue->high) < 0.0F ? 0x80 : 0;
    return qn_pack_bytes(rounded, (qn_u32)(int)zero + flip - QN_ROUNDER_BITS) ^ flip * QN_EACH_BYTE;
}

/* qn_mask_byte of each. `rounded` is the steps plus QN_ROUNDER, at least where they are not clamped. */
QN_FUNCTION qn_u32 qn_four_masks(const qn_epilogue *epilogue, qn_quad steps, qn_quad rounded) {
    QN_REPEAT (n, 4) {
        const float exact = qn_float_of(steps.word[n]), whole = qn_float_of(rounded.word[n]) - QN_ROUNDER;
        const float residue = (whole - exact) * QN_RESIDUE_LEVELS + (QN_RESIDUE_ZERO + 0.5F);
        const int passes = (epilogue->unclamped_above < exact) & (exact < epilogue->unclamped_below);
        steps.word[n] = qn_biased_floor(passes ? residue : 0.0F);
    }
    return qn_pack_bytes(steps, 0U - qn_biased_floor(0.0F));
}

/* qn_code_zero_after for the four floats of a quad. Both the codes and [mask] are whole words. */
QN_FUNCTION qn_u32 qn_four_codes_zero_after(const qn_epilogue *epilogue, qn_range *range, QN_GLOBAL qn_u32 *mask,
                                            qn_index word, qn_quad steps) {
    const qn_quad rounded = qn_round_four(epilogue, steps, epilogue->zero);
    QN_REPEAT (n, 4) qn_widen_group_range(range, qn_float_of(steps.word[n]));
    if (mask) mask[word] = qn_four_masks(epilogue, steps, rounded);
    return qn_pack_codes(epilogue, rounded, epilogue->zero);
}

/* Likewise qn_code_zero_before. */
QN_FUNCTION qn_u32 qn_four_codes_zero_before(const qn_epilogue *epilogue, qn_range *range, QN_GLOBAL qn_u32 *mask,
                                             qn_index word, qn_quad t) {
    qn_quad steps, rounded;
    QN_REPEAT (n, 4) {
        const float exact = qn_float_of(t.word[n]) - epilogue->zero;
        qn_widen_group_range(range, exact);
        steps.word[n] = qn_bits_of(exact);
        rounded.word[n] = qn_bits_of(exact + QN_ROUNDER);
    }
    if (mask) mask[word] = qn_four_masks(epilogue, steps, rounded);
    return qn_pack_codes(epilogue, qn_round_four(epilogue, t, 0.0F), 0.0F);
}

#endif
#endif
