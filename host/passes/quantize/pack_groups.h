/* From frozen weights in groups to the operators of ops/contrib/packed_weights.h. */
#ifndef QN_PASSES_QUANTIZE_PACK_GROUPS_H
#define QN_PASSES_QUANTIZE_PACK_GROUPS_H

#include "passes/passes.h"

/* Makes each Gemm that reads such a Dequantize a MatMulNBits, and each Gather a GatherBlockQuantized. They share one
 * copy of the codes. It needs no shapes but those of the weights; where it has them, it also removes the reshaping that
 * made a Gemm of a MatMul. */
qn_status qn_pack_grouped_weights(qn_graph *graph);

#endif
