/* Compiling weights in groups: see quant/groups.h. */
#ifndef QN_PASSES_COMPILE_GROUPED_WEIGHTS_H
#define QN_PASSES_COMPILE_GROUPED_WEIGHTS_H

#include "passes/passes.h"

/* Dequantizes such weights just before each of their readers, so that a plan holds their codes and one matrix of floats
 * at a time. Each product with them gets its input rounded, as the runtime does: by a kernel, or if `simulated` by
 * standard operators. Needs shapes, and split quantizers. */
qn_status qn_compile_grouped_weights(qn_graph *graph, bool simulated);

#endif
