/* Graph-to-graph passes, one to a file. A pass that fails leaves the graph fit only to be destroyed, so the public API
 * works on a copy. "Needs shapes" means that shape inference has run since the last change. */
#ifndef QN_PASSES_PASSES_H
#define QN_PASSES_PASSES_H

#include "base/options.h"
#include "ops/ops.h"

/* ---- Shapes and constants ---- */

/* Sets every value's type and shape, and the contents of integer values that follow from shapes and constants. Changes
 * no node. An input without an example gets made-up sizes for its symbolic dimensions, which serves the passes that
 * need only ranks and channel counts. In a branch that is not taken, nodes may be left dormant: see ops/if.h. */
qn_status qn_infer_shapes(qn_graph *graph);
/* Computes a node's outputs on ref, as their `data`, from its inputs' `data`. Needs shapes. */
qn_status qn_evaluate_node(qn_node *node);
/* Whether it computes from initializers and Constant nodes only, none of which a node updates. */
bool qn_is_constant_node(const qn_node *node);
/* Replaces such a node by its results. Needs its shapes. */
qn_status qn_fold_node(qn_node *node);
/* Folds the constant chains that no device can compute, because they are not in float32 throughout. Needs shapes. */
qn_status qn_fold_typed_constants(qn_graph *graph);
/* Replaces each node whose inputs are all constant by its results. Dequantize and compressed weights are never folded,
 * and the other nodes of quantizers only on request. Needs shapes. */
qn_status qn_fold_constants(qn_graph *graph, bool quantizers);
/* Brings a model of an older operator set up to the first with per-channel QDQ. */
qn_status qn_upgrade_opset(qn_graph *graph);
/* Its quantizers also take scales in float16. */
enum { QN_FIRST_OPSET_WITH_FP8 = 19 };
/* Brings a model, with its tail, up to at least that operator set. */
qn_status qn_raise_opset(qn_graph *graph, int least);
/* Brings a float model up to the first operator set with 4-bit integers. */
qn_status qn_upgrade_opset_for_4_bit(qn_graph *graph);

/* ---- From float to exported ---- */

/* Messages and checks name layers, so each node needs a name that survives the renaming of its output. */
void qn_name_nodes(qn_graph *graph);
/* Removes an Identity, unless an output needs it for its name. */
void qn_bypass_identity(qn_node *node);
/* Clears away what exporters leave in a float model, and names its nodes. Results stay the same, and shapes are set. */
qn_status qn_simplify(qn_graph *graph);
/* Brings a simplified model's products with constant weights, and its spatial means, to the one form of each that has
 * an integer kernel. Results change by rounding only. */
qn_status qn_normalize_layers(qn_graph *graph);
/* The same for only those that a batch norm could fold into, so that all others keep their parameters. */
qn_status qn_normalize_norm_hosts(qn_graph *graph);
/* Simplifies, and places the target's quantizers. Batch norm stays in place, so that training can choose its mode. */
qn_status qn_prepare(qn_graph *graph, const qn_options *options);
/* Refuses the options that place quantizers, for a model that has its own. */
qn_status qn_check_no_placement(const qn_graph *graph, const qn_options *options);
/* Makes a QDQ model from any tool a calibrated one, which can be trained. Its scales stay fixed, and it computes the
 * same, except in the channels whose weights could saturate: those get wider scales. */
qn_status qn_reopen(qn_graph *graph, const qn_options *options);
/* Folds batch norm with its stored statistics into the layer before it, else into an unpadded layer after it.
 * Does nothing for a target that never folds. */
qn_status qn_fold_batch_norm(qn_graph *graph);
/* Makes batch norm use each batch's statistics, and update the stored ones. */
qn_status qn_batch_norm_to_training_mode(qn_graph *graph);
/* Spells out as Mul and Add each batch norm that is left. Needs shapes. */
qn_status qn_expand_batch_norm(qn_graph *graph);
/* Fixes the scales, and replaces weights and biases by their codes; weights' codes are still held in floats. */
qn_status qn_freeze(qn_graph *graph, const qn_options *options);
qn_status qn_to_int8(qn_graph *graph);
/* Rewrites a frozen or int8 model with standard operators only. */
qn_status qn_export_qdq(qn_graph *graph);

/* ---- Ranges ---- */

/* Makes each observed quantizer follow its input after every run, at that rate. */
qn_status qn_track_ranges(qn_graph *graph, float rate);
/* Which quantizers observe a run: all but those in the branches that it does not take, or else all whose ranges are
 * still empty, in whatever branch. */
typedef enum qn_observers { QN_OBSERVE_TAKEN_BRANCHES, QN_OBSERVE_EMPTY_RANGES } qn_observers;
/* Whether a quantizer with a range of its own has seen nothing but zeros. */
bool qn_has_empty_range(const qn_node *node);
/* Makes a prepared model compute in float, and widen each range to what it sees. Quantizers whose thresholds
 * are updated in every run are left alone. */
qn_status qn_observe_ranges(qn_graph *graph, qn_observers which);

/* ---- Compiling ---- */

/* Rewrites QuantizeLinear and DequantizeLinear to our Quantize and Dequantize, with activations in uint8. Needs shapes.
 */
qn_status qn_import_qdq(qn_graph *graph);
/* Splits FakeQuant into Quantize and Dequantize, and gives either half its usual name where a target has
 * another. The codes of "x" are called "x.codes". */
qn_status qn_split_fake_quant(qn_graph *graph);
/* Replaces dequantize, operator, quantize by the operator's integer form wherever the target's runtime does. Needs
 * shapes. */
qn_status qn_fuse_integer(qn_graph *graph);
/* Chooses each value's layout, and copies where two disagree. Needs shapes, and keeps them. */
qn_status qn_assign_layouts(qn_graph *graph);

typedef struct qn_compile_config {
    bool simulated;       /* runs quantized operators as written, in float, not on integer kernels */
    bool with_sums;       /* gives integer layers their int32 sums as an output */
    bool for_bf16;        /* the device rounds the operands of gradients */
    bool beside_codes;    /* but only where the other operand is a layer's input codes */
    bool keeps_constants; /* even those of a large model, where speed counts for more than memory; see runtime/plan.h */
    bool recomputes;      /* the backward pass computes activations again, so that few need be kept for it */
} qn_compile_config;

/* Makes a graph ready for planning, for the shapes of its inputs' examples. */
qn_status qn_compile(qn_graph *graph, qn_compile_config config);

#endif
