/* A range need not hold what the next function ignores, such as all that lies below -3 before a hard-swish. */
#ifndef QN_PASSES_QUANTIZE_USEFUL_RANGE_H
#define QN_PASSES_QUANTIZE_USEFUL_RANGE_H

#include "passes/quantize/quantizers.h"

/* The interval outside which the readers of a FakeQuant with its own range cannot tell the values of `seen` apart. It
 * is found by running them, and an end is infinite where they can. Needs shapes. */
qn_status qn_find_useful_range(qn_interval *out, const qn_node *quantizer, qn_interval seen);

#endif
