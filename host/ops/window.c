/* The geometry of convolution and pooling windows, from ONNX's attributes. One-dimensional ones become one row. */
#include <inttypes.h>
#include <string.h>

#include "ops/rules.h"

/* Keeps every sum and product of the geometry within an int. */
enum { MAX_EXTENT = 1 << 28 };

typedef struct axis_window {
    int64_t in, out, kernel, stride, dilation, before, after;
} axis_window;

static qn_status read_per_axis(qn_shape *list, const qn_node *node, const char *name, int count, int64_t least) {
    QN_TRY(qn_read_list(list, node, -1, name));
    if (list->rank != 0 && list->rank != count)
        return qn_fail(QN_ERR_INVALID, "%s has %d entries, not %d", name, list->rank, count);
    for (int i = 0; i < count; i++) {
        if (list->rank == 0) list->dim[i] = least;
        if (list->dim[i] < least || list->dim[i] > MAX_EXTENT)
            return qn_fail(QN_ERR_INVALID, "%s holds %" PRId64 ", which is out of range", name, list->dim[i]);
    }
    return QN_OK;
}

static qn_status size_axis(axis_window *a, const char *auto_pad, bool ceil_mode) {
    if (a->in > MAX_EXTENT || a->kernel < 1 || a->kernel > MAX_EXTENT / a->dilation)
        return qn_fail(QN_ERR_INVALID, "the input or the window has an impossible size");
    const int64_t span = (a->kernel - 1) * a->dilation + 1;
    const bool upper = strcmp(auto_pad, "SAME_UPPER") == 0;
    if (upper || strcmp(auto_pad, "SAME_LOWER") == 0) {
        const int64_t total = QN_MAX(((a->in + a->stride - 1) / a->stride - 1) * a->stride + span - a->in, 0);
        a->before = upper ? total / 2 : total - total / 2;
        a->after = total - a->before;
    } else if (strcmp(auto_pad, "VALID") == 0) {
        a->before = a->after = 0;
    } else if (strcmp(auto_pad, "NOTSET") != 0) {
        return qn_fail(QN_ERR_INVALID, "unknown auto_pad '%s'", auto_pad);
    }
    const int64_t room = a->in + a->before + a->after - span + (ceil_mode ? a->stride - 1 : 0);
    if (room < 0)
        return qn_fail(QN_ERR_INVALID, "a window of %" PRId64 " does not fit an input of %" PRId64, span, a->in);
    a->out = room / a->stride + 1;
    if (ceil_mode && (a->out - 1) * a->stride >= a->in + a->before) a->out--;
    return QN_OK;
}

static qn_window join_axes(int64_t batch, axis_window h, axis_window w) {
    return (qn_window){(int)batch,      (int)h.in,     (int)w.in,     (int)h.out,    (int)w.out,
                       (int)h.kernel,   (int)w.kernel, (int)h.stride, (int)w.stride, (int)h.dilation,
                       (int)w.dilation, (int)h.before, (int)w.before, (int)h.after,  (int)w.after};
}

/* Fills `axes` (rows, columns), but for the sizes of the images. */
static qn_status read_axes(axis_window axes[2], const qn_node *node, int spatial, const int64_t *kernel) {
    qn_shape strides, dilations, pads;
    QN_TRY(read_per_axis(&strides, node, "strides", spatial, 1));
    QN_TRY(read_per_axis(&dilations, node, "dilations", spatial, 1));
    QN_TRY(read_per_axis(&pads, node, "pads", 2 * spatial, 0));
    axes[0] = (axis_window){1, 1, 1, 1, 1, 0, 0};
    for (int i = 0; i < spatial; i++)
        axes[2 - spatial + i] =
            (axis_window){0, 0, kernel[i], strides.dim[i], dilations.dim[i], pads.dim[i], pads.dim[spatial + i]};
    return QN_OK;
}

/* Fills `axes` and the spatial dimensions of `y`. */
static qn_status slide(axis_window axes[2], qn_shape *y, const qn_node *node, const qn_shape *x,
                       const int64_t *kernel) {
    const int spatial = x->rank - 2;
    QN_TRY(read_axes(axes, node, spatial, kernel));
    *y = *x;
    for (int i = 0; i < spatial; i++) {
        axis_window *a = &axes[2 - spatial + i];
        a->in = x->dim[2 + i];
        QN_TRY(size_axis(a, qn_get_text(node, "auto_pad", "NOTSET"), qn_get_int(node, "ceil_mode", 0) != 0));
        y->dim[2 + i] = a->out;
    }
    return QN_OK;
}

static qn_status expect_image(const qn_shape *x) {
    if (x->rank == 3 || x->rank == 4) return QN_OK;
    return qn_fail(x->rank < 3 ? QN_ERR_INVALID : QN_ERR_UNSUPPORTED,
                   "its input has shape %s; windows of one or two dimensions are supported", qn_shape_text(x).text);
}

static qn_status check_kernel_shape(const qn_node *node, const qn_shape *w) {
    qn_shape declared;
    QN_TRY(read_per_axis(&declared, node, "kernel_shape", w->rank - 2, 1));
    if (memcmp(declared.dim, w->dim + 2, (size_t)declared.rank * sizeof(int64_t)) == 0) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "kernel_shape differs from the weights' shape %s", qn_shape_text(w).text);
}

static qn_status refuse_weights(const qn_shape *w, int64_t groups, const qn_shape *x) {
    return qn_fail(QN_ERR_INVALID, "weights of shape %s in %" PRId64 " group(s) do not fit an input of shape %s",
                   qn_shape_text(w).text, groups, qn_shape_text(x).text);
}

qn_status qn_conv_geometry(qn_conv_params *conv, qn_shape *y, const qn_node *node, const qn_shape *x,
                           const qn_shape *w) {
    QN_TRY(expect_image(x));
    const int64_t groups = qn_get_int(node, "group", 1);
    if (w->rank != x->rank || groups < 1 || x->dim[1] % groups || w->dim[0] % groups || x->dim[1] / groups != w->dim[1])
        return refuse_weights(w, groups, x);
    QN_TRY(check_kernel_shape(node, w));
    axis_window axes[2] = {{0}};
    QN_TRY(slide(axes, y, node, x, w->dim + 2));
    y->dim[1] = w->dim[0];
    *conv = (qn_conv_params){join_axes(x->dim[0], axes[0], axes[1]), (int)x->dim[1], (int)w->dim[0], (int)groups};
    return QN_OK;
}

/* Sets a->in, the size of the result, from a->out. `wanted` is that size if the node gives it, else 0. Where the result
 * reaches past the last window, it holds only the bias. */
static qn_status size_transposed_axis(axis_window *a, const char *auto_pad, int64_t extra, int64_t wanted) {
    if (a->out < 1 || a->out > MAX_EXTENT / a->stride || a->kernel < 1 || a->kernel > MAX_EXTENT / a->dilation)
        return qn_fail(QN_ERR_INVALID, "the input or the window has an impossible size");
    const int64_t covered = (a->out - 1) * a->stride + (a->kernel - 1) * a->dilation + 1;
    const bool upper = strcmp(auto_pad, "SAME_UPPER") == 0, same = upper || strcmp(auto_pad, "SAME_LOWER") == 0;
    if (strcmp(auto_pad, "VALID") == 0)
        a->before = a->after = 0;
    else if (!same && strcmp(auto_pad, "NOTSET") != 0)
        return qn_fail(QN_ERR_INVALID, "unknown auto_pad '%s'", auto_pad);
    a->in = wanted ? wanted : same ? a->out * a->stride : covered + extra - a->before - a->after;
    const int64_t total = QN_MAX(covered + extra - a->in, 0);
    if (wanted || same) a->before = upper ? total / 2 : total - total / 2;
    a->after = QN_MAX(covered - a->before - a->in, 0);
    if (a->in < 1) return qn_fail(QN_ERR_INVALID, "its pads leave no output");
    if (a->before + a->in - covered < a->stride) return QN_OK;
    return qn_fail(QN_ERR_UNSUPPORTED, "its output reaches a stride or more past the last window");
}

qn_status qn_conv_transpose_geometry(qn_conv_params *conv, qn_shape *y, const qn_node *node, const qn_shape *x,
                                     const qn_shape *w) {
    QN_TRY(expect_image(x));
    const int64_t groups = qn_get_int(node, "group", 1);
    if (w->rank != x->rank || groups < 1 || groups > x->dim[1] || x->dim[1] % groups || w->dim[0] != x->dim[1])
        return refuse_weights(w, groups, x);
    const int spatial = x->rank - 2;
    axis_window axes[2] = {{0}};
    qn_shape extra, wanted;
    QN_TRY(check_kernel_shape(node, w));
    QN_TRY(read_axes(axes, node, spatial, w->dim + 2));
    QN_TRY(read_per_axis(&extra, node, "output_padding", spatial, 0));
    QN_TRY(read_per_axis(&wanted, node, "output_shape", spatial, 0));
    *y = *x;
    y->dim[1] = w->dim[1] * groups;
    for (int i = 0; i < spatial; i++) {
        axis_window *a = &axes[2 - spatial + i];
        a->out = x->dim[2 + i];
        QN_TRY(size_transposed_axis(a, qn_get_text(node, "auto_pad", "NOTSET"), extra.dim[i], wanted.dim[i]));
        y->dim[2 + i] = a->in;
    }
    *conv = (qn_conv_params){join_axes(x->dim[0], axes[0], axes[1]), (int)y->dim[1], (int)x->dim[1], (int)groups};
    return QN_OK;
}

static bool every_window_meets_image(const axis_window *a) {
    for (int64_t out = 0; out < a->out; out++) {
        const int64_t first = out * a->stride - a->before;
        const int64_t tap = first >= 0 ? 0 : (-first + a->dilation - 1) / a->dilation;
        if (tap >= a->kernel || first + tap * a->dilation >= a->in) return false;
    }
    return true;
}

qn_status qn_pool_geometry(qn_pool_params *pool, qn_shape *y, const qn_node *node, const qn_shape *x) {
    axis_window axes[2] = {{1, 1, 1, 1, 1, 0, 0}};
    if (node->op->variant == QN_GLOBAL_POOLING && x->rank >= 3) {
        const int64_t area = qn_shape_span(x, 2, x->rank);
        axes[1] = (axis_window){area, 1, area, 1, 1, 0, 0};
        *y = *x;
        for (int d = 2; d < y->rank; d++) y->dim[d] = 1;
    } else {
        qn_shape kernel;
        QN_TRY(expect_image(x));
        QN_TRY(read_per_axis(&kernel, node, "kernel_shape", x->rank - 2, 1));
        if (kernel.rank == 0) return qn_fail(QN_ERR_INVALID, "it has no kernel_shape");
        QN_TRY(slide(axes, y, node, x, kernel.dim));
        if (!every_window_meets_image(&axes[0]) || !every_window_meets_image(&axes[1]))
            return qn_fail(QN_ERR_UNSUPPORTED, "a window holds nothing but padding");
    }
    const int mean = qn_get_int(node, "count_include_pad", 0) ? QN_POOL_MEAN_WITH_PADDING : QN_POOL_MEAN;
    *pool = (qn_pool_params){.window = join_axes(x->dim[0], axes[0], axes[1]),
                             .channels = (int)x->dim[1],
                             .mode = node->op->variant == QN_MAX_POOLING ? QN_POOL_MAX : mean};
    return QN_OK;
}
