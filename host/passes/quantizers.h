/* What the passes that rewrite quantizers share. */
#ifndef QN_PASSES_QUANTIZERS_H
#define QN_PASSES_QUANTIZERS_H

#include "quant/quantizer.h"

/* Codes have the same name at every stage, so that verification can pair them. */
#define QN_CODES_SUFFIX ".codes"

/* Turns a FakeQuant into a Quantize, and adds the Dequantize after it. */
void qn_split_quantizer(qn_node *node);

#endif
