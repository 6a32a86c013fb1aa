/* Dynamic quantization: each run quantizes a layer's input by that input's own range. The product runs on integers, and
 * its result and its bias are floats.
 *
 * A prepared layer is a Conv or a Gemm as in any mode, behind a FakeQuant whose scale and zero point come from a
 * DynamicRange. A file spells it in the way that runtimes fuse:
 *     codes, scale, zero = DynamicQuantizeLinear(x)
 *     y = Cast(MatMulInteger(codes, weights, zero)) * (scale * weight scales) + bias */
#ifndef QN_PASSES_QUANTIZE_DYNAMIC_H
#define QN_PASSES_QUANTIZE_DYNAMIC_H

#include "ops/dynamic_range.h"
#include "quant/stage.h"

/* Ends the name of a file's product that its layer's own bias is added to. */
#define QN_UNBIASED_SUFFIX ".unbiased"
/* A layer that stands between Reshapes names its own result after theirs, with this. */
#define QN_PRODUCT_SUFFIX ".product"

/* The mode for a float model whose user has named none: float with a group size, dynamic for a text model, if the
 * target and the options allow that, and else static. */
qn_activations qn_usual_activations(const qn_graph *graph, const qn_target *target, const qn_options *options);
/* Refuses the options that are about static ranges. */
qn_status qn_refuse_static_options(const qn_options *options);

/* Places the quantizers in a simplified float model. It then needs no ranges, and so counts as calibrated. */
qn_status qn_place_dynamic(qn_graph *graph, const qn_target *target, const qn_options *options);
/* `x` behind a dynamic quantizer, made once for all the layers that read it. */
qn_value *qn_emit_dynamic_quantizer(qn_cursor at, qn_value *x);

/* Gives each dynamic layer of an int8 model, whose quantizers are split, its spelling in files. Needs shapes. */
qn_status qn_export_dynamic_layers(qn_graph *graph);
/* The reverse, for any tool's file. Values get the names that they had in the prepared model, and the model records the
 * mode. Weights stay behind a DequantizeLinear. */
qn_status qn_import_dynamic_layers(qn_graph *graph);

#endif
