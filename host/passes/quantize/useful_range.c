#include "passes/quantize/useful_range.h"

#include <math.h>

#include "passes/function.h"
#include "passes/layer.h"
#include "passes/passes.h"

enum { POINTS = 2048 };

/* How far a result may move, as a fraction of its spread: a fifth of an 8-bit step if it is rounded, and else so little
 * that a small probability stays small. */
#define ROUNDED_TOLERANCE (1.0 / 5 / 255)
#define FLOAT_TOLERANCE 1e-5
/* An end lies this fraction of the range beyond the last point that matters, since rounding the zero point moves it. */
#define MARGIN (1.0F / 128)

/* A result of the function at evenly spaced points, from one end of the range to the other. */
typedef struct curve {
    const qn_tensor *y;
    bool is_reversed;
    double zero;         /* the position of x = 0 */
    double tolerance;    /* one of the two above */
    double known_spread; /* of the result's own quantizer; infinite if it has seen nothing */
} curve;

static double value_at(const curve *c, double position) {
    const int i = (int)fmin(position, POINTS - 1);
    return qn_tensor_get(c->y, c->is_reversed ? POINTS - 1 - i : i);
}

/* Between that point and its mirror image in 0. The two points compared are away from 0, where a pole would make any
 * change look small, and unequally so, for the sake of even functions. */
static double spread_from(const curve *c, int first) {
    const double width = fmin(2 * c->zero - first, POINTS - 1) - first;
    return fmin(fabs(value_at(c, first + width / 4) - value_at(c, first + width * 2 / 3)), c->known_spread);
}

/* The last point that can stand for all those before it. */
static int last_flat_point(const curve *c) {
    double least = value_at(c, 0), greatest = least;
    int last = 0;
    for (; last + 1 < c->zero && isfinite(least); last++) {
        const double y = value_at(c, last + 1);
        least = fmin(least, y);
        greatest = fmax(greatest, y);
        if (!isfinite(y) || greatest - least > c->tolerance * spread_from(c, last + 1)) break;
    }
    return last;
}

static curve curve_of(const qn_value *result, const qn_tensor *y) {
    const qn_node *quantizer = qn_value_made_by(result, &qn_op_fake_quant);
    curve c = {.y = y, .tolerance = quantizer ? ROUNDED_TOLERANCE : FLOAT_TOLERANCE, .known_spread = INFINITY};
    const qn_tensor *range = quantizer && qn_has_own_range(quantizer) ? quantizer->in[QN_IN_RANGE]->data : NULL;
    if (range && !qn_has_empty_range(quantizer)) c.known_spread = qn_tensor_get(range, 1) - qn_tensor_get(range, 0);
    return c;
}

static qn_value *twin_of(qn_graph *probe, qn_value *value) {
    const qn_value *constant = qn_literal_behind(value);
    qn_value *twin = qn_graph_find(probe, value->name);
    return twin || !constant ? twin : qn_graph_add_tensor(probe, value->name, "", constant->data);
}

/* Gives an empty graph the function's values, under their names, at each point and without rounding. */
static qn_status tabulate(qn_graph *probe, const qn_function *function, qn_interval seen) {
    qn_value *x = qn_graph_add_array(probe, function->x->name, "", QN_F32, (qn_shape){1, {POINTS}}, NULL);
    for (int i = 0; x->data && i < POINTS; i++)
        ((float *)x->data->values)[i] = (float)(seen.low + ((double)seen.high - seen.low) * i / (POINTS - 1));
    for (int i = 0; i < function->count; i++) {
        const qn_node *node = function->node[i];
        qn_node *copy = qn_graph_copy_node(probe, NULL, node);
        for (int slot = 0; slot < (node->op == &qn_op_fake_quant ? 1 : node->input_count); slot++)
            if (node->in[slot]) qn_node_set_input(copy, slot, twin_of(probe, node->in[slot]));
        qn_node_set_output(copy, 0, qn_graph_add_value(probe, node->out[0]->name, ""));
    }
    QN_TRY(qn_bypass_quantizers(probe));
    QN_TRY(qn_infer_shapes(probe));
    QN_EACH_NODE (node, probe) QN_TRY(qn_evaluate_node(node));
    return probe->status;
}

static qn_interval read_off(const qn_graph *probe, const qn_function *function, qn_interval seen) {
    const double step = ((double)seen.high - seen.low) / (POINTS - 1);
    int flat[2] = {POINTS, POINTS};
    for (int i = 0; i < function->count; i++) {
        const qn_value *result = function->node[i]->out[0];
        if (!qn_leaves_function(function, result)) continue;
        curve c = curve_of(result, qn_graph_find(probe, result->name)->data);
        for (int end = 0; end < 2; end++) {
            c.is_reversed = end;
            c.zero = (end ? seen.high : -seen.low) / step;
            flat[end] = QN_MIN(flat[end], last_flat_point(&c));
        }
    }
    const float low = (float)(seen.low + flat[0] * step), high = (float)(seen.high - flat[1] * step);
    const float margin = fmaxf((high - low) * MARGIN, (float)step);
    if (flat[0] == POINTS) return QN_WHOLE_LINE;
    return (qn_interval){low - margin > seen.low ? low - margin : -INFINITY,
                         high + margin < seen.high ? high + margin : INFINITY};
}

static bool only_passes_on(const qn_node *node, const qn_value *value) {
    if (node->in[0] != value || node->out[1]) return false;
    return node->op->flags & QN_OP_MOVES_CODES ||
           (qn_can_bypass(node) && !qn_attribute_find(node, "clip_min") && !qn_attribute_find(node, "clip_max"));
}

/* The function that the codes reach, perhaps after moving. It is empty if other tensors have the same range. */
static qn_function function_after(const qn_node *quantizer) {
    const qn_value *scale = quantizer->in[QN_IN_SCALE];
    qn_value *x = quantizer->out[0];
    int others = -1;
    QN_EACH_USE (use, scale) others += use->node->op == &qn_op_fake_quant;
    for (const qn_node *next = NULL; (next = qn_sole_data_reader(x)) && only_passes_on(next, x); x = next->out[0])
        others -= next->op == &qn_op_fake_quant && next->in[QN_IN_SCALE] == scale;
    const qn_function function = qn_function_of(x);
    for (int i = 0; i < function.count; i++)
        others -= function.node[i]->op == &qn_op_fake_quant && function.node[i]->in[QN_IN_SCALE] == scale;
    return others > 0 ? (qn_function){.x = x} : function;
}

qn_status qn_find_useful_range(qn_interval *out, const qn_node *quantizer, qn_interval seen) {
    const qn_function function = function_after(quantizer);
    qn_graph *probe = NULL;
    *out = QN_WHOLE_LINE;
    if (!(seen.high > seen.low) || !function.count || qn_leaves_function(&function, function.x)) return QN_OK;
    if (qn_literal_behind(quantizer->out[0])) return QN_OK;
    QN_TRY(qn_graph_create(&probe, quantizer->graph->header.opset));
    const qn_status status = tabulate(probe, &function, seen);
    if (status == QN_OK) *out = read_off(probe, &function, seen);
    qn_graph_destroy(probe);
    return status;
}
