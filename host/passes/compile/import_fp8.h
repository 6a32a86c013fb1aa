/* ONNX's QuantizeLinear and DequantizeLinear with float8e4m3fn codes. */
#ifndef QN_PASSES_COMPILE_IMPORT_FP8_H
#define QN_PASSES_COMPILE_IMPORT_FP8_H

#include "ops/ops.h"

/* Whether some QuantizeLinear makes such codes. Needs no shapes. */
bool qn_quantizes_to_fp8(const qn_graph *graph);
/* Rewrites them to our Quantize and Dequantize, whose codes are held in float32. Any that those cannot stand for are
 * left to be spelled out. With `by_casts`, activations get their codes as ONNX defines them, through the 8-bit type
 * itself, so that one way can check the other. */
qn_status qn_import_fp8(qn_graph *graph, bool by_casts);
/* Whether it is a convolution or a matrix product whose operands both come from our fp8 Dequantize. */
bool qn_multiplies_fp8(const qn_node *node);
/* That Dequantize of an operand, which may have been moved since; or NULL. */
const qn_node *qn_fp8_dequantizer(const qn_value *operand);

#endif
