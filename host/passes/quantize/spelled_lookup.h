/* Looking up rows of packed weights with standard operators. */
#ifndef QN_PASSES_QUANTIZE_SPELLED_LOOKUP_H
#define QN_PASSES_QUANTIZE_SPELLED_LOOKUP_H

#include "ops/groups.h"

/* Gives the bits that GatherBlockQuantized would, from operands of 4 or 8 bits in the shapes that MatMulNBits takes.
 * The indices may have any shape. */
qn_value *qn_emit_spelled_lookup(qn_cursor at, const qn_grouped_codes *table, qn_value *indices);

#endif
