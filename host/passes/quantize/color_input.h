/* On x86, ONNX Runtime's direct int8 convolution takes input channels in fours. For the three of a colour image it
 * copies out every window first, which for a small kernel takes longer than the products. So an export reads the middle
 * channel twice, and gives one copy of it zero weights. No sum changes. */
#ifndef QN_PASSES_QUANTIZE_COLOR_INPUT_H
#define QN_PASSES_QUANTIZE_COLOR_INPUT_H

#include "ops/ops.h"

/* Does that to a Conv between Dequantize nodes, if it gains by it. Needs shapes. */
void qn_widen_color_input(qn_node *conv);
/* Undoes it in a QDQ model, which so has the layers that were trained. Needs shapes, keeps them, and leaves dead nodes.
 */
void qn_narrow_color_inputs(qn_graph *graph);

#endif
