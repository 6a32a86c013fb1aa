#include "quant/groups.h"

#include "graph/attribute.h"

QN_FORMULA(qn_grouped_formula) = {
    .name = "grouped",
    .element = QN_FORMAT_INTEGER,
    .granularity = QN_GRANULARITY_GROUP,
    .rounding = QN_TIES_TO_EVEN,
    .scaling = QN_SCALING_STEP,
    .has_zero_point = true,
};

qn_quantizer qn_quantizer_of_groups(int bits, int64_t group_size) {
    qn_quantizer quantizer = qn_quantizer_of_formula(&qn_grouped_formula, bits);
    qn_quantizer_narrow(&quantizer, bits);
    quantizer.axis = 1;
    quantizer.block_size = group_size;
    return quantizer;
}

bool qn_is_grouped(const qn_node *node) {
    return node && qn_attribute_find(node, "formula") && qn_formula_of(node) == &qn_grouped_formula;
}

qn_group_grid qn_fit_group(const float *values, int64_t count, float qmax) {
    float low = 0, high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = QN_MIN(values[i], low);
        high = QN_MAX(values[i], high);
    }
    const float scale = fmaxf(high / qmax - low / qmax, QN_SMALLEST_SCALE);
    return (qn_group_grid){scale, fminf(rintf(fabsf(low) / scale), qmax)};
}
