/* Kernel descriptors: what each argument of a call holds, and how the kernel uses it. */
#ifndef QN_DEVICE_DESCRIBE_H
#define QN_DEVICE_DESCRIBE_H

#include "base/tensor.h"
#include "device/device.h"

#define QN_ARG_BIT(index) ((uint32_t)1 << (index))

typedef struct qn_arg_info {
    const char *name; /* NULL past the kernel's last argument */
    qn_type type;
    int64_t count; /* from the first element touched to the last; 0 for an argument left out */
    bool read, written;
    bool optional;
    bool close; /* written, and may differ between back ends by rounding */
} qn_arg_info;

typedef struct qn_call_info {
    qn_arg_info arg[QN_MAX_ARGS];
} qn_call_info;

/* `omitted` has the QN_ARG_BIT of each argument left out. */
qn_call_info qn_kernel_describe(qn_kernel kernel, const qn_params *params, uint32_t omitted);
qn_call_info qn_call_describe(const qn_call *call);

/* Whether it does little for each element that it moves. A GPU may fuse a run of such calls, or reorder it. */
bool qn_kernel_streams(qn_kernel kernel);

/* How far into its argument an operand is at the first position of a walk. */
int qn_walk_origin(const qn_walk *walk, int operand);

static inline size_t qn_arg_bytes(const qn_arg_info *arg) { return (size_t)arg->count * qn_type_size(arg->type); }

typedef struct qn_mem_region {
    qn_mem start;
    size_t bytes;
} qn_mem_region;

static inline bool qn_mem_overlap(qn_mem_region a, qn_mem_region b) {
    return a.start.buffer == b.start.buffer && a.start.offset < b.start.offset + b.bytes &&
           b.start.offset < a.start.offset + a.bytes;
}

/* A product of `rows` rows with a matrix [outputs, inputs], as the convolution of that many images of one pixel. */
static inline qn_conv_params qn_pointwise_conv(int rows, int inputs, int outputs) {
    return (qn_conv_params){{rows, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0}, inputs, outputs, 1};
}

#endif
