#include "quant/formula.h"

#include "graph/attribute.h"

QN_REGISTRY(formulas);

QN_FORMULA(qn_onnx_formula) = {
    .name = "onnx",
    .element = QN_FORMAT_INTEGER,
    .granularity = QN_GRANULARITY_AXIS,
    .rounding = QN_TIES_TO_EVEN,
    .scaling = QN_SCALING_STEP,
    .has_zero_point = true,
};

QN_FORMULA(qn_fp8_formula) = {
    .name = "onnx_e4m3",
    .element = QN_FORMAT_E4M3,
    .granularity = QN_GRANULARITY_AXIS,
    .scaling = QN_SCALING_STEP,
    .has_float_codes = true,
    .linear_type = QN_F8E4M3,
};

static bool has_name(const void *row, const void *name) {
    const qn_formula *formula = row;
    return formula->name && strcmp(formula->name, name) == 0;
}

static bool has_op_type(const void *row, const void *op_type) {
    const qn_formula *formula = row;
    return formula->op_type && strcmp(formula->op_type, op_type) == 0;
}

const qn_formula *qn_formula_of(const qn_node *node) {
    const char *name = qn_get_text(node, "formula", NULL);
    if (name) return qn_registry_find(&formulas, has_name, name);
    const qn_formula *formula = qn_registry_find(&formulas, has_op_type, node->op_type);
    return formula ? formula : &qn_onnx_formula;
}

const qn_formula *qn_formula_at(int index) { return qn_registry_at(&formulas, index); }

qn_layer_fusion *qn_own_layer_fusion(const qn_node *quantize) {
    const qn_formula *formula = qn_formula_of(quantize);
    return formula && formula->kernels ? formula->kernels->fuse_layer : NULL;
}
