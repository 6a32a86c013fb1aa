/* A pass for devices that round the operands of gradients to 16 bits. */
#ifndef QN_PASSES_COMPILE_DENSE_GRADIENTS_H
#define QN_PASSES_COMPILE_DENSE_GRADIENTS_H

#include "graph/graph.h"

/* Gives the gradients of dense layers the form that those of convolutions have. The gradient of the weights then reads
 * codes and also gives that of the bias, and both products share one rounded copy of dy. With `beside_codes`, it
 * does that only for the gradients of weights whose layer reads codes. Needs shapes. */
void qn_fuse_dense_gradients(qn_graph *graph, bool beside_codes);

#endif
