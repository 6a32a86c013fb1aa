#include "passes/quantize/hard_activations.h"

#include <math.h>

#include "graph/patterns.h"
#include "ops/if.h"
#include "ops/math.h"
#include "passes/layer.h"
#include "passes/passes.h"
#include "passes/quantize/constant_maps.h"

/* factor * clip(x + shift, low, high), and with `times_x` that times x. */
typedef struct ramp {
    double shift, low, high, factor;
    bool times_x;
    qn_node *first, *last; /* of the nodes that spell it */
    int reads_of_x;        /* by those nodes */
} ramp;

static qn_node *unless_skipped(qn_node *node, const char *skip) {
    return node && !qn_any_pattern_matches(skip, qn_node_label(node)) ? node : NULL;
}

static qn_node *next_node(const qn_node *node, const char *skip) {
    return unless_skipped(qn_value_sole_reader(node->out[0]), skip);
}

/* Reads the nodes up to the clamp, from `first` on. */
static bool begin_ramp(ramp *r, qn_node *first, const qn_value *x, const char *skip) {
    *r = (ramp){.factor = 1, .first = first, .last = first, .reads_of_x = 1};
    if (first->op == &qn_op_hard_swish || first->op == &qn_op_hard_sigmoid) {
        float alpha = 0, beta = 0;
        qn_hard_sigmoid_line(first, &alpha, &beta);
        if (!(alpha > 0)) return false;
        r->times_x = first->op == &qn_op_hard_swish;
        r->factor = alpha;
        r->shift = beta / r->factor;
        r->high = 1 / r->factor;
        return true;
    }
    if (first->op == &qn_op_add && qn_scalar_map(&r->shift, first, x)) r->last = next_node(first, skip);
    if (!r->last || qn_kind_of(r->last) != QN_KIND_CLAMP) return false;
    float low = 0, high = 0;
    qn_clamp_bounds(r->last, &low, &high);
    r->low = low;
    r->high = high;
    return true;
}

/* Takes in the node after its last, if that multiplies by x or by a positive constant. */
static bool extend_ramp(ramp *r, const qn_value *x, const char *skip) {
    qn_node *node = next_node(r->last, skip);
    double constant = 0;
    if (!node || (node->op != &qn_op_mul && node->op != &qn_op_div)) return false;
    if (node->op == &qn_op_mul && !r->times_x && (node->in[0] == x || node->in[1] == x)) {
        r->times_x = true;
        r->reads_of_x++;
    } else if (qn_scalar_map(&constant, node, r->last->out[0]) && constant > 0) {
        r->factor *= node->op == &qn_op_div ? 1 / constant : constant;
    } else {
        return false;
    }
    r->last = node;
    return true;
}

/* Whether all that reads x is one ramp. */
static bool find_ramp(ramp *r, const qn_value *x, const char *skip) {
    int reads = x->is_output;
    QN_EACH_USE (use, x) reads += use->node->op != &qn_op_shape;
    QN_EACH_USE (use, x) {
        if (!unless_skipped(use->node, skip) || !begin_ramp(r, use->node, x, skip)) continue;
        while (extend_ramp(r, x, skip)) {
        }
        return r->reads_of_x == reads;
    }
    return false;
}

/* A batch norm's scale and bias are in the slots of a layer's weights and bias, and are treated alike. */
static bool can_be_rescaled(qn_node *node, const char *skip) {
    if (node->op == &qn_op_batch_norm) {
        qn_node *host = qn_batch_norm_host(node);
        if (host && !unless_skipped(host, skip)) return false;
    } else if (!qn_has_weights(node)) {
        return false;
    }
    const qn_value *bias = node->in[QN_LAYER_BIAS];
    return unless_skipped(node, skip) && node->out[0]->type == QN_F32 &&
           qn_value_is_initializer(node->in[QN_LAYER_WEIGHTS]) && (!bias || qn_value_is_initializer(bias));
}

/* Makes the layer compute factor * x + addend in place of x. */
static void rescale(qn_node *layer, double factor, double addend) {
    const qn_cursor at = qn_before(layer);
    qn_value *x = layer->out[0], *bias = layer->in[QN_LAYER_BIAS];
    if (!bias && addend != 0)
        bias = qn_graph_add_array(at.graph, at.stem, ".zeros", QN_F32, (qn_shape){1, {x->shape.dim[1]}}, NULL);
    qn_replace_parameter(layer, QN_LAYER_WEIGHTS, qn_emit_affine(at, layer->in[QN_LAYER_WEIGHTS], (float)factor, 0));
    if (bias) qn_replace_parameter(layer, QN_LAYER_BIAS, qn_emit_affine(at, bias, (float)factor, (float)addend));
    qn_value_rename(at.graph, x, x->name, ".scaled");
}

static qn_value *emit_bound(qn_cursor at, double bound) { return isinf(bound) ? NULL : qn_emit_float(at, bound); }

static void respell(qn_node *layer, const ramp *r) {
    const qn_cursor at = qn_before(r->last);
    const double factor = r->times_x ? sqrt(r->factor) : r->factor, shift = factor * r->shift;
    qn_value *x = layer->out[0];
    rescale(layer, factor, r->times_x ? 0 : shift);
    qn_value *shifted = r->times_x && shift != 0 ? QN_EMIT(at, add, x, qn_emit_float(at, shift)) : x;
    qn_value *y = QN_EMIT(at, clip, shifted, emit_bound(at, factor * r->low), emit_bound(at, factor * r->high));
    qn_replace_node(r->last, r->times_x ? QN_EMIT(at, mul, x, y) : y);
}

qn_status qn_respell_hard_activations(qn_graph *graph, const qn_survey *survey, const char *skip) {
    QN_EACH_NODE (node, graph) {
        ramp r;
        if (qn_is_dormant(node) || !can_be_rescaled(node, skip) || !find_ramp(&r, node->out[0], skip)) continue;
        const bool is_plain = r.factor == 1 && qn_kind_of(r.first) != QN_KIND_ACTIVATION;
        const bool is_moderate = fmax(r.factor, 1 / r.factor) < QN_LEAST_MASK && fabs(r.shift) < QN_LEAST_MASK;
        if (!is_plain && is_moderate && qn_facts_of(survey, r.last->out[0]).feeds_layer) respell(node, &r);
    }
    QN_TRY(qn_settle_parameters(graph));
    qn_name_nodes(graph);
    return QN_OK;
}
