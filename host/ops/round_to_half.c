/* Rounding floats to the values of float16, while they stay in float32. */
#include "ops/round_to_half.h"

#include <math.h>

#include "ops/rules.h"

/* Times this, float16's range ends where float32's does. */
#define TO_TOP_OF_RANGE 0x1p112F
#define LEAST_HALF 0x1p-24F
/* Just under half of the least step. */
#define ALMOST_HALF_A_STEP 0x1.fp-26F

static qn_status lower_round_to_half(qn_lowering *lowering, const qn_node *node) {
    const int64_t rule = qn_get_int(node, "rule", QN_HALF_AS_CAST);
    qn_value *y = node->out[0], *x = node->in[0];
    qn_map_params rounding = {.op = QN_MAP_ROUND_HALF, .alpha = -INFINITY, .beta = INFINITY};
    if (rule == QN_HALF_AS_SCALE) {
        qn_lower_map(lowering, (qn_map_params){.op = QN_MAP_AFFINE, 1, ALMOST_HALF_A_STEP}, y, x, NULL, NULL);
        rounding = (qn_map_params){.op = QN_MAP_ROUND_HALF, LEAST_HALF, QN_GREATEST_HALF};
        x = y;
    }
    qn_lower_map(lowering, rounding, y, x, NULL, NULL);
    if (rule != QN_HALF_AS_CAST) return QN_OK;
    qn_lower_map(lowering, (qn_map_params){.op = QN_MAP_AFFINE, TO_TOP_OF_RANGE, -0.0F}, y, y, NULL, NULL);
    qn_lower_map(lowering, (qn_map_params){.op = QN_MAP_AFFINE, 1 / TO_TOP_OF_RANGE, -0.0F}, y, y, NULL, NULL);
    return QN_OK;
}

static const qn_op round_to_half = {
    .name = "RoundToHalf",
    .domain = QN_DOMAIN,
    .max_outputs = 1,
    .layout = QN_TAKES_ANY,
    .infer = qn_infer_map,
    .lower = lower_round_to_half,
    .follow_samples = qn_follow_elements,
};

qn_node *qn_emit_round_to_half(qn_cursor at, qn_value *x, qn_half_rule rule) {
    qn_node *node = qn_emit_node(at, &round_to_half, QN_INPUTS(x));
    qn_set_int(node, "rule", rule);
    return node;
}
