/* What can be proved from an int8 model's constants alone. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "jobs/verify/checks.h"
#include "jobs/verify/grouped_weights.h"
#include "jobs/verify/saturation.h"
#include "ops/contrib/packed_weights.h"
#include "ops/dynamic_range.h"
#include "passes/compile/import_fp8.h"
#include "quant/stage.h"

typedef struct layer_constants {
    qn_tensor *in[QN_INPUT_SLOTS]; /* NULL where absent or not constant */
} layer_constants;

/* One entry may stand for all channels. */
static double of_channel(const qn_tensor *tensor, int64_t channel) {
    return qn_tensor_get(tensor, qn_tensor_count(tensor) > 1 ? channel : 0);
}

/* Runtimes add the bias's codes to the sum without looking at their scale. */
static void check_bias_scale(qn_finding *finding, const qn_node *node, const layer_constants *c) {
    const qn_tensor *x_scale = c->in[QN_INT_A_SCALE], *w_scale = c->in[QN_INT_B_SCALE],
                    *scale = c->in[QN_INT_BIAS_SCALE];
    for (int64_t i = 0; scale && i < c->in[QN_INT_B]->shape.dim[0] && !finding->failed; i++) {
        const float expected = (float)qn_tensor_get(x_scale, 0) * (float)of_channel(w_scale, i);
        if (of_channel(scale, i) != expected)
            qn_finding_set(finding, node,
                           "the bias scale of channel %lld is %.9g, but input scale times weight scale is %.9g",
                           (long long)i, of_channel(scale, i), expected);
    }
}

/* The greatest magnitude that any input can give a sum. Of all the zero points that a run may find, 0 is the worst. */
static double largest_sum(const layer_constants *c) {
    const qn_tensor *w = c->in[QN_INT_B];
    const int64_t length = qn_shape_span(&w->shape, 1, w->shape.rank),
                  zero = c->in[QN_INT_A_ZERO] ? (int64_t)qn_tensor_get(c->in[QN_INT_A_ZERO], 0) : 0;
    const int64_t w_zero = c->in[QN_INT_W_ZERO] ? (int64_t)qn_tensor_get(c->in[QN_INT_W_ZERO], 0) : 0;
    int64_t largest = 1;
    for (int64_t channel = 0; channel < w->shape.dim[0]; channel++) {
        const int8_t *row = (const int8_t *)w->values + channel * length;
        int64_t positive = 0, negative = 0;
        for (int64_t i = 0; i < length; i++) *(row[i] > w_zero ? &positive : &negative) += row[i] - w_zero;
        const int64_t bias = c->in[QN_INT_BIAS] ? (int64_t)of_channel(c->in[QN_INT_BIAS], channel) : 0;
        const int64_t highest = bias + positive * (UINT8_MAX - zero) - negative * zero;
        const int64_t lowest = bias + negative * (UINT8_MAX - zero) - positive * zero;
        largest = QN_MAX(largest, QN_MAX(highest, -lowest));
    }
    return (double)largest;
}

static qn_status check_layer(qn_finding *finding, double *sum, layer_constants *c, qn_plan *plan, const qn_node *node) {
    const bool is_dynamic = qn_is_dynamic_scale(node->in[QN_INT_A_SCALE]); /* then only the weights make the sums */
    for (int i = QN_INT_A_SCALE; i <= QN_INT_W_ZERO; i++) {
        if (!node->in[i] || (is_dynamic && i != QN_INT_B)) continue;
        if (!qn_plan_is_constant(plan, node->in[i])) {
            qn_finding_set(finding, node, "'%s' is not a constant, so nothing can be proved of it", node->in[i]->name);
            return QN_OK;
        }
        QN_TRY(qn_plan_read_tensor(&c->in[i], plan, node->in[i]));
    }
    check_bias_scale(finding, node, c);
    *sum = largest_sum(c);
    return QN_OK;
}

static bool is_bare_product(const qn_node *node) {
    return node->op == &qn_op_conv_sums || node->op == &qn_op_matmul_sums;
}

/* ConvInteger and MatMulInteger may have any codes and zero points. */
static double bound_bare_product(const qn_node *node) {
    const qn_shape *x = &node->in[0]->shape, *w = &node->in[1]->shape;
    const int64_t length = node->op == &qn_op_conv_sums ? qn_shape_span(w, 1, w->rank) : x->dim[x->rank - 1];
    return (double)length * UINT8_MAX * UINT8_MAX;
}

/* Both operands may hold any codes. */
static qn_status bound_product(double *sum, qn_plan *plan, const qn_node *node) {
    const qn_shape *a = &node->in[QN_INT_A]->shape;
    *sum = (double)a->dim[a->rank - 1];
    for (int slot = QN_INT_A_ZERO; slot <= QN_INT_B_ZERO; slot += QN_INT_B - QN_INT_A) {
        int32_t zero = 0;
        if (qn_plan_is_constant(plan, node->in[slot])) QN_TRY(qn_plan_read(&zero, plan, node->in[slot], QN_PLAIN));
        *sum *= fmax(zero, UINT8_MAX - (double)zero);
    }
    return QN_OK;
}

static qn_status bound_sums(qn_finding *finding, double *sum, qn_plan *plan, const qn_node *node) {
    layer_constants constants = {{NULL}};
    qn_status status = QN_OK;
    if (is_bare_product(node))
        *sum = bound_bare_product(node);
    else if (node->op == &qn_op_qmatmul)
        status = bound_product(sum, plan, node);
    else
        status = check_layer(finding, sum, &constants, plan, node);
    for (int i = 0; i < QN_INPUT_SLOTS; i++) qn_tensor_destroy(constants.in[i]);
    if (*sum > INT32_MAX && !finding->failed) qn_finding_set(finding, node, "a sum can reach %.0f, beyond int32", *sum);
    return status;
}

/* fp8 has a code for NaN. A scale for each channel of an activation cannot be taken out of the sums. */
static qn_status check_fp8_layer(qn_finding *finding, qn_plan *plan, const qn_node *node) {
    for (int slot = 0; slot < 2 && !finding->failed; slot++) {
        const qn_node *dequantize = qn_fp8_dequantizer(node->in[slot]);
        qn_tensor *weights = NULL;
        if (qn_plan_is_constant(plan, node->in[slot])) QN_TRY(qn_plan_read_tensor(&weights, plan, node->in[slot]));
        if (weights && !qn_tensor_is_finite(weights)) qn_finding_set(finding, node, "a weight's code is NaN");
        if (!weights && qn_quantizer_get(dequantize).axis != QN_PER_TENSOR)
            qn_finding_set(finding, node, "the activation '%s' has several scales", dequantize->out[0]->name);
        qn_tensor_destroy(weights);
    }
    return QN_OK;
}

static qn_status check_pairs(qn_finding *finding, json_t *details, const qn_verification *v) {
    json_t *list = json_array();
    QN_TRY(qn_json_set(details, "saturating", list));
    QN_TRY(qn_graph_blame(v->int8, qn_list_saturating_layers(list, v->int8, v->deployed->graph)));
    const json_t *first = json_array_get(list, 0);
    if (!first || finding->failed) return QN_OK;
    qn_finding_set(finding, NULL,
                   "two neighbouring codes sum to %lld, beyond %lld, so x86 processors without VNNI "
                   "can saturate (%zu such layers); %s",
                   (long long)json_integer_value(json_object_get(first, "pair")),
                   (long long)json_integer_value(json_object_get(first, "limit")), json_array_size(list),
                   v->prepared ? "run 'prepare' on the prepared model, and export that"
                               : "quantize the float model again, or a QDQ file itself");
    snprintf(finding->layer, sizeof finding->layer, "%s", json_string_value(json_object_get(first, "name")));
    return QN_OK;
}

static qn_status check_layers(qn_checking *c) {
    const qn_verification *v = c->verification;
    qn_finding *finding = &c->finding;
    json_t *details = c->details, *each = json_array();
    const bool is_fp8 = qn_target_for(v->int8)->formula == &qn_fp8_formula;
    double least = 31;
    int count = 0;
    QN_TRY(qn_json_set(details, "headroom", each));
    const char *previous = "";
    QN_EACH_NODE (node, v->deployed->graph) {
        double sum = 1;
        /* A zero point of the weights makes further products under the same name. */
        if (is_bare_product(node) && strcmp(node->name, previous) == 0) continue;
        if (is_bare_product(node)) previous = node->name;
        const bool is_layer = qn_is_integer_layer(node) || is_bare_product(node);
        count += is_layer || (qn_multiplies_fp8(node) && qn_plan_is_constant(v->deployed->plan, node->in[1]));
        if (qn_multiplies_fp8(node)) QN_TRY(check_fp8_layer(finding, v->deployed->plan, node));
        if (finding->failed || !(is_layer || node->op == &qn_op_qmatmul)) continue;
        QN_TRY(bound_sums(finding, &sum, v->deployed->plan, node));
        least = fmin(least, 31 - log2(sum));
        QN_TRY(qn_json_append(each, json_pack("{s:o, s:o}", "name", qn_json_text(qn_node_label(node)), "bits",
                                              qn_json_real(31 - log2(sum)))));
    }
    int grouped = 0, on_integers = 0;
    QN_TRY(qn_check_grouped_layers(finding, &grouped, &on_integers, v->deployed));
    QN_TRY(qn_json_set(details, "grouped", json_integer(grouped)));
    count += on_integers;
    if (count == 0 && !qn_has_packed_weights(v->int8) && !qn_target_for(v->int8)->has_wide_codes)
        qn_finding_set(finding, NULL, "no Conv or Gemm runs %s", is_fp8 ? "in fp8" : "on integers");
    QN_TRY(check_pairs(finding, details, v));
    QN_TRY(qn_json_set(details, "count", json_integer(count)));
    return qn_json_set(details, "headroom_bits", qn_json_real(is_fp8 ? NAN : least));
}

const qn_check qn_check_layers = {.key = "layers", .finish = check_layers};
