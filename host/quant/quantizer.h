/* A quantizer is data: it lives in the attributes of the node that applies it. Its scale and zero point are values of
 * the graph, so whatever computes or updates them decides how the range is found. */
#ifndef QN_QUANT_QUANTIZER_H
#define QN_QUANT_QUANTIZER_H

#include "graph/graph.h"
#include "kernels/params.h"

#define QN_QUANTIZER_ATTRIBUTES "to:i qmin:i qmax:i clip_min:f clip_max:f axis:i gradient:s"

enum { QN_PER_TENSOR = -1 };

typedef struct qn_quantizer {
    qn_type type; /* of the codes: uint8, int8 or int32 */
    qn_bounds bounds;
    int axis;    /* along which scales differ, or QN_PER_TENSOR */
    bool masked; /* the gradient stops at clipped elements; otherwise it passes straight through */
} qn_quantizer;

/* Per tensor, over the type's whole range, with a plain gradient. */
qn_quantizer qn_quantizer_of_type(qn_type type);
qn_quantizer qn_quantizer_get(const qn_node *node);
void qn_quantizer_set(qn_node *node, const qn_quantizer *quantizer);
/* Whether the node's attributes make a quantizer that the kernels can apply. */
qn_status qn_quantizer_check(const qn_node *node);

/* Whether it clamps to less than its type can hold. */
bool qn_quantizer_is_narrowed(const qn_quantizer *quantizer);
/* The width that its codes need. */
int qn_quantizer_bits(const qn_quantizer *quantizer);
/* The code of `x` by ONNX's rule, within qmin and qmax: divide, round ties to even, add the zero point. */
float qn_quantizer_code(const qn_quantizer *quantizer, float x, float scale, int zero_point);

#endif
