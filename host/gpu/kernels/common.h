/* What most kernels need: index arithmetic, walks and windows. */
#ifndef QN_GPU_KERNELS_COMMON_H
#define QN_GPU_KERNELS_COMMON_H

#include "gpu/kernels/dialect.h"

#ifdef QN_DEVICE_CODE

#include "device/scalar/compare.h"

QN_FUNCTION qn_index qn_lesser(qn_index a, qn_index b) { return a < b ? a : b; }

/* For any n below 2^31. */
QN_FUNCTION qn_index qn_quotient(qn_index n, qn_divisor by) {
    return (qn_index)((qn_u64)n * by.multiplier >> by.shift);
}

/* Unrolled, so that arrays indexed by n stay in registers. */
#define QN_REPEAT(n, count) QN_UNROLL for (qn_index n = 0; n < (count); n++)
/* Before a loop that is not worth its code more than once. */
#if defined(__CUDACC__) || defined(__OPENCL_VERSION__)
#define QN_ROLLED _Pragma("unroll 1")
#else
#define QN_ROLLED
#endif
/* QN_REPEAT for large kernels. PoCL would take half a minute over each if they were unrolled. */
#ifdef QN_ON_CPU
#define QN_REPEAT_ON_GPU(n, count) QN_ROLLED for (qn_index n = 0; n < (count); n++)
#else
#define QN_REPEAT_ON_GPU QN_REPEAT
#endif

QN_FUNCTION qn_quad qn_quad_of(qn_u32 word) {
    const qn_quad quad = {{word, word, word, word}};
    return quad;
}

QN_FUNCTION void qn_unpack_quad(float *four, qn_quad quad) {
    QN_REPEAT (n, 4) four[n] = qn_float_of(quad.word[n]);
}

QN_FUNCTION qn_quad qn_pack_quad(const float *four) {
    const qn_quad quad = {{qn_bits_of(four[0]), qn_bits_of(four[1]), qn_bits_of(four[2]), qn_bits_of(four[3])}};
    return quad;
}

/* Byte n of a word in place of the low byte of `others`, or above a byte. nvcc makes two instructions of the shifts. */
#ifdef __CUDA_ARCH__
QN_FUNCTION qn_u32 qn_byte_into(qn_u32 word, qn_index n, qn_u32 others) {
    return __byte_perm(word, others, 0x7650U + n);
}
QN_FUNCTION qn_u32 qn_byte_above(qn_u32 word, qn_index n, qn_u32 byte) {
    return __byte_perm(word, byte, 0x7604U + 16 * n);
}
#else
QN_FUNCTION qn_u32 qn_byte_into(qn_u32 word, qn_index n, qn_u32 others) {
    return (word >> 8 * n & 0xFF) | (others & ~0xFFU);
}
QN_FUNCTION qn_u32 qn_byte_above(qn_u32 word, qn_index n, qn_u32 byte) { return (word >> 8 * n & 0xFF) << 8 | byte; }
#endif

/* GPUs convert slowly between integers and floats. So these add 2^23 or 1.5 * 2^23, where consecutive floats differ
 * by 1 and the low bits of a float are the integer itself. `whole` is within +-2^22. */
QN_FUNCTION float qn_biased_byte(qn_u32 word, qn_index n) { return qn_float_of(qn_byte_into(word, n, 0x4B000000U)); }
QN_FUNCTION float qn_byte_as_float(qn_u32 word, qn_index n) { return qn_biased_byte(word, n) - 0x1p23F; }

QN_FUNCTION qn_u32 qn_low_byte_of(float whole) { return qn_bits_of(whole + 0x1.8p23F) & 0xFF; }

typedef struct qn_offsets {
    qn_index of[3];
} qn_offsets;

/* Where each operand is at that position of the walk. */
QN_FUNCTION qn_offsets qn_walk_to(const qn_walk *walk, qn_index position) {
    qn_offsets at = {{0, 0, 0}};
    /* Unrolled, so that the walk stays among the kernel's constants. */
    QN_UNROLL for (int d = QN_MAX_DIMS - 1; d >= 0; d--) {
        if (d >= walk->rank) continue;
        const qn_index outer = d > 0 ? position / (qn_index)walk->dim[d] : 0;
        const qn_index index = position - outer * (qn_index)walk->dim[d];
        QN_UNROLL for (int k = 0; k < 3; k++) at.of[k] += index * (qn_index)walk->stride[k][d];
        position = outer;
    }
    return at;
}

/* Coordinates are unsigned: one that lies before the image wraps, and so fails the same test as one that lies after. */
typedef struct qn_place {
    qn_index image, y, x;
} qn_place;

/* A tap's distance from the corner of its window, and a channel of that tap. */
typedef struct qn_tap {
    qn_index y, x, channel;
} qn_tap;

#define QN_NO_PIXEL 0xFFFFFFFFU

QN_FUNCTION qn_place qn_place_of(qn_index pixel, int height, int width) {
    const qn_index row = pixel / (qn_index)width, image = row / (qn_index)height;
    const qn_place place = {image, row - image * (qn_index)height, pixel - row * (qn_index)width};
    return place;
}

/* The corner of an output pixel's window, in the input. */
QN_FUNCTION qn_place qn_corner_of(const qn_window *window, qn_index output_pixel) {
    qn_place corner = qn_place_of(output_pixel, window->out_h, window->out_w);
    corner.y = corner.y * (qn_index)window->stride_h - (qn_index)window->pad_top;
    corner.x = corner.x * (qn_index)window->stride_w - (qn_index)window->pad_left;
    return corner;
}

QN_FUNCTION qn_tap qn_tap_at(const qn_window *window, qn_index i, qn_index j) {
    const qn_tap tap = {i * (qn_index)window->dilation_h, j * (qn_index)window->dilation_w, 0};
    return tap;
}

/* Element k of a patch, which is [kernel_h, kernel_w, channels]. */
QN_FUNCTION qn_tap qn_tap_of(const qn_window *window, qn_index k, qn_index channels) {
    const qn_index number = k / channels, i = number / (qn_index)window->kernel_w;
    qn_tap tap = qn_tap_at(window, i, number - i * (qn_index)window->kernel_w);
    tap.channel = k - number * channels;
    return tap;
}

/* The input pixel under a tap, or QN_NO_PIXEL in the padding. */
QN_FUNCTION qn_index qn_pixel_under(const qn_window *window, qn_place corner, qn_tap tap) {
    const qn_index y = corner.y + tap.y, x = corner.x + tap.x;
    if (y >= (qn_index)window->in_h || x >= (qn_index)window->in_w) return QN_NO_PIXEL;
    return (corner.image * (qn_index)window->in_h + y) * (qn_index)window->in_w + x;
}

/* Along one axis: the output whose tap at `distance` lies on `padded`, or QN_NO_PIXEL. */
QN_FUNCTION qn_index qn_output_over(qn_index padded, qn_index distance, int stride, int outputs) {
    if (padded < distance) return QN_NO_PIXEL;
    const qn_index start = padded - distance, output = stride == 1 ? start : start / (qn_index)stride;
    return output * (qn_index)stride == start && output < (qn_index)outputs ? output : QN_NO_PIXEL;
}

/* The output pixel that reads an input pixel through that tap, or QN_NO_PIXEL. */
QN_FUNCTION qn_index qn_pixel_over(const qn_window *window, qn_place input, qn_tap tap) {
    const qn_index y = qn_output_over(input.y + (qn_index)window->pad_top, tap.y, window->stride_h, window->out_h);
    const qn_index x = qn_output_over(input.x + (qn_index)window->pad_left, tap.x, window->stride_w, window->out_w);
    if (y == QN_NO_PIXEL || x == QN_NO_PIXEL) return QN_NO_PIXEL;
    return (input.image * (qn_index)window->out_h + y) * (qn_index)window->out_w + x;
}

#define QN_FOR_EACH_TAP(i, j, window)                                                                                  \
    for (qn_index i = 0; i < (qn_index)(window).kernel_h; i++)                                                         \
        for (qn_index j = 0; j < (qn_index)(window).kernel_w; j++)

#endif
#endif
