/* Kernels that find scales: by observing tensors, or by learning them. */
#ifndef QN_DEVICE_KERNELS_RANGES_H
#define QN_DEVICE_KERNELS_RANGES_H

#include "device/kernels/epilogue.h"

/* clang-format off */

typedef struct qn_observe_params {
    int count;
} qn_observe_params;

/* observe, exact: range = {min(0, least finite x), max(0, greatest finite x)}. */
#define QN_ARGUMENTS_observe(OUT, IN, EPILOGUE) \
    OUT(QN_OBSERVE_RANGE, range, F32, 2, REQUIRED) \
    IN(QN_OBSERVE_X, x, F32, p->count, REQUIRED)

/* Bins on each side of zero. Zero itself has one between them. */
#define QN_HISTOGRAM_SIDE 2048
#define QN_HISTOGRAM_BINS (2 * QN_HISTOGRAM_SIDE + 1)

typedef struct qn_histogram_params {
    int samples, length;
} qn_histogram_params;

/* histogram, exact: counts (int32, QN_HISTOGRAM_BINS, overwritten) the finite values of the first `used` (int32) of
 * the `samples` rows of x. With range = {low, high}, which holds 0, v = min(max(x, low), high) and t = max(-low, high):
 *     v == 0 goes to the middle bin, QN_HISTOGRAM_SIDE
 *     others go 1 + min(floor(|v| / t * QN_HISTOGRAM_SIDE), QN_HISTOGRAM_SIDE - 1) bins to their side of it */
#define QN_ARGUMENTS_histogram(OUT, IN, EPILOGUE) \
    OUT(QN_HISTOGRAM_COUNTS, counts, I32, QN_HISTOGRAM_BINS, REQUIRED) \
    IN(QN_HISTOGRAM_X, x, F32, (int64_t)p->samples * p->length, REQUIRED) \
    IN(QN_HISTOGRAM_RANGE, range, F32, 2, REQUIRED) \
    IN(QN_HISTOGRAM_USED, used, I32, 1, REQUIRED)

typedef struct qn_scale_grad_params {
    int rows, length;
    int is_signed; /* the codes are int8, not uint8 */
    qn_bounds bounds;
} qn_scale_grad_params;

/* scale_grad, close: for each row, the gradient of a quantizer's scale, from that of its dequantized values, its codes
 * and its straight-through mask. y = the sum of dy * slope, where slope is the mask's residue if the mask is not 0,
 * else code - [zero] for a code at qmin or qmax, else 0. */
#define QN_ARGUMENTS_scale_grad(OUT, IN, EPILOGUE) \
    OUT(QN_SCALE_GRAD_Y, y, F32, p->rows, CLOSE) \
    IN(QN_SCALE_GRAD_DY, dy, F32, (int64_t)p->rows * p->length, REQUIRED) \
    IN(QN_SCALE_GRAD_CODES, codes, ANY(p->is_signed ? QN_I8 : QN_U8), (int64_t)p->rows * p->length, REQUIRED) \
    IN(QN_SCALE_GRAD_MASK, mask, U8, (int64_t)p->rows * p->length, REQUIRED) \
    IN(QN_SCALE_GRAD_ZERO, zero, I32, 1, OPTIONAL)

/* No scale is smaller than this, so that a product of two scales is still a normal float. */
#define QN_SMALLEST_SCALE 0x1p-40f
/* The scale of a tensor that was all zeros: fine enough for the next layer's int32 bias to keep its precision. */
#define QN_EMPTY_RANGE_SCALE 0x1p-16f

typedef struct qn_update_range_params {
    qn_bounds bounds;
    float rate; /* of the moving average; 0 keeps the extremes instead */
} qn_update_range_params;

/* update_range, exact: moves state = {low, high} toward `seen`, a range, and derives the quantizer from it.
 *     l = min(clip(seen[0]), 0);  h = max(clip(seen[1]), 0), where clip(x) = min(max(x, clip_min), clip_max)
 *     rate == 0: low = min(low, l), high = max(high, h);  else low = low + rate * (l - low), and high likewise
 *     n = qmax - qmin;  scale = high > low ? max(high / n - low / n, QN_SMALLEST_SCALE) : QN_EMPTY_RANGE_SCALE
 *     zero = min(max(rne(qmin - low / scale), qmin), qmax) */
#define QN_ARGUMENTS_update_range(OUT, IN, EPILOGUE) \
    OUT(QN_UPDATE_RANGE_STATE, state, F32, 2, UPDATED) \
    OUT(QN_UPDATE_RANGE_SCALE, scale, F32, 1, REQUIRED) \
    OUT(QN_UPDATE_RANGE_ZERO, zero, I32, 1, REQUIRED) \
    IN(QN_UPDATE_RANGE_SEEN, seen, F32, 2, REQUIRED)

typedef struct qn_dynamic_range_params {
    float qmax;
} qn_dynamic_range_params;

/* dynamic_range, exact: the quantizer that ONNX's DynamicQuantizeLinear derives from seen = {low, high}, a range.
 *     step = (high - low) / qmax;  scale = step > 0 ? step : 1;  zero = min(max(rne(-low / scale), 0), qmax) */
#define QN_ARGUMENTS_dynamic_range(OUT, IN, EPILOGUE) \
    OUT(QN_DYNAMIC_RANGE_SCALE, scale, F32, 1, REQUIRED) \
    OUT(QN_DYNAMIC_RANGE_ZERO, zero, I32, 1, REQUIRED) \
    IN(QN_DYNAMIC_RANGE_SEEN, seen, F32, 2, REQUIRED)

enum { QN_THRESHOLD_LATEST, QN_THRESHOLD_GREATEST, QN_THRESHOLD_AVERAGE, QN_THRESHOLD_WINDOW };

typedef struct qn_update_threshold_params {
    int count, rule; /* count is 1 for the last two rules */
    int window_size;
    float rate;
} qn_update_threshold_params;

/* update_threshold, exact: moves each of `count` thresholds s, in place, after a magnitude c has been seen.
 *     latest:   s = c
 *     greatest: s = max(s, c)
 *     average:  with [history] = weight and [tally] = total, one float each:
 *               weight = rate * weight + 1;  total = rate * total + c;  s = total / weight
 *     window:   with [history] = window_size floats and [tally] = step, one int32 that is taken as unsigned:
 *               step = step + 1;  old = history[step % window_size];  history[step % window_size] = c
 *               if c > s, s = c;  else if |old - s| < 1e-6, s = the greatest of 0 and the first min(step, window_size)
 *               entries of history */
#define QN_ARGUMENTS_update_threshold(OUT, IN, EPILOGUE) \
    OUT(QN_UPDATE_THRESHOLD_S, s, F32, p->count, UPDATED) \
    IN(QN_UPDATE_THRESHOLD_SEEN, seen, F32, p->count, REQUIRED) \
    OUT(QN_UPDATE_THRESHOLD_HISTORY, history, F32, \
        p->rule == QN_THRESHOLD_WINDOW ? p->window_size : 1, UPDATED | OPTIONAL) \
    OUT(QN_UPDATE_THRESHOLD_TALLY, tally, ANY(p->rule == QN_THRESHOLD_WINDOW ? QN_I32 : QN_F32), \
        1, UPDATED | OPTIONAL)

typedef struct qn_weight_scale_params {
    int rows, length;
    float qmax, bias_limit;
    int pair_step; /* 0, 1 or 2 */
} qn_weight_scale_params;

/* weight_scale, exact: for each row of w,
 *     scale = max(greatest finite |w| * [clip_ratio[row]] / qmax, QN_SMALLEST_SCALE)
 * With a pair_step, it is raised to the greatest finite |w[i] + w[i + 1]| / qmax, for i = 0, pair_step, ... within the
 * row, so that the codes of no such pair sum to more than qmax + 1.
 * With [bias] and [x_scale], which come together, it is raised to |bias| / (x_scale * bias_limit) if that is finite
 * and greater, so that the bias's code leaves room in int32 for the sum. */
#define QN_ARGUMENTS_weight_scale(OUT, IN, EPILOGUE) \
    OUT(QN_WEIGHT_SCALE_SCALE, scale, F32, p->rows, REQUIRED) \
    IN(QN_WEIGHT_SCALE_W, w, F32, (int64_t)p->rows * p->length, REQUIRED) \
    IN(QN_WEIGHT_SCALE_BIAS, bias, F32, p->rows, OPTIONAL) \
    IN(QN_WEIGHT_SCALE_X_SCALE, x_scale, F32, 1, OPTIONAL) \
    IN(QN_WEIGHT_SCALE_CLIP_RATIO, clip_ratio, F32, p->rows, OPTIONAL)

/* clang-format on */

#endif
