/* Integer convolution, in the same three forms as the float one.
 *
 * Matrix units multiply signed bytes, so the tiled and unfolded forms use x - 128, which is x with its top bit flipped:
 *     bias + sum of (x - x_zero) * w = sum of (x - 128) * w + offset,  where offset = bias + (128 - x_zero) * sum of w
 * All of it is modulo 2^32. Weights are first packed into rows of whole words, padded with zeros. */
#ifndef QN_GPU_KERNELS_QCONV_H
#define QN_GPU_KERNELS_QCONV_H

#include "gpu/kernels/conv.h"
#include "gpu/kernels/epilogue.h"

typedef struct qn_qconv_job {
    qn_conv_shape conv;
    qn_bounds bounds;
    int per_channel;
    int aligned;             /* four channels of x can be read as one word */
    qn_index words, filters; /* the packed weights are [filters, words]; a vendor's sums are [pixels, filters] */
    qn_tiles tiles;          /* of the tiled form */
    qn_index first, pixels;  /* the chunk of the unfolded form */
} qn_qconv_job;

typedef struct qn_pack_job {
    qn_columns columns; /* a column is a packed filter, and an item is a word */
    qn_index out_channels, patch;
    qn_index run;         /* each run of this many weights is padded on its own, */
    qn_divisor run_words; /* to this many words */
    qn_u32 shift;         /* what the product takes from each code: 128, or 0 */
} qn_pack_job;

/* Without y and the scales, only the sums are written. */
#define QN_QCONV_OUTPUT_LIST(OUT, IN, LOCAL)                                                                           \
    QN_EPILOGUE_LIST(OUT, IN, LOCAL) OUT(qn_u32, sums) IN(float, x_scale) IN(float, w_scale)

/* clang-format off */
#define QN_ARGS_pack_weights(OUT, IN, LOCAL, PARAMS)                                                                   \
    OUT(qn_u32, packed) OUT(qn_u32, offsets) IN(qn_u8, w) IN(qn_u32, bias) IN(int, x_zero) QN_SCRATCH_ARG(LOCAL)       \
    PARAMS(qn_pack_job)
/* [x_zero] is needed only for padding, and [offsets] are otherwise 0. */
#define QN_ARGS_qconv_tiled(OUT, IN, LOCAL, PARAMS)                                                                    \
    QN_QCONV_OUTPUT_LIST(OUT, IN, LOCAL) IN(qn_u8, x) IN(int, x_zero) IN(qn_u32, packed) IN(qn_u32, offsets)           \
    QN_SLICE_ARGS(LOCAL, qn_u32) PARAMS(qn_qconv_job)
#define QN_ARGS_qconv_direct(OUT, IN, LOCAL, PARAMS)                                                                   \
    QN_QCONV_OUTPUT_LIST(OUT, IN, LOCAL) IN(qn_u8, x) IN(int, x_zero) IN(qn_s8, w) IN(qn_u32, bias) PARAMS(qn_qconv_job)
#define QN_ARGS_unfold_codes(OUT, IN, LOCAL, PARAMS)                                                                   \
    OUT(qn_u32, patches) IN(qn_u8, x) IN(int, x_zero) PARAMS(qn_qconv_job)
#define QN_ARGS_requantize(OUT, IN, LOCAL, PARAMS)                                                                     \
    QN_QCONV_OUTPUT_LIST(OUT, IN, LOCAL) IN(qn_u32, products) IN(qn_u32, offsets) PARAMS(qn_qconv_job)
/* clang-format on */

#ifdef QN_DEVICE_CODE

QN_KERNEL(pack_weights) {
    QN_FOR_EACH_TASK (task, p.columns.blocks) {
        const qn_thread_slice slice = qn_thread_slice_of(&p.columns, task);
        const int is_real = slice.column < p.out_channels;
        qn_u32 sum = 0;
        QN_FOR_EACH_ITEM (item, slice) {
            const qn_index runs = qn_quotient(item, p.run_words), first = 4 * (item - runs * p.run_words.value);
            qn_u32 word = 0;
            QN_REPEAT (n, 4) {
                const qn_index k = runs * p.run + first + n;
                if (is_real && first + n < p.run && k < p.patch) word |= (qn_u32)w[slice.column * p.patch + k] << 8 * n;
            }
            packed[slice.column * p.columns.length + item] = word;
            sum = qn_dot4(word, QN_EACH_BYTE, sum);
        }
        sum = qn_column_count(scratch, sum, p.columns.width);
        if (slice.leads && is_real)
            offsets[slice.column] = (bias ? bias[slice.column] : 0) + (p.shift - (qn_u32)*x_zero) * sum;
    }
}

/* Word `word` of that group's patch, as four signed bytes. Past the end of the patch it holds anything. */
QN_FUNCTION qn_u32 qn_patch_word(const qn_qconv_job *p, QN_GLOBAL const qn_u8 *x, qn_u32 padding, qn_index group,
                                 qn_place corner, qn_index word) {
    const qn_conv_shape *conv = &p->conv;
    QN_GLOBAL const qn_u8 *inputs = x + group * conv->group_in;
    qn_u32 codes = 0;
    if (4 * word >= conv->patch) return codes;
    qn_tap tap = qn_tap_of(&conv->window, 4 * word, conv->group_in);
    if (p->aligned) {
        const qn_index pixel = qn_pixel_under(&conv->window, corner, tap);
        codes = pixel == QN_NO_PIXEL ? padding * QN_EACH_BYTE
                                     : *(QN_GLOBAL const qn_u32 *)(inputs + pixel * conv->in_channels + tap.channel);
        return codes ^ 0x80 * QN_EACH_BYTE;
    }
    for (qn_index n = 0; n < qn_lesser(4, conv->patch - 4 * word); n++) {
        const qn_index pixel = qn_pixel_under(&conv->window, corner, tap);
        codes |= (pixel == QN_NO_PIXEL ? padding : inputs[pixel * conv->in_channels + tap.channel]) << 8 * n;
        if (++tap.channel == conv->group_in) tap = qn_tap_of(&conv->window, 4 * word + n + 1, conv->group_in);
    }
    return codes ^ 0x80 * QN_EACH_BYTE;
}

/* Everything that turns a sum into its outputs. */
typedef struct qn_requantizer {
    QN_GLOBAL qn_u8 *y, *mask;
    QN_GLOBAL qn_u32 *sums;
    QN_GLOBAL const float *w_scale;
    int per_channel, gives_codes;
    float x_scale;
    qn_epilogue epilogue;
    qn_range range;
} qn_requantizer;

QN_FUNCTION qn_requantizer qn_requantizer_of(qn_bounds bounds, int per_channel, QN_GLOBAL qn_u8 *y,
                                             QN_GLOBAL qn_u8 *mask, QN_GLOBAL const float *scale,
                                             QN_GLOBAL const int *zero, QN_GLOBAL qn_u32 *sums,
                                             QN_GLOBAL const float *x_scale, QN_GLOBAL const float *w_scale) {
    qn_requantizer out;
    out.y = y;
    out.mask = mask;
    out.sums = sums;
    out.w_scale = w_scale;
    out.per_channel = per_channel;
    out.gives_codes = scale ? 1 : 0;
    out.x_scale = x_scale ? *x_scale : 1.0F;
    out.epilogue = qn_epilogue_of(bounds, scale ? *scale : 1.0F, scale ? *zero : 0);
    out.range.least = out.range.greatest = 0.0F;
    return out;
}

/* What turns a sum of that channel into steps or, without codes, into its float. */
QN_FUNCTION float qn_multiplier_of(const qn_requantizer *out, qn_index channel) {
    const float unit = out->x_scale * out->w_scale[out->per_channel ? channel : 0];
    return out->gives_codes ? qn_divide(unit, out->epilogue.scale) : unit;
}

QN_FUNCTION void qn_emit_scaled(qn_requantizer *out, qn_index at, float multiplier, qn_u32 sum) {
    const float value = (float)(int)sum * multiplier;
    if (out->sums) out->sums[at] = sum;
    if (out->gives_codes)
        out->y[at] = (qn_u8)qn_code_zero_after(&out->epilogue, &out->range, out->mask, at, value);
    else if (out->y)
        ((QN_GLOBAL float *)out->y)[at] = value;
}

QN_FUNCTION void qn_emit(qn_requantizer *out, qn_index at, qn_index channel, qn_u32 sum) {
    qn_emit_scaled(out, at, out->y ? qn_multiplier_of(out, channel) : 0.0F, sum);
}

/* Rows are output pixels, columns are output channels, and the depth is the words of a patch. */
QN_KERNEL(qconv_tiled) {
    qn_requantizer out = qn_requantizer_of(p.bounds, p.per_channel, y, mask, scale, zero, sums, x_scale, w_scale);
    const qn_u32 padding = x_zero ? (qn_u32)*x_zero & 0xFF : 0;
    QN_FOR_EACH_TASK (task, p.tiles.tasks) {
        const qn_tile tile = qn_tile_of(&p.tiles, task);
        const qn_index first_channel = tile.product * p.conv.group_out;
        qn_place corners[QN_A_LOADS];
        QN_REPEAT (n, QN_A_LOADS)
            corners[n] = qn_corner_of(&p.conv.window, qn_row_in(&p.tiles, tile, qn_slot_along_depth(n)));
        qn_u32 block[QN_BLOCK * QN_BLOCK] = {0};
        QN_FOR_EACH_SLICE (k, tile) {
            const qn_index word = k + qn_slot_along_depth(0).depth;
            QN_REPEAT (n, QN_A_LOADS)
                a_slice[qn_a_at(qn_slot_along_depth(n))] =
                    qn_patch_word(&p, x, padding, tile.product, corners[n], word);
            QN_REPEAT (n, QN_B_LOADS) {
                const qn_slot slot = qn_slot_along_depth(n);
                const qn_index filter = first_channel + qn_column_in(&p.tiles, tile, slot);
                b_slice[qn_b_at(slot)] = word < tile.end ? packed[filter * p.words + word] : 0;
            }
            qn_multiply_codes(block, a_slice, b_slice);
        }
        /* Through local memory, half a tile at a time, so that neighbours write neighbouring channels. */
        for (qn_index part = 0; part < QN_BLOCK; part += QN_BLOCK / 2) {
            QN_REPEAT (n, QN_BLOCK * QN_BLOCK / 2) {
                const qn_index line = qn_block_row() / 2 + n / QN_BLOCK;
                a_slice[line * QN_TILE_COLUMNS + qn_block_column() + n % QN_BLOCK] =
                    part ? block[QN_BLOCK * QN_BLOCK / 2 + n] : block[n];
            }
            qn_barrier();
            for (qn_index i = qn_thread(); i < QN_TILE_ROWS / 2 * QN_TILE_COLUMNS; i += QN_GROUP) {
                const qn_index line = i / QN_TILE_COLUMNS, row = tile.row + line / 2 * QN_BLOCK + part + line % 2;
                const qn_index column = tile.column + i % QN_TILE_COLUMNS, channel = first_channel + column;
                if (row < p.tiles.rows && column < p.tiles.columns)
                    qn_emit(&out, row * p.conv.out_channels + channel, channel,
                            a_slice[i] + (offsets ? offsets[channel] : 0));
            }
            qn_barrier();
        }
    }
    qn_store_range(ranges, scratch, out.range, 1.0F);
}

QN_KERNEL(qconv_direct) {
    qn_requantizer out = qn_requantizer_of(p.bounds, p.per_channel, y, mask, scale, zero, sums, x_scale, w_scale);
    const qn_conv_shape *conv = &p.conv;
    const int input_zero = *x_zero;
    QN_FOR_EACH (at, conv->out_pixels * conv->out_channels) {
        const qn_index channel = at % conv->out_channels, first_input = channel / conv->group_out * conv->group_in;
        const qn_place corner = qn_corner_of(&conv->window, at / conv->out_channels);
        qn_u32 sum = bias ? bias[channel] : 0;
        QN_FOR_EACH_TAP (i, j, conv->window) {
            const qn_index pixel = qn_pixel_under(&conv->window, corner, qn_tap_at(&conv->window, i, j));
            if (pixel == QN_NO_PIXEL) continue;
            QN_GLOBAL const qn_u8 *inputs = x + pixel * conv->in_channels + first_input;
            QN_GLOBAL const qn_s8 *weights =
                w + channel * conv->patch + (i * (qn_index)conv->window.kernel_w + j) * conv->group_in;
            for (qn_index c = 0; c < conv->group_in; c++) sum += (qn_u32)((inputs[c] - input_zero) * weights[c]);
        }
        qn_emit(&out, at, channel, sum);
    }
    qn_store_range(ranges, scratch, out.range, 1.0F);
}

QN_KERNEL(unfold_codes) {
    const qn_u32 padding = (qn_u32)*x_zero & 0xFF;
    QN_FOR_EACH (at, p.pixels * p.words)
        patches[at] =
            qn_patch_word(&p, x, padding, 0, qn_corner_of(&p.conv.window, p.first + at / p.words), at % p.words);
}

QN_KERNEL(requantize) {
    qn_requantizer out = qn_requantizer_of(p.bounds, p.per_channel, y, mask, scale, zero, sums, x_scale, w_scale);
    QN_FOR_EACH (i, p.pixels * p.conv.out_channels) {
        const qn_index row = i / p.conv.out_channels, channel = i % p.conv.out_channels;
        qn_emit(&out, p.first * p.conv.out_channels + i, channel,
                products[row * p.filters + channel] + offsets[channel]);
    }
    qn_store_range(ranges, scratch, out.range, 1.0F);
}

#endif
#endif
