/* MatMulNBits and GatherBlockQuantized, ONNX Runtime's operators on weights in groups (quant/groups.h) whose codes are
 * packed into bytes. They stay whole in a model. */
#ifndef QN_OPS_CONTRIB_PACKED_WEIGHTS_H
#define QN_OPS_CONTRIB_PACKED_WEIGHTS_H

#include "ops/ops.h"

extern const qn_op qn_op_matmul_nbits, qn_op_gather_block_quantized;

/* The inputs of each. */
enum { QN_NBITS_X, QN_NBITS_CODES, QN_NBITS_SCALE, QN_NBITS_ZERO, QN_NBITS_GROUP_INDEX, QN_NBITS_BIAS };
enum { QN_PACKED_TABLE_CODES, QN_PACKED_TABLE_INDICES, QN_PACKED_TABLE_SCALE, QN_PACKED_TABLE_ZERO };

/* The `accuracy_level` at which MatMulNBits rounds its input to int8, in the groups of its weights. */
enum { QN_ACCURACY_OF_INT8 = 4 };

static inline int64_t qn_packed_bytes(int64_t codes, int bits) { return (codes * bits + 7) / 8; }

static inline bool qn_reads_packed_weights(const qn_node *node) {
    return node->op == &qn_op_matmul_nbits || node->op == &qn_op_gather_block_quantized;
}

/* The width of the codes that such a node reads, and the size of their groups. */
static inline int64_t qn_packed_bits(const qn_node *node) { return qn_get_int(node, "bits", 4); }
static inline int64_t qn_packed_group_size(const qn_node *node) {
    return qn_get_int(node, "block_size", node->op == &qn_op_matmul_nbits ? 0 : 128);
}

bool qn_has_packed_weights(const qn_graph *graph);

#endif
