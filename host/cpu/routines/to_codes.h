/* The epilogue, and the routines that end in it. */
#ifndef QN_CPU_ROUTINES_TO_CODES_H
#define QN_CPU_ROUTINES_TO_CODES_H

#include "cpu/routines/from_codes.h"

typedef struct lane_extremes {
    vfloat least, greatest;
} lane_extremes;

/* x * 0 + x makes a NaN of an infinity, and v_min and v_max pass over NaN. */
INLINE void widen_extremes(lane_extremes *seen, vfloat x) {
    const vfloat finite = v_multiply_add(x, v_splat(0), x);
    seen->least = v_min(finite, seen->least);
    seen->greatest = v_max(finite, seen->greatest);
}

static inline void merge_extremes(qn_cpu_extremes *extremes, vfloat least, vfloat greatest) {
    qn_cpu_extremes merged = *extremes;
    for (int i = 0; i < LANES; i++) {
        merged.least = QN_MIN(least[i], merged.least);
        merged.greatest = QN_MAX(greatest[i], merged.greatest);
    }
    *extremes = merged;
}

static void observe(qn_cpu_extremes *extremes, const float *x, int count) {
    lane_extremes seen = {{0}, {0}};
    EACH_VECTOR(count, widen_extremes(&seen, load(x + i, n)));
    merge_extremes(extremes, seen.least, seen.greatest);
}

typedef struct quantizer {
    vfloat scale, zero, low, high, unclamped_above, unclamped_below;
} quantizer;

/* NaN gives `low`. */
INLINE vfloat saturate(vfloat x, vfloat low, vfloat high) { return v_min(v_max(x, low), high); }

INLINE quantizer make_quantizer(const qn_bounds *bounds, vfloat scale, vfloat zero) {
    const vfloat qmin = v_splat(bounds->qmin), qmax = v_splat(bounds->qmax);
    const vfloat min_steps = bounds->clip_min / scale, max_steps = bounds->clip_max / scale;
    return (quantizer){
        .scale = scale,
        .zero = zero,
        .low = saturate(v_round_half_even(min_steps) + zero, qmin, qmax),
        .high = saturate(v_round_half_even(max_steps) + zero, qmin, qmax),
        .unclamped_above = v_max(qmin - zero - 0.5F, min_steps),
        .unclamped_below = v_min(qmax - zero + 0.5F, max_steps),
    };
}

typedef enum source_kind { FROM_FLOATS, FROM_MEANS, FROM_SUMS, FROM_ADD, FROM_MUL } source_kind;

typedef struct source {
    const float *x;
    const int32_t *sums;
    qn_cpu_cycle multipliers;
    const uint8_t *a, *b;
    qn_cpu_binary binary;
} source;

typedef struct unclamped {
    vfloat steps, rounded;
} unclamped;

INLINE unclamped zero_after(const quantizer *q, vfloat steps) {
    return (unclamped){steps, v_round_half_even(steps) + q->zero};
}

INLINE unclamped zero_before(const quantizer *q, vfloat t) { return (unclamped){t - q->zero, v_round_half_even(t)}; }

/* Elements [i, i + n) of the source. `turn` is their place in the cycle of multipliers. */
INLINE unclamped evaluate(const source *from, source_kind kind, const quantizer *q, ptrdiff_t i, ptrdiff_t turn,
                          int n) {
    if (kind == FROM_FLOATS) return zero_after(q, load(from->x + i, n) / q->scale);
    if (kind == FROM_MEANS) return zero_before(q, load(from->x + i, n) / q->scale + q->zero);
    if (kind == FROM_SUMS)
        return zero_after(q, v_to_float(load_ints(from->sums + i, n)) * v_load(from->multipliers.values + turn));
    const qn_cpu_binary *op = &from->binary;
    const vint a = load_u8(from->a + i, n), b = load_u8(from->b + i, n);
    if (kind == FROM_MUL) return zero_before(q, v_to_float((a - op->a_zero) * (b - op->b_zero)) * op->ratio + q->zero);
    const vfloat from_b = v_fma(v_to_float(b), v_splat(op->b_ratio), v_splat(op->offset));
    return zero_before(q, v_fma(v_to_float(a), v_splat(op->a_ratio), from_b));
}

INLINE vint mask_bytes(const quantizer *q, vfloat steps) {
    const vfloat residue = (v_round_half_even(steps) - steps) * QN_RESIDUE_LEVELS + (QN_RESIDUE_ZERO + 0.5F);
    return v_to_int(v_keep((steps > q->unclamped_above) & (steps < q->unclamped_below), residue));
}

/* One vector, in any code type. */
static void emit_vector(const qn_cpu_epilogue *epilogue, const quantizer *q, ptrdiff_t at, const unclamped *value,
                        int n) {
    const vfloat code = saturate(value->rounded, q->low, q->high);
    if (epilogue->code_type == QN_CODE_I32) {
        const vint too_large = code >= 0x1p31F; /* INT32_MAX, as a float */
        store((int32_t *)epilogue->y + at, (vfloat)(v_to_int(v_keep(~too_large, code)) | (too_large & INT32_MAX)), n);
    } else {
        store_bytes((uint8_t *)epilogue->y + at, v_to_int(code), n);
    }
    if (epilogue->mask) store_bytes(epilogue->mask + at, mask_bytes(q, value->steps), n);
    if (!epilogue->extremes) return;
    const vfloat steps = value->steps;
    float first_steps[LANES];
    v_store(first_steps, steps);
    observe(epilogue->extremes, first_steps, n);
}

/* The code of a "z after" source, in fewer operations. The limits are whole, so clamping may come before rounding, and
 * adding 1.5 * 2^23 to a small number leaves it rounded half to even in the low bits. */
INLINE vint code_of_steps(const quantizer *q, vfloat steps) {
    const vfloat shifter = v_splat(0x1.8p23F);
    const vfloat shifted = saturate(steps, q->low - q->zero, q->high - q->zero) + shifter;
    return (vint)shifted + (v_to_int(q->zero) - (vint)shifter);
}

/* Four vectors at a time fill one vector of bytes. Returns how many elements it has done. */
INLINE int emit_groups(const qn_cpu_epilogue *epilogue, const quantizer *q, ptrdiff_t first, int count,
                       const source *from, source_kind kind, bool for_training) {
    uint8_t *const y = (uint8_t *)epilogue->y + first, *const mask = epilogue->mask ? epilogue->mask + first : NULL;
    lane_extremes seen = {{0}, {0}};
    int done = 0;
    for (int turn = 0; count - done >= 4 * LANES; done += 4 * LANES) {
        vint codes[4], masks[4];
        UNROLLED for (ptrdiff_t j = 0; j < 4; j++) {
            const unclamped value = evaluate(from, kind, q, done + j * LANES, turn + j * LANES, LANES);
            codes[j] = !for_training && (kind == FROM_FLOATS || kind == FROM_SUMS)
                           ? code_of_steps(q, value.steps)
                           : v_to_int(saturate(value.rounded, q->low, q->high));
            if (kind == FROM_FLOATS) codes[j] &= 255; /* these may be int8 */
            if (!for_training) continue;
            masks[j] = mask_bytes(q, value.steps);
            widen_extremes(&seen, value.steps);
        }
        v_store_u8x4(y + done, codes);
        if (for_training && mask) v_store_u8x4(mask + done, masks);
        turn += 4 * LANES;
        if (turn >= from->multipliers.period) turn -= kind == FROM_SUMS ? from->multipliers.period : turn;
    }
    if (for_training && epilogue->extremes) merge_extremes(epilogue->extremes, seen.least, seen.greatest);
    return done;
}

INLINE void emit(const qn_cpu_epilogue *epilogue, ptrdiff_t first, int count, source from, source_kind kind) {
    const quantizer q = make_quantizer(&epilogue->bounds, v_splat(epilogue->scale), v_splat(epilogue->zero));
    int done = 0;
    if (epilogue->code_type != QN_CODE_I32) {
        done = epilogue->mask || epilogue->extremes ? emit_groups(epilogue, &q, first, count, &from, kind, true)
                                                    : emit_groups(epilogue, &q, first, count, &from, kind, false);
    }
    const quantizer in_memory = q; /* so that q itself can stay in registers */
    for (ptrdiff_t i = done; i < count; i += LANES) {
        const int n = (int)QN_MIN(LANES, count - i);
        const unclamped value = evaluate(&from, kind, &q, i, kind == FROM_SUMS ? i % from.multipliers.period : 0, n);
        emit_vector(epilogue, &in_memory, first + i, &value, n);
    }
}

static void quantize(const qn_cpu_epilogue *epilogue, ptrdiff_t first, int count, const float *x) {
    emit(epilogue, first, count, (source){.x = x}, FROM_FLOATS);
}

static void quantize_each(const qn_cpu_epilogue *epilogue, ptrdiff_t first, int count, const float *x,
                          const float *scales, const int32_t *zeros) {
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const int n = (int)QN_MIN(LANES, count - i);
        const quantizer q = make_quantizer(&epilogue->bounds, load(scales + i, n), load_zeros(zeros, i, n));
        const unclamped value = zero_after(&q, load(x + i, n) / q.scale);
        emit_vector(epilogue, &q, first + i, &value, n);
    }
}

static void quantize_means(const qn_cpu_epilogue *epilogue, ptrdiff_t first, int count, const float *x) {
    emit(epilogue, first, count, (source){.x = x}, FROM_MEANS);
}

static void requantize(const qn_cpu_epilogue *epilogue, ptrdiff_t first, int count, const int32_t *sums,
                       qn_cpu_cycle multipliers) {
    emit(epilogue, first, count, (source){.sums = sums, .multipliers = multipliers}, FROM_SUMS);
}

static void combine_codes(const qn_cpu_epilogue *epilogue, ptrdiff_t first, int count, const uint8_t *a,
                          const uint8_t *b, const qn_cpu_binary *binary) {
    const source from = {.a = a, .b = b, .binary = *binary};
    if (binary->op == QN_QBINARY_ADD)
        emit(epilogue, first, count, from, FROM_ADD);
    else
        emit(epilogue, first, count, from, FROM_MUL);
}

#endif
