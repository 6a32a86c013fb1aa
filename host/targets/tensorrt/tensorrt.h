#ifndef QN_TARGETS_TENSORRT_TENSORRT_H
#define QN_TARGETS_TENSORRT_TENSORRT_H

#include "quant/target.h"

extern const qn_target qn_tensorrt_fp8_target;

/* Puts fp8 quantizers on the operands of the layers that TensorRT has fp8 kernels for. */
qn_status qn_tensorrt_place_fp8(qn_graph *graph, const qn_options *options);

#endif
