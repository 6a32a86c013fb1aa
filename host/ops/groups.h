/* The operators that weights in groups are compiled to. They are in no file. See quant/groups.h. */
#ifndef QN_OPS_GROUPS_H
#define QN_OPS_GROUPS_H

#include "ops/lowering.h"
#include "ops/ops.h"

extern const qn_op qn_op_dequantize_groups, qn_op_round_groups, qn_op_group_scale_grad;

/* A matrix of uint8 codes. Its rows lie along axis 0, and may be padded. */
typedef struct qn_grouped_codes {
    qn_value *codes;
    qn_value *scale, *zero; /* float32, with an entry for each group; either may be NULL */
    int64_t length, group_size;
    int bits;
    bool is_packed;   /* otherwise each code has a byte */
    float usual_zero; /* for all groups, without `zero` */
} qn_grouped_codes;

/* The matrix of floats that the codes stand for. A plan computes it anew in each run, and so need not hold it. */
qn_value *qn_emit_dequantize_groups(qn_cursor at, const qn_grouped_codes *matrix);
/* What such a node reads. */
qn_grouped_codes qn_grouped_codes_of(const qn_node *node);

/* Rounds each group of a matrix's rows to int8, by its own greatest magnitude. The gradient passes straight through. */
qn_value *qn_emit_round_groups(qn_cursor at, qn_value *x, int64_t group_size);
/* Replaces such a node by the standard operators that define it. Needs its shapes. */
void qn_spell_out_rounding(qn_node *node);

/* The DequantizeGroups behind the weights or the table that a node of a compiled graph reads, or NULL. */
const qn_node *qn_grouped_operand(const qn_node *node);
/* Whether it is a product of rounded inputs with such weights, which a runtime computes on integers. */
bool qn_multiplies_groups(const qn_node *node);

/* The lowering of a Quantize or Dequantize of QN_GRANULARITY_GROUP. */
qn_status qn_lower_grouped_quantizer(qn_lowering *lowering, const qn_node *node);

#endif
