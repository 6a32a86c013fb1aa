/* Where a model stands between float and export, as its metadata records. */
#ifndef QN_QUANT_STAGE_H
#define QN_QUANT_STAGE_H

#include "quant/target.h"

#define QN_KEY_STAGE "quench.stage"
#define QN_KEY_TARGET "quench.target"
#define QN_KEY_ACTIVATIONS "quench.activations"
#define QN_KEY_NUMBER_FORMAT "quench.number_format" /* absent for int8 */
#define QN_KEY_ARITHMETIC "quench.arithmetic"
#define QN_KEY_FOR_TEST "quench.for_test"
#define QN_KEY_BIAS_CORRECTION "quench.bias_correction"
#define QN_KEY_EQUALIZATION "quench.equalization"
#define QN_KEY_FLOAT_ATTENTION "quench.float_attention"
#define QN_KEY_HEAD_OUTLIERS "quench.head_outliers"
#define QN_KEY_WIDE_HEAD "quench.wide_head"
#define QN_KEY_TRAINED "quench.trained" /* only where the stage does not tell that a model is fresh from prepare */
#define QN_KEY_CHANGED_TIES "quench.changed_ties"
#define QN_KEY_RECONSTRUCTION "quench.reconstruction" /* the model no longer holds its float weights */

typedef enum qn_stage {
    QN_STAGE_FLOAT,
    QN_STAGE_PREPARED,
    QN_STAGE_CALIBRATED, /* prepared, with ranges */
    QN_STAGE_FROZEN,
    QN_STAGE_INT8,
    QN_STAGE_MOBILE,
    QN_STAGE_QDQ,           /* standard quantization operators, from any tool; or our export of weights in groups */
    QN_STAGE_DIFFERENTIATED /* with gradients as outputs; it can only be run */
} qn_stage;

#define QN_STAGE_BIT(stage) (1U << QN_STAGE_##stage)
#define QN_STAGES_UNFROZEN (QN_STAGE_BIT(FLOAT) | QN_STAGE_BIT(PREPARED) | QN_STAGE_BIT(CALIBRATED))

qn_stage qn_stage_of(const qn_graph *graph);
const char *qn_stage_name(qn_stage stage);
void qn_stage_set(qn_graph *graph, qn_stage stage);
/* Unless the model's stage is among the `allowed` bits, fails with what `action` needs and what to do first. */
qn_status qn_stage_require(const qn_graph *graph, unsigned allowed, const char *action);

/* What becomes of the layers' inputs. */
typedef enum qn_activations {
    QN_ACTIVATIONS_STATIC,  /* they are quantized by ranges that calibration or training has found */
    QN_ACTIVATIONS_DYNAMIC, /* by the range of each run's own values */
    QN_ACTIVATIONS_FLOAT,   /* they stay floats, and only weights are quantized */
    QN_ACTIVATIONS_COUNT
} qn_activations;

/* The mode that the model records; without one, static. */
qn_activations qn_activations_of(const qn_graph *graph);
/* The mode that the option "activations" names. */
qn_activations qn_activations_asked(const qn_options *options);
const char *qn_activations_name(qn_activations mode);
void qn_activations_set(qn_graph *graph, qn_activations mode);

/* The target that the model records; without one, the default. */
qn_status qn_target_of(const qn_target **out, const qn_graph *graph);
/* The same, but the default target for a name that is not known. */
const qn_target *qn_target_for(const qn_graph *graph);
void qn_target_set(qn_graph *graph, const qn_target *target);
/* Whether the model's target quantizes each operator's operands, and not tensors for all their readers. */
bool qn_quantizes_operands(const qn_graph *graph);
/* Whether the model's target ends its layers in float. */
bool qn_has_float_results(const qn_graph *graph);
/* Fails for a test graph, which has no state to find its ranges with. */
qn_status qn_require_training_state(const qn_graph *graph, const char *action);
/* What results call the arithmetic of its layers: "integer" or "fp8". */
const char *qn_deployed_arithmetic(const qn_graph *graph);
/* Whether a prepared model was last trained with simulated arithmetic, which its evaluation then uses too. */
bool qn_is_simulated(const qn_graph *graph);

#endif
