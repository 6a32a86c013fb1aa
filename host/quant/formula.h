/* A formula is a number format with its arithmetic: how a value becomes a code, and a code a value again. It is made of
 * four independent choices: element format, granularity, rounding and scaling. ops/quantize.c checks, differentiates
 * and lowers every quantizer from those, so a new combination of them is one row, defined with QN_FORMULA. */
#ifndef QN_QUANT_FORMULA_H
#define QN_QUANT_FORMULA_H

#include "base/registry.h"
#include "graph/graph.h"

/* What a code is: a whole number, or an 8-bit float with that many bits of exponent and mantissa. */
typedef enum qn_element_format { QN_FORMAT_INTEGER, QN_FORMAT_E4M3, QN_FORMAT_E5M2 } qn_element_format;

/* Which elements share a scale. */
typedef enum qn_granularity {
    QN_GRANULARITY_TENSOR,   /* all of them */
    QN_GRANULARITY_AXIS,     /* those at one index of the quantizer's axis; without an axis, all of them */
    QN_GRANULARITY_BLOCK,    /* a block of a matrix's rows, as a whole or column by column */
    QN_GRANULARITY_GROUP,    /* a run along one row of a matrix: see quant/groups.h */
    QN_GRANULARITY_BROADCAST /* those that one entry of the scale broadcasts to */
} qn_granularity;

/* Where a value goes that lies midway between two integer codes. */
typedef enum qn_rounding { QN_TIES_TO_EVEN, QN_TIES_AWAY_FROM_ZERO } qn_rounding;

/* How the distance between neighbouring codes is found from the node's inputs. */
typedef enum qn_scaling {
    QN_SCALING_STEP,      /* the scale is that distance */
    QN_SCALING_THRESHOLD, /* the scale is the magnitude that gets the greatest code */
    QN_SCALING_LIMITS     /* the codes divide an interval evenly, and stand for the same points of a second one */
} qn_scaling;

struct qn_lowering;
typedef struct qn_formula qn_formula;

/* Replaces a layer and the Quantize after it by their integer form, if they have one. `weights` is a Dequantize. */
typedef void qn_layer_fusion(qn_node *layer, qn_node *quantize, const qn_node *weights, qn_value *bias);

/* For hardware whose arithmetic the common kernels cannot reproduce. Every member is required. */
typedef struct qn_own_kernels {
    qn_status (*quantize)(struct qn_lowering *lowering, const qn_node *node);
    qn_status (*dequantize)(struct qn_lowering *lowering, const qn_node *node);
    /* Sets a scale and a zero point from a range, which is {low, high}. */
    void (*fit_range)(struct qn_lowering *lowering, qn_value *scale, qn_value *zero, qn_value *range);
    qn_layer_fusion *fuse_layer;
    const qn_formula *for_tables; /* quantizes the entries of lookup tables */
} qn_own_kernels;

struct qn_formula {
    /* How files spell it: as the value of the attribute `formula`, or else as an operator of its own. */
    const char *name, *op_type;
    qn_element_format element;
    qn_granularity granularity;
    qn_rounding rounding;
    qn_scaling scaling;
    bool has_zero_point; /* otherwise one that the node has is ignored */
    /* Values are clipped to the threshold before they are scaled, so the most negative code is unused. */
    bool is_symmetric;
    /* Codes are held in float32, and computed by elementwise maps, which serve every combination of the above.
     * Otherwise they are held in an integer type, and only ONNX's formula, for a tensor, an axis or groups, can do
     * without kernels of its own. */
    bool has_float_codes;
    /* If ONNX's QuantizeLinear computes those float codes, the type that it gives them. */
    qn_type linear_type;
    const qn_own_kernels *kernels;
    /* If set, gives the hardware's form to the float operators that fusion has left next to its quantizers. */
    qn_status (*after_fusion)(qn_graph *graph);
};

/* Begins the definition of a formula, and registers it: QN_FORMULA(qn_onnx_formula) = {.name = "onnx", ...}; */
#define QN_FORMULA(id)                                                                                                 \
    extern const qn_formula id;                                                                                        \
    QN_REGISTER(formulas, id);                                                                                         \
    const qn_formula id

/* That of QuantizeLinear and DequantizeLinear. */
extern const qn_formula qn_onnx_formula;
/* Theirs for float8e4m3fn codes, which saturate. */
extern const qn_formula qn_fp8_formula;

/* Whether its ranges are found from the float model. Other codes in floats have thresholds that follow each run. */
static inline bool qn_formula_is_calibrated(const qn_formula *formula) {
    return !formula->has_float_codes || formula->linear_type != QN_TYPE_NONE;
}

/* The formula that a node's attribute or operator names, and without either ONNX's. NULL for an unknown name. */
const qn_formula *qn_formula_of(const qn_node *node);
/* The formula of that number, or NULL past the last. */
const qn_formula *qn_formula_at(int index);

/* Whether the node computes by ONNX's formula, which the common integer kernels assume. */
static inline bool qn_has_onnx_formula(const qn_node *node) { return qn_formula_of(node) == &qn_onnx_formula; }
static inline bool qn_has_fp8_formula(const qn_node *node) { return qn_formula_of(node) == &qn_fp8_formula; }
/* NULL unless the node's formula has its own way from a layer's int32 sums to codes. */
qn_layer_fusion *qn_own_layer_fusion(const qn_node *quantize);

#endif
