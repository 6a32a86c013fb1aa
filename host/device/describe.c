/* Evaluates the kernels' declarations for one call. */
#include "device/describe.h"

#include <stdlib.h>

/* ---- What a declaration may use for its counts and types ---- */

static int64_t positions(const qn_walk *walk) {
    int64_t count = 1;
    for (int d = 0; d < walk->rank; d++) count *= walk->dim[d];
    return count;
}

/* The elements from an operand's first to its last. */
static int64_t span(const qn_walk *walk, int operand) {
    int64_t last = 0;
    for (int d = 0; d < walk->rank; d++) last += (int64_t)(walk->dim[d] - 1) * abs(walk->stride[operand][d]);
    return last + 1;
}

static int64_t inputs(const qn_window *w, int channels) { return (int64_t)w->batch * w->in_h * w->in_w * channels; }

static int64_t outputs(const qn_window *w, int channels) { return (int64_t)w->batch * w->out_h * w->out_w * channels; }

static int64_t weights(const qn_conv_params *p) {
    return (int64_t)p->out_channels * p->window.kernel_h * p->window.kernel_w * (p->in_channels / p->groups);
}

static qn_type code_type(int code) {
    static const qn_type types[] = {
        [QN_CODE_U8] = QN_U8, [QN_CODE_I8] = QN_I8, [QN_CODE_I32] = QN_I32, [QN_CODE_F32] = QN_F32};
    return types[code];
}

static qn_type type_of_size(int bytes) {
    static const qn_type types[] = {[1] = QN_U8, [2] = QN_U16, [4] = QN_U32, [8] = QN_U64};
    return types[bytes];
}

enum { REQUIRED = 0, OPTIONAL = 1, CLOSE = 2, UPDATED = 4 };

#define GIVEN(slot) (!(omitted & QN_ARG_BIT(slot)))

/* ---- A function for each kernel ---- */

static qn_arg_info argument(const char *name, qn_type type, int64_t count, bool written, int flags) {
    return (qn_arg_info){
        .name = name,
        .type = type,
        .count = count,
        .read = !written || (flags & UPDATED),
        .written = written,
        .optional = flags & OPTIONAL,
        .close = flags & CLOSE,
    };
}

#define TYPE_F32 QN_F32
#define TYPE_I32 QN_I32
#define TYPE_U8 QN_U8
#define TYPE_I8 QN_I8
#define TYPE_ANY(type) ((qn_type)(type))
#define DESCRIBE_OUT(slot, name, type, count, flags) arg[slot] = argument(#name, TYPE_##type, count, true, flags);
#define DESCRIBE_IN(slot, name, type, count, flags) arg[slot] = argument(#name, TYPE_##type, count, false, flags);

static void describe_epilogue(qn_arg_info *arg, qn_type y_type, int64_t count, int channels, int scale_flags,
                              int zero_flags){QN_EPILOGUE_ARGUMENTS(DESCRIBE_OUT, DESCRIBE_IN)}

#define DESCRIBE_EPILOGUE(slot, ...) describe_epilogue(arg, __VA_ARGS__);
#define DEFINE_DESCRIBER(id, name, member)                                                                             \
    static void describe_##name(qn_arg_info *arg, const qn_params *params, uint32_t omitted) {                         \
        const qn_##member##_params *p = &params->member;                                                               \
        (void)p, (void)omitted;                                                                                        \
        QN_ARGUMENTS_##name(DESCRIBE_OUT, DESCRIBE_IN, DESCRIBE_EPILOGUE)                                              \
    }
QN_KERNELS(DEFINE_DESCRIBER)

#define DESCRIBER(id, name, member) describe_##name,
    static void (*const describers[])(qn_arg_info *, const qn_params *, uint32_t) = {QN_KERNELS(DESCRIBER)};

qn_call_info qn_kernel_describe(qn_kernel kernel, const qn_params *params, uint32_t omitted) {
    qn_call_info info = {0};
    describers[kernel](info.arg, params, omitted);
    for (int slot = 0; slot < QN_MAX_ARGS; slot++)
        if (!GIVEN(slot)) info.arg[slot].count = 0;
    return info;
}

qn_call_info qn_call_describe(const qn_call *call) {
    uint32_t omitted = 0;
    for (int i = 0; i < QN_MAX_ARGS; i++)
        if (!call->arg[i].buffer) omitted |= QN_ARG_BIT(i);
    return qn_kernel_describe(call->kernel, &call->params, omitted);
}

int qn_walk_origin(const qn_walk *walk, int operand) {
    int origin = 0;
    for (int d = 0; d < walk->rank; d++) origin -= (walk->dim[d] - 1) * QN_MIN(walk->stride[operand][d], 0);
    return origin;
}

bool qn_kernel_streams(qn_kernel kernel) {
    static const qn_kernel kernels[] = {
        QN_KERNEL_COPY,    QN_KERNEL_MAP,        QN_KERNEL_TYPED_MAP,       QN_KERNEL_MASK,     QN_KERNEL_REDUCE,
        QN_KERNEL_QBINARY, QN_KERNEL_QUANTIZE,   QN_KERNEL_DEQUANTIZE,      QN_KERNEL_LOOKUP,   QN_KERNEL_LOOKUP_GRAD,
        QN_KERNEL_SOFTMAX, QN_KERNEL_LAYER_NORM, QN_KERNEL_LAYER_NORM_GRAD, QN_KERNEL_POOL_GRAD};
    for (int i = 0; i < QN_COUNTOF(kernels); i++)
        if (kernel == kernels[i]) return true;
    return false;
}
