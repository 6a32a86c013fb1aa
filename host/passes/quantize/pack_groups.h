/* From frozen weights in groups to the operators of ops/contrib/packed_weights.h. */
#ifndef QN_PASSES_QUANTIZE_PACK_GROUPS_H
#define QN_PASSES_QUANTIZE_PACK_GROUPS_H

#include "passes/passes.h"

/* How a table is read whose codes a product reads too. The two operators take them in different shapes, and some
 * runtimes load neither with an operand that is not a constant. */
typedef enum qn_tied_lookups {
    QN_TIED_LOOKUPS_RESHAPED, /* by GatherBlockQuantized, behind a Reshape */
    QN_TIED_LOOKUPS_SPELLED   /* by standard operators */
} qn_tied_lookups;

/* Makes each Gemm that reads such a Dequantize a MatMulNBits, and each Gather a GatherBlockQuantized. They share one
 * copy of the codes. It needs no shapes but those of the weights; where it has them, it also removes the reshaping that
 * made a Gemm of a MatMul. */
qn_status qn_pack_grouped_weights(qn_graph *graph, qn_tied_lookups tied);

#endif
