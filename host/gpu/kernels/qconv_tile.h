/* What the implicit-GEMM forms of the integer convolution share: their arguments, and the epilogue of a tile. */
#ifndef QN_GPU_KERNELS_QCONV_TILE_H
#define QN_GPU_KERNELS_QCONV_TILE_H

#include "gpu/kernels/codes.h"
#include "gpu/kernels/implicit.h"
#include "gpu/kernels/qconv.h"

typedef struct qn_qconv_product_job {
    qn_product product;
    qn_bounds bounds, total_bounds;
    int per_channel;
    int in_words;       /* four channels of each result can be written at once */
    int other_is_first; /* of the operands of the addition, which rounds them differently */
} qn_qconv_product_job;

/* The fused residual. With [other], which needs in_words, the kernel goes on to add those codes to its own, as qbinary
 * would. The arguments whose names begin with `total` are the epilogue of that addition. The convolution's own y may
 * then be left out. */
/* clang-format off */
#define QN_QCONV_PRODUCT_LIST(OUT, IN)                                                                                 \
    QN_QCONV_OUTPUT_LIST(OUT, IN, QN_SKIP_LOCAL) IN(qn_quad, x) IN(int, x_zero) IN(qn_quad, packed)                    \
    IN(qn_u32, offsets) IN(qn_u32, other) IN(float, other_scale) IN(int, other_zero) OUT(qn_u32, total)                \
    OUT(qn_u32, total_mask) OUT(float, total_ranges) IN(float, total_scale) IN(int, total_zero)
/* clang-format on */

#ifdef QN_DEVICE_CODE

typedef struct qn_residual {
    QN_GLOBAL const qn_u32 *other;
    QN_GLOBAL qn_u32 *total, *mask;
    qn_epilogue epilogue;
    qn_adder adder;
    qn_range range;
    int other_is_first;
} qn_residual;

/* Declares `out` and `residual` in a kernel that has QN_QCONV_PRODUCT_LIST. */
#define QN_BEGIN_QCONV_TILES()                                                                                         \
    qn_requantizer out = qn_requantizer_of(p.bounds, p.per_channel, y, mask, scale, zero, sums, x_scale, w_scale);     \
    qn_residual residual = {                                                                                           \
        other, total, total_mask, out.epilogue, {0.0F, 0.0F, 0.0F}, {0.0F, 0.0F}, p.other_is_first};                   \
    if (other) {                                                                                                       \
        residual.epilogue = qn_epilogue_of(p.total_bounds, *total_scale, *total_zero);                                 \
        residual.adder = p.other_is_first ? qn_adder_of(&residual.epilogue, *other_scale, *other_zero, *scale, *zero)  \
                                          : qn_adder_of(&residual.epilogue, *scale, *zero, *other_scale, *other_zero); \
    }

QN_FUNCTION void qn_add_residual(qn_residual *residual, qn_index word, qn_u32 own, qn_u32 other) {
    const qn_u32 a = residual->other_is_first ? other : own, b = residual->other_is_first ? own : other;
    qn_quad t;
    QN_REPEAT (n, 4)
        t.word[n] = qn_bits_of(qn_add_codes(&residual->adder, qn_byte_as_float(a, n), qn_byte_as_float(b, n)));
    residual->total[word] = qn_four_codes_zero_before(&residual->epilogue, &residual->range, residual->mask, word, t);
}

/* Sums in local memory: `rows` lines of `width`, `pitch` quads apart. They are those from `row` and `column` on, of a
 * result that has `columns`. */
typedef struct qn_staged {
    QN_LOCAL const qn_quad *sums;
    qn_index pitch, rows, width, row, column, columns;
} qn_staged;

/* A thread's part of them: four columns of every `step`th line. Words and quads count four elements. */
typedef struct qn_strip {
    qn_index line, step, quad, word, word_step;
} qn_strip;

/* It has no lines if it lies past the last column. */
QN_FUNCTION qn_strip qn_strip_of(qn_staged staged) {
    const qn_index lanes = staged.width / 4, quad = qn_thread() % lanes, line = qn_thread() / lanes;
    const qn_strip strip = {staged.column + 4 * quad < staged.columns ? line : staged.rows, QN_GROUP / lanes, quad,
                            (staged.row + line) * (staged.columns / 4) + staged.column / 4 + quad,
                            QN_GROUP / lanes * (staged.columns / 4)};
    return strip;
}

typedef struct qn_four_channels {
    float multiplier[4];
    qn_u32 offset[4];
} qn_four_channels;

QN_FUNCTION qn_quad qn_scale_four(const qn_four_channels *channels, qn_quad sums) {
    QN_REPEAT (n, 4)
        sums.word[n] = qn_bits_of((float)(int)(sums.word[n] + channels->offset[n]) * channels->multiplier[n]);
    return sums;
}

enum { QN_LINES_AHEAD = 4 };

/* For codes that nothing else is asked of, as in inference, or for floats. */
QN_FUNCTION void qn_emit_bare_strip(const qn_requantizer *out, const qn_four_channels *channels, qn_staged staged,
                                    qn_strip strip, int gives_codes) {
    for (; strip.line < staged.rows;
         strip.line += QN_LINES_AHEAD * strip.step, strip.word += QN_LINES_AHEAD * strip.word_step) {
        QN_REPEAT (k, QN_LINES_AHEAD) {
            const qn_index line = strip.line + k * strip.step, word = strip.word + k * strip.word_step;
            const qn_index at = line * staged.pitch + strip.quad;
            const qn_quad values = qn_scale_four(channels, staged.sums[at]);
            const qn_u32 codes = qn_pack_codes(
                &out->epilogue, qn_round_four(&out->epilogue, values, out->epilogue.zero), out->epilogue.zero);
            if (line < staged.rows && gives_codes) ((QN_GLOBAL qn_u32 *)out->y)[word] = codes;
            if (line < staged.rows && !gives_codes) ((QN_GLOBAL qn_quad *)out->y)[word] = values;
        }
    }
}

QN_FUNCTION void qn_fetch_others(qn_u32 *others, const qn_residual *residual, qn_strip strip, qn_index skipped,
                                 qn_index rows) {
    QN_REPEAT (k, QN_LINES_AHEAD) {
        const qn_index word = strip.word + (skipped + k) * strip.word_step;
        others[k] = strip.line + (skipped + k) * strip.step < rows ? residual->other[word] : 0;
    }
}

/* The other codes of an addition are read two rounds before they are needed. `adds` must be a constant. */
QN_FUNCTION void qn_emit_strip(qn_requantizer *out, qn_residual *residual, const qn_four_channels *channels,
                               qn_staged staged, qn_strip strip, int adds) {
    qn_u32 others[3 * QN_LINES_AHEAD];
    QN_REPEAT (round, adds ? 2 : 0)
        qn_fetch_others(others + round * QN_LINES_AHEAD, residual, strip, round * QN_LINES_AHEAD, staged.rows);
    for (; strip.line < staged.rows;
         strip.line += QN_LINES_AHEAD * strip.step, strip.word += QN_LINES_AHEAD * strip.word_step) {
        qn_quad sums[QN_LINES_AHEAD];
        if (adds) qn_fetch_others(others + 2 * QN_LINES_AHEAD, residual, strip, 2 * QN_LINES_AHEAD, staged.rows);
        QN_REPEAT (k, QN_LINES_AHEAD) {
            const qn_index at = (strip.line + k * strip.step) * staged.pitch + strip.quad;
            sums[k] = staged.sums[at];
        }
        QN_REPEAT (k, QN_LINES_AHEAD) {
            const qn_index word = strip.word + k * strip.word_step;
            if (strip.line + k * strip.step >= staged.rows) continue;
            const qn_u32 codes = qn_four_codes_zero_after(&out->epilogue, &out->range, (QN_GLOBAL qn_u32 *)out->mask,
                                                          word, qn_scale_four(channels, sums[k]));
            if (!adds || out->y) ((QN_GLOBAL qn_u32 *)out->y)[word] = codes;
            if (adds) qn_add_residual(residual, word, codes, others[k]);
        }
        QN_REPEAT (k, adds ? 2 * QN_LINES_AHEAD : 0) others[k] = others[k + QN_LINES_AHEAD];
    }
}

QN_FUNCTION void qn_emit_words(qn_requantizer *out, qn_residual *residual, QN_GLOBAL const qn_u32 *offsets,
                               qn_staged staged, int wants_range) {
    const qn_strip strip = qn_strip_of(staged);
    if (strip.line >= staged.rows) return;
    qn_four_channels channels;
    QN_REPEAT (n, 4) {
        const qn_index column = staged.column + 4 * strip.quad + n;
        channels.multiplier[n] = qn_multiplier_of(out, column);
        channels.offset[n] = offsets ? offsets[column] : 0;
    }
    for (qn_strip rest = strip; out->sums && rest.line < staged.rows;
         rest.line += rest.step, rest.word += rest.word_step) {
        const qn_index at = rest.line * staged.pitch + rest.quad;
        qn_quad sums = staged.sums[at];
        QN_REPEAT (n, 4) sums.word[n] += channels.offset[n];
        ((QN_GLOBAL qn_quad *)out->sums)[rest.word] = sums;
    }
    if (residual->other)
        qn_emit_strip(out, residual, &channels, staged, strip, 1);
    else if (!out->gives_codes)
        qn_emit_bare_strip(out, &channels, staged, strip, 0);
    else if (out->mask || wants_range)
        qn_emit_strip(out, residual, &channels, staged, strip, 0);
    else
        qn_emit_bare_strip(out, &channels, staged, strip, 1);
}

QN_FUNCTION void qn_emit_elements(qn_requantizer *out, QN_GLOBAL const qn_u32 *offsets, qn_staged staged) {
    const qn_index lane = qn_thread() % staged.width, column = staged.column + lane;
    if (column >= staged.columns) return;
    const float multiplier = qn_multiplier_of(out, column);
    const qn_u32 offset = offsets ? offsets[column] : 0;
    for (qn_index line = qn_thread() / staged.width; line < staged.rows; line += QN_GROUP / staged.width) {
        const qn_index at = line * staged.pitch + lane / 4;
        qn_emit_scaled(out, (staged.row + line) * staged.columns + column, multiplier,
                       staged.sums[at].word[lane % 4] + offset);
    }
}

/* Lines past staged.rows may be read, up to the next multiple of 32. */
QN_FUNCTION void qn_emit_tile(qn_requantizer *out, qn_residual *residual, QN_GLOBAL const qn_u32 *offsets,
                              qn_staged staged, int in_words, int wants_range) {
    if (in_words)
        qn_emit_words(out, residual, offsets, staged, wants_range);
    else
        qn_emit_elements(out, offsets, staged);
}

#endif
#endif
