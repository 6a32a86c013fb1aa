/* A runtime that has integer kernels for Add and Mul, but none for HardSigmoid and HardSwish, would run those in float
 * between a dequantization and a quantization. Both are made of a ramp, factor * clip(x + shift, low, high). */
#ifndef QN_PASSES_QUANTIZE_HARD_ACTIVATIONS_H
#define QN_PASSES_QUANTIZE_HARD_ACTIVATIONS_H

#include "passes/quantize/survey.h"

/* Rewrites each that follows a layer and leads to another, however it is spelled, with its constant factors:
 *
 *     a ramp             becomes clip(x', low', high'), where the layer computes x' = factor * (x + shift);
 *     x times a ramp     becomes x' * clip(x' + shift', low', high'), where it computes x' = sqrt(factor) * x.
 *
 * The Clip then becomes the bounds of a quantizer. Results change by rounding only. Nothing that a `skip` pattern
 * matches is touched. The graph has shapes, and keeps them; the survey is then out of date. */
qn_status qn_respell_hard_activations(qn_graph *graph, const qn_survey *survey, const char *skip);

#endif
