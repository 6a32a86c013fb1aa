/* OpenVINO's own steps of weight compression; docs/reference/openvino.md describes each. Like the common steps, they do
 * not infer the shapes of activations. */
#ifndef QN_TARGETS_OPENVINO_OPENVINO_H
#define QN_TARGETS_OPENVINO_OPENVINO_H

#include "passes/compress/compress.h"

extern const qn_op qn_op_openvino_fake_quantize;

/* Replaces each FakeQuantize of constant weights by codes behind Cast, Sub and Mul. The next two are its halves. */
qn_status qn_openvino_compress_quantized(qn_outcomes *outcomes, qn_graph *graph, const qn_options *options);
qn_status qn_openvino_quantize_data(qn_graph *graph, const qn_options *options);
qn_status qn_openvino_dequantize_data(qn_graph *graph, const qn_options *options);

/* Replaces each Cast of a float16 constant by a float32 constant, and back. */
qn_status qn_openvino_remove_casts(qn_graph *graph);
qn_status qn_openvino_restore_casts(qn_graph *graph);
/* Casts the inputs for which a node's property "force_precision_in_ports" names a type. */
qn_status qn_openvino_strict_precision(qn_graph *graph);

/* These two take a FakeQuantize whose inputs all have contents, and whose output has its type. */
/* Replaces its weights by their codes, and its input limits by the least and greatest code as `dequantized`. */
qn_status qn_openvino_store_codes(qn_node *node, qn_type dequantized, bool is_signed);
/* Replaces one that reads codes by (Cast(codes) - zero point) * scale. */
qn_status qn_openvino_spell_out(qn_node *node, qn_type dequantized);

#endif
