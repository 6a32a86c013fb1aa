/* A quantized layer's parameters as reconstruction changes them: the codes of its weights, their scales, and its bias.
 *
 * The model keeps its float weights behind their quantizer. They are set to what the codes stand for, and each
 * channel's clip ratio to what makes WeightScale give the scale back. So the model trains and freezes like any other.
 */
#ifndef QN_JOBS_CALIBRATE_RECONSTRUCT_LAYER_CODES_H
#define QN_JOBS_CALIBRATE_RECONSTRUCT_LAYER_CODES_H

#include "ops/ops.h"
#include "quant/pairs.h"

/* Zero it first, and release it whatever happens. */
typedef struct qn_layer_codes {
    qn_node *layer;
    qn_pairs order; /* of each channel's weights in the runtime's sum; its step is 0 unless pairs could saturate */
    float qmax;
    qn_tensor *codes; /* shaped like the weights */
    qn_tensor *scales, *bias;
} qn_layer_codes;

/* Whether it is a layer with a quantized input, and weights whose scales follow from them. */
bool qn_can_set_codes(const qn_node *node);
/* Gives such a layer weights, a bias and clip ratios that it shares with no other. Its results stay the same. */
void qn_give_own_parameters(qn_node *layer);

/* The rest need that to have been done. This one gives the codes before they are rounded. */
qn_status qn_layer_codes_get(qn_layer_codes *out, qn_node *layer);
/* The codes are whole numbers, and no pair of them sums to more than qmax. */
qn_status qn_layer_codes_apply(const qn_layer_codes *codes);
void qn_layer_codes_release(qn_layer_codes *codes);

/* The code nearest to `wanted` that is within qmax, and whose sum with `partner` is too. */
static inline float qn_code_beside(float wanted, float partner, float qmax) {
    const float low = QN_MAX(-qmax, -qmax - partner), high = QN_MIN(qmax, qmax - partner);
    return wanted < low ? low : wanted > high ? high : wanted;
}

#endif
