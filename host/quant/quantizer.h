/* A quantizer is a formula with its settings. It is data, which lives in the attributes of the node that applies it.
 * Its scale and zero point are values of the graph, so whatever computes or updates them decides its range. */
#ifndef QN_QUANT_QUANTIZER_H
#define QN_QUANT_QUANTIZER_H

#include <math.h>

#include "device/kernels.h"
#include "quant/formula.h"

#define QN_QUANTIZER_ATTRIBUTES                                                                                        \
    "formula:s to:i bit_length:i qmin:i qmax:i clip_min:f clip_max:f axis:i group_size:i max_range:f gradient:s "      \
    "only_observer:i eager:i signed:i learned:i range_min:f range_max:f ceilings:t correction:t"
/* Of a FakeQuant whose channels were equalized: what stands for clip_max, for each of them, in a run without rounding.
 */
#define QN_CEILINGS "ceilings"
/* Of a bias's FakeQuant, or without one of the weights': what bias correction has taken from the layer's result, and a
 * run without rounding puts back. */
#define QN_CORRECTION "correction"

enum { QN_PER_TENSOR = -1, QN_SIGNED_OFFSET = 128 };

typedef struct qn_quantizer {
    const qn_formula *formula;
    qn_type type; /* that holds the codes: uint8, int8, int32 or float32 */
    qn_bounds bounds;
    int axis;           /* along which scales differ, or QN_PER_TENSOR */
    int64_t block_size; /* how many rows make a block, or elements a group */
    int64_t levels;     /* how many codes there are, for QN_SCALING_LIMITS, which has no `bounds` */
    bool masked;        /* the gradient stops at clipped elements; otherwise it passes straight through */
    bool only_observer; /* values pass unchanged */
    bool eager;         /* an 8-bit float is x * qmax / threshold, which rounds otherwise than x * (qmax / threshold) */
    bool is_signed;     /* its uint8 codes are exported as int8, 128 lower; a range that it finds is symmetric */
    bool learned;       /* training moves its scale by gradient */
} qn_quantizer;

typedef struct qn_interval {
    float low, high;
} qn_interval;

#define QN_WHOLE_LINE ((qn_interval){-INFINITY, INFINITY})

/* These two are per tensor, with a straight-through gradient. The first is by ONNX's formula, over the type's whole
 * range. In the second, `bits` is the width of codes held in floats; other codes take all of uint8. */
qn_quantizer qn_quantizer_of_type(qn_type type);
qn_quantizer qn_quantizer_of_formula(const qn_formula *formula, int bits);
/* For weights: symmetric int8 codes of that width, with a scale for each output channel. */
qn_quantizer qn_quantizer_of_weights(int bits);
/* Keeps that many bits of a uint8 quantizer's codes: the lowest, or if it is signed those around the middle. */
void qn_quantizer_narrow(qn_quantizer *quantizer, int bits);

/* The result means something only for a node that passes qn_quantizer_check. */
qn_quantizer qn_quantizer_get(const qn_node *node);
/* Sets the attributes of a node that has none of a quantizer's yet. */
void qn_quantizer_set(qn_node *node, const qn_quantizer *quantizer);
/* Whether the node's attributes make a quantizer that the kernels can apply. */
qn_status qn_quantizer_check(const qn_node *node);

/* A range that is found for the node does not reach beyond its clip bounds, nor beyond the limits that it was given.
 * Those are no part of the function that it rounds. An infinite end leaves a limit as it is. */
void qn_quantizer_limit(qn_node *node, qn_interval limits);
qn_interval qn_quantizer_reach(const qn_node *node);
/* Drops the limits, the ceilings and the correction, none of which changes a code. */
void qn_quantizer_drop_notes(qn_node *node);

/* Whether a range that it finds has 0 in its middle. */
static inline bool qn_quantizer_is_symmetric(const qn_quantizer *quantizer) {
    return quantizer->is_signed || !quantizer->formula->has_zero_point;
}
/* Whether it clamps to less than its type can hold. */
bool qn_quantizer_is_narrowed(const qn_quantizer *quantizer);
/* The width that its codes need. */
int qn_quantizer_bits(const qn_quantizer *quantizer);
/* The code of `x` by ONNX's formula, within qmin and qmax: divide, round ties to even, add the zero point. */
float qn_quantizer_code(const qn_quantizer *quantizer, float x, float scale, int zero_point);

/* Thresholds are initializers, which a training model and its test model share by name. */
#define QN_THRESHOLD_SUFFIX "@scale"
bool qn_is_threshold(const qn_value *value);

#endif
