/* A target is a runtime that models are quantized for. It says which quantizers the runtime expects and around which
 * operators, and has a hook for each step that it does its own way. Each is defined in its folder of host/targets, and
 * listed in the registry there. */
#ifndef QN_QUANT_TARGET_H
#define QN_QUANT_TARGET_H

#include "base/options.h"
#include "quant/op_kind.h"
#include "quant/quantizer.h"

typedef enum qn_role {
    QN_ROLE_FLOAT,    /* has no integer form */
    QN_ROLE_LAYER,    /* has weights; its input and output are quantized */
    QN_ROLE_HEAD,     /* likewise, but its output can also stay in float */
    QN_ROLE_FOLLOWER, /* runs on integers when it lies between layers */
    QN_ROLE_PRODUCT,  /* multiplies two activations, which are quantized; its output can stay in float */
    QN_ROLE_OPERANDS, /* between layers, its inputs are quantized */
    QN_ROLE_SHORTCUT, /* a residual sum, whose input from the shorter branch alone is quantized */
    QN_ROLE_ENCLOSED, /* before a layer, its input and output are quantized */
    QN_ROLE_TABLE,    /* gets no quantizer of its own, so that a chain of them between layers becomes one table */
    QN_ROLE_MOVER,    /* only moves or selects values, so its output shares its input's quantizer */
    QN_ROLE_JOIN,     /* between quantized tensors and layers, its output gets a range that holds all its inputs */
    QN_ROLE_CLAMP     /* becomes the bounds of a quantizer */
} qn_role;

/* Whose int8 kernels the runtime has, if they add products in pairs that can saturate: see quant/pairs.h. */
typedef enum qn_pairing { QN_PAIRING_NONE, QN_PAIRING_MLAS, QN_PAIRING_ONEDNN } qn_pairing;

/* What becomes of a float16 model's floats in an export: see passes/halves/halves.h. */
typedef enum qn_halves_form {
    QN_HALVES_WIDENED, /* they are float32 */
    QN_HALVES_STORED,  /* they are computed in float32, but constants stay float16 in the file */
    QN_HALVES_KEPT     /* they stay float16 */
} qn_halves_form;

/* A pass that callers apply by name. It has one of the two functions. */
typedef struct qn_named_pass {
    const char *name;
    qn_status (*plain)(qn_graph *graph);
    qn_status (*with_options)(qn_graph *graph, const qn_options *options);
} qn_named_pass;

struct json_t;
struct qn_outcomes;

typedef struct qn_target {
    const char *name;
    const struct qn_target *in_fp8; /* the same runtime, with the same name, for the option "number-format" */

    /* ---- Its quantizers ---- */
    const qn_formula *formula;    /* of activations */
    qn_role roles[QN_KIND_COUNT]; /* of each kind of operator; one that is left out stays in float */
    bool is_signed;               /* activations are int8 without a zero point */
    const char *calibrator;       /* the usual one; NULL where ranges are thresholds */
    unsigned features;            /* the QN_FEATURE_* of base/options.h, which decide the options that it takes */

    /* ---- Capabilities ---- */
    /* Each chosen operator gets quantized operands and gives a float result, while other readers of those operands keep
     * the floats. Otherwise a tensor is quantized for all of its readers. */
    bool quantizes_operands;
    /* The runtime ends a layer in float: it adds a float bias, clamps floats, and fuses the next quantizer itself. */
    bool has_float_results;
    bool lacks_float_layers;   /* an integer layer always ends in codes */
    bool keeps_batch_norm;     /* it is never folded, and trains on each batch's statistics */
    bool finds_ranges_in_runs; /* every training run updates them, so there is no calibrator and no float twin */
    bool freezing_rounds;      /* otherwise than training did, so a frozen model need not equal the prepared one */
    bool has_wide_codes;       /* codes may have more than the 8 bits that the integer kernels take */
    bool has_exact_qdq;        /* standard QDQ states its arithmetic */
    bool gathers_codes;        /* the runtime looks up rows of 8-bit codes, so embedding tables are quantized */
    qn_halves_form halves;
    qn_pairing pairing;
    int allowance;      /* by how many codes an integer layer may differ from its simulation in float */
    float loss_of_zero; /* the cross-entropy of a probability of 0; with 0 it is infinite */

    /* ---- Hooks, in the order of a model's life. NULL gives the usual behaviour, or none. ---- */
    /* Refuses what `features` and `has_wide_codes` cannot rule out. */
    qn_status (*check_options)(const qn_options *options);
    /* Places the quantizers in a simplified float model, instead of the common rules that go by `roles`. */
    qn_status (*place)(qn_graph *graph, const qn_options *options);
    /* For the common rules: puts a FakeQuant on a layer's weights, instead of a symmetric one for each channel. */
    void (*quantize_weights)(qn_node *layer);
    /* Rewrites layers into the pattern that fusion makes integer layers of. The graph has shapes. */
    qn_status (*before_fusion)(qn_graph *graph);
    /* Puts a calibrated or frozen model in evaluation mode. */
    qn_status (*evaluate)(qn_graph *graph);
    /* Its "bias-correction", which needs no data and precedes freezing. */
    qn_status (*correct_weights)(qn_graph *graph);
    /* These two replace the common passes of their names, once those have checked the stage. */
    qn_status (*freeze)(qn_graph *graph, const qn_options *options);
    qn_status (*to_int8)(qn_graph *graph);
    /* Restates an int8 model's quantizers by ONNX's formula, which alone has a QDQ form. The graph has shapes. */
    qn_status (*before_export)(qn_graph *graph);
    qn_status (*to_mobile)(qn_graph *graph);
    /* For a target whose frozen models also come from other tools: makes one calibrated again, with the same scales. */
    qn_status (*thaw)(qn_graph *graph);
    /* Adds {"name", "op", "reason"} for each node of a QDQ model that the runtime leaves in float without saying so.
     * `layers` is the list that inspection gives. */
    qn_status (*warn)(struct json_t *warnings, const qn_graph *model, const struct json_t *layers);
    const struct qn_runtime *runtime; /* that verification can run its files in */

    /* ---- For any model, whatever its target ---- */
    const qn_named_pass *passes; /* ends with a NULL name */
    /* Weight compression calls these two of every target: first for the weights behind that target's own quantizing
     * operators, and last for what its tools have noted on nodes. */
    qn_status (*compress_quantizers)(struct qn_outcomes *outcomes, qn_graph *graph, const qn_options *options);
    qn_status (*finish_compression)(qn_graph *graph);
} qn_target;

/* A NULL name gives the default. */
qn_status qn_target_find(const qn_target **out, const char *name);
/* The one that the options "target" and "number-format" name. */
qn_status qn_target_choose(const qn_target **out, const qn_options *options);
/* Replaces a target by its form for that number format, which may be NULL. */
qn_status qn_target_in_format(const qn_target **target, const char *number_format);
/* Refuses the first option that needs a feature which the target lacks. */
qn_status qn_check_target_features(const qn_target *target, const qn_options *options);
/* "int8" or "fp8". */
const char *qn_number_format(const qn_target *target);
/* The first target that takes fp8, in that form. */
const qn_target *qn_target_for_fp8(void);
/* The target of that number, or NULL past the last. The first is the default. */
const qn_target *qn_target_at(int index);
qn_role qn_target_role(const qn_target *target, qn_op_kind kind);

#endif
