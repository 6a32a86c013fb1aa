/* Following channels through a prepared model. A rule for a node tells which of its inputs it has accounted for; the
 * channels of all the others are fixed. */
#include <math.h>

#include "ops/if.h"
#include "ops/normalization.h"
#include "ops/sample_axis.h"
#include "passes/equalize/maps.h"
#include "passes/layer.h"
#include "passes/quantize/quantizers.h"

enum { GAMMA = 1, BETA, MEAN, VARIANCE };

typedef struct followed {
    qn_channel_map map;
    const qn_origin *origins; /* NULL if no quantizer lies between it and the parameters that make it */
    bool is_from_function;    /* so that in a product it is the likelier gate */
    bool is_settled;          /* it lies in a function that was accounted for as a whole */
    size_t tensor;            /* 1 + its place among the tensors, or 0 */
} followed;

/* The product of a tensor and a gate with one value for each of its channels. */
typedef struct gated_product {
    qn_channel_map data, gate, result;
    struct gated_product *next;
} gated_product;

typedef struct tracer {
    qn_equalization *e;
    followed *of;             /* by the id of a value */
    gated_product **products; /* the latest first */
} tracer;

/* Adds an item to one of the lists, unless memory runs out. */
#define APPEND(e, list, ...)                                                                                           \
    do {                                                                                                               \
        if (qn_reserve(&(e)->list, &(e)->list##_room, (e)->list##_count + 1, sizeof *(e)->list) == QN_OK)              \
            (e)->list[(e)->list##_count++] = __VA_ARGS__;                                                              \
        else                                                                                                           \
            (e)->graph->status = QN_ERR_NO_MEMORY;                                                                     \
    } while (0)

static followed *followed_of(const tracer *t, const qn_value *value) { return &t->of[value->id]; }
static const qn_channel_map *map_of(const tracer *t, const qn_value *value) { return &t->of[value->id].map; }

static int same_as(qn_channel *channel, int id) {
    while (channel[id].same != id) id = channel[id].same = channel[channel[id].same].same;
    return id;
}

static int group_of(qn_channel *channel, int id) {
    while (channel[id].group != id) id = channel[id].group = channel[channel[id].group].group;
    return id;
}

static void join_groups(qn_channel *channel, int a, int b) {
    a = group_of(channel, a);
    b = group_of(channel, b);
    channel[QN_MAX(a, b)].group = QN_MIN(a, b);
}

static void fix(const tracer *t, const qn_value *value) {
    const qn_channel_map *map = map_of(t, value);
    for (int i = 0; map->id && i < qn_map_size(map); i++) t->e->channel[map->id[i]].is_fixed = true;
}

static bool is_free(const tracer *t, const qn_value *value) {
    const qn_channel_map *map = map_of(t, value);
    for (int i = 0; map->id && i < qn_map_size(map); i++)
        if (!t->e->channel[same_as(t->e->channel, map->id[i])].is_fixed) return true;
    return false;
}

/* Gives `value` channels of its own. Tells whether it has any. */
static bool begin_channels(const tracer *t, const qn_value *value, qn_shape shape) {
    qn_equalization *e = t->e;
    const int first = (int)e->channel_count;
    if (qn_shape_count(&shape) < 2 || qn_shape_count(&value->shape) == 0) return false;
    const qn_channel_map map = qn_map_create(e, shape);
    for (int i = 0; e->graph->status == QN_OK && i < qn_map_size(&map); i++) {
        APPEND(e, channel, (qn_channel){.same = first + i, .group = first, .factor = 1});
        map.id[i] = first + i;
    }
    if (e->graph->status == QN_OK) followed_of(t, value)->map = map;
    return e->graph->status == QN_OK;
}

static void pass_on(const tracer *t, const qn_value *y, const qn_value *x, qn_channel_map map) {
    const followed *from = followed_of(t, x);
    *followed_of(t, y) = (followed){map, from->origins, from->is_from_function, false, 0};
}

static void add_origin(const tracer *t, const qn_value *y, size_t tensor, unsigned via) {
    for (const qn_origin *known = followed_of(t, y)->origins; known; known = known->next)
        if (known->tensor == tensor) return;
    qn_origin *origin = qn_pool_alloc(&t->e->pool, 1, sizeof *origin);
    if (!origin) {
        t->e->graph->status = QN_ERR_NO_MEMORY;
        return;
    }
    *origin = (qn_origin){tensor, via, followed_of(t, y)->origins};
    followed_of(t, y)->origins = origin;
}

static void add_origins(const tracer *t, const qn_value *y, const qn_origin *origins, unsigned via) {
    for (; origins; origins = origins->next) add_origin(t, y, origins->tensor, origins->via | via);
}

static void mark_origins(const tracer *t, const qn_value *y, unsigned via) {
    const qn_origin *origins = followed_of(t, y)->origins;
    followed_of(t, y)->origins = NULL;
    add_origins(t, y, origins, via);
}

static void need(const tracer *t, qn_rescaling_kind kind, qn_node *node, int slot, qn_channel_map map) {
    APPEND(t->e, rescaling, (qn_rescaling){kind, node, slot, map, NULL});
}

static size_t list_tensor(const tracer *t, qn_value *value) {
    followed *f = followed_of(t, value);
    if (!f->tensor) {
        APPEND(t->e, tensor, (qn_traced_tensor){value, f->map, f->origins, NULL, QN_WHOLE_LINE, 0});
        f->tensor = t->e->tensor_count;
        f->origins = NULL;
        add_origin(t, value, f->tensor - 1, 0);
    }
    return f->tensor - 1;
}

/* ---- Parameters ---- */

/* Weights that another node reads too would have to be stored twice, and those with a fixed scale would not suit it. */
static bool has_own_weights(const qn_node *layer) {
    if (!qn_layer_is_plain(layer) || qn_layer_is_tied(layer)) return false;
    if (qn_has_groups(layer) ? layer->in[QN_LAYER_WEIGHTS]->use_count > 1 : !qn_layer_scales_follow_weights(layer))
        return false;
    const qn_value *weights = qn_layer_parameter(layer, QN_LAYER_WEIGHTS);
    int readers = 0;
    QN_EACH_USE (use, weights) readers += use->node->op != &qn_op_weight_scale;
    return readers == 1 && layer->in[QN_LAYER_WEIGHTS]->use_count <= 2 && weights->type == QN_F32;
}

static unsigned trace_layer(const tracer *t, qn_node *layer) {
    qn_value *x = layer->in[QN_LAYER_X];
    if (!has_own_weights(layer)) return 0;
    if (begin_channels(t, layer->out[0], qn_map_shape_along(layer->out[0], 1)))
        need(t, QN_RESCALE_LAYER_OUT, layer, 0, *map_of(t, layer->out[0]));
    if (!qn_map_is_along(map_of(t, x), 1)) return 0;
    need(t, QN_RESCALE_LAYER_IN, layer, 0, *map_of(t, x));
    const qn_node *norm = qn_hosted_norm(layer, x->producer);
    if (norm && qn_map_is_along(map_of(t, norm->in[0]), 1)) x = norm->in[0];
    if (!followed_of(t, x)->origins) return QN_SLOT(0);
    const qn_channel_reader reader = {layer, x == layer->in[QN_LAYER_X] ? NULL : norm, list_tensor(t, x),
                                      *map_of(t, layer->out[0])};
    APPEND(t->e, reader, reader);
    return QN_SLOT(0);
}

static bool is_list(qn_value *value, int64_t length) {
    return qn_value_is_literal(value) && value->type == QN_F32 &&
           qn_shape_equal(&value->shape, &(qn_shape){1, {length}});
}

/* A normalization that ends in a factor and a shift for each entry of that axis. */
static void trace_normalization(const tracer *t, qn_node *node, int axis) {
    const qn_value *y = node->out[0];
    if (axis >= y->shape.rank || !node->in[GAMMA] || !is_list(node->in[GAMMA], y->shape.dim[axis])) return;
    if (node->in[BETA] && !is_list(node->in[BETA], y->shape.dim[axis])) return;
    if (!begin_channels(t, y, qn_map_shape_along(y, axis))) return;
    for (int slot = GAMMA; slot <= BETA && node->in[slot]; slot++)
        need(t, QN_RESCALE_OPERAND, node, slot, (qn_channel_map){node->in[slot]->shape, map_of(t, y)->id});
}

static unsigned trace_batch_norm(const tracer *t, qn_node *norm) {
    const qn_channel_map *x = map_of(t, norm->in[0]);
    qn_equalization *e = t->e;
    trace_normalization(t, norm, 1);
    for (size_t i = 0; i < e->reader_count; i++)
        if (e->reader[i].layer == norm->in[0]->producer) e->reader[i].output = *map_of(t, norm->out[0]);
    if (!qn_map_is_along(x, 1) || !is_list(norm->in[MEAN], qn_map_size(x)) ||
        !is_list(norm->in[VARIANCE], qn_map_size(x)))
        return 0;
    need(t, QN_RESCALE_NORM_IN, norm, 0, *x);
    return QN_SLOT(0);
}

/* ---- Operators that commute with a positive factor ---- */

static bool cuts_only_at_zero(float low, float high) { return (low == 0 || isinf(low)) && (high == 0 || isinf(high)); }

static bool is_like_relu(const qn_node *node) {
    float low = 0, high = 0;
    if (qn_kind_of(node) != QN_KIND_CLAMP) return node->op->flags & QN_OP_HOMOGENEOUS;
    qn_clamp_bounds(node, &low, &high);
    return cuts_only_at_zero(low, high);
}

static unsigned trace_quantizer(const tracer *t, qn_node *node) {
    const qn_bounds bounds = qn_quantizer_get(node).bounds;
    const qn_value *x = node->in[QN_IN_X];
    if (!map_of(t, x)->id || !qn_can_bypass(node) || !qn_fits_its_input(qn_range_holder(node))) return 0;
    const bool has_ceiling = isfinite(bounds.clip_max) && bounds.clip_max > 0 && qn_has_own_range(node);
    if (!cuts_only_at_zero(bounds.clip_min, has_ceiling ? 0 : bounds.clip_max)) return 0;
    if (has_ceiling) need(t, QN_RESCALE_CEILING, node, 0, *map_of(t, x));
    pass_on(t, node->out[0], x, *map_of(t, x));
    if (qn_fits_its_input(node)) list_tensor(t, node->out[0]);
    return QN_SLOT(0);
}

/* Passes on the channels of that input, unless broadcasting has moved their axes. */
static unsigned keep_channels(const tracer *t, const qn_node *node, int slot) {
    const qn_value *x = node->in[slot];
    if (!map_of(t, x)->id || x->shape.rank != node->out[0]->shape.rank) return 0;
    pass_on(t, node->out[0], x, *map_of(t, x));
    return QN_SLOT(slot);
}

static unsigned keep_scaled_channels(const tracer *t, const qn_node *node, int slot) {
    const unsigned kept = keep_channels(t, node, slot);
    mark_origins(t, node->out[0], QN_VIA_SCALING);
    return kept;
}

static void unite_channels(qn_channel *channel, const qn_channel_map *a, const qn_channel_map *b) {
    for (int i = 0; i < qn_map_size(a); i++) {
        const int one = same_as(channel, a->id[i]), other = same_as(channel, b->id[i]);
        channel[other].same = one;
        channel[one].is_fixed |= channel[other].is_fixed;
    }
    join_groups(channel, a->id[0], b->id[0]);
}

/* The channels of both operands must get the same factors. */
static unsigned unite(const tracer *t, const qn_node *node) {
    const qn_channel_map *a = map_of(t, node->in[0]), *b = map_of(t, node->in[1]);
    if (!a->id || !b->id || !qn_shape_equal(&a->shape, &b->shape) || !keep_channels(t, node, 0)) return 0;
    unite_channels(t->e->channel, a, b);
    add_origins(t, node->out[0], followed_of(t, node->in[1])->origins, 0);
    return QN_SLOT(0) | QN_SLOT(1);
}

/* Also for Sub, Min and Max. */
static unsigned trace_sum(const tracer *t, qn_node *node) {
    if (node->input_count != 2) return 0;
    const int constant = qn_literal_behind(node->in[1]) ? 1 : 0;
    if (!qn_literal_behind(node->in[constant])) return unite(t, node);
    const unsigned kept = keep_channels(t, node, !constant);
    if (kept) need(t, QN_RESCALE_OPERAND, node, constant, *map_of(t, node->out[0]));
    return kept;
}

/* A constant with an entry for each channel begins new ones, as at the end of a normalization that is spelled out. */
static unsigned trace_scaling(const tracer *t, qn_node *node, int constant) {
    const qn_value *y = node->out[0], *list = node->in[constant];
    if (is_free(t, node->in[!constant])) return keep_scaled_channels(t, node, !constant);
    for (int d = 1; d <= list->shape.rank && y->shape.rank > 1; d++) {
        if (list->shape.dim[list->shape.rank - d] != qn_shape_count(&list->shape)) continue;
        if (begin_channels(t, y, qn_map_shape_along(y, y->shape.rank - d)))
            need(t, QN_RESCALE_OPERAND, node, constant, *map_of(t, y));
        break;
    }
    return 0;
}

static int merit_as_data(const tracer *t, const qn_node *product, int slot) {
    const qn_value *x = product->in[slot];
    if (!is_free(t, x) || !qn_shape_equal(&x->shape, &product->out[0]->shape)) return 0;
    return followed_of(t, x)->is_from_function ? 1 : 2;
}

static bool is_smaller(const qn_value *a, const qn_value *b) {
    return qn_shape_count(&a->shape) < qn_shape_count(&b->shape);
}

/* A gate that is nearly shut in some channels needs factors of its own, and the product then has both. */
static bool trace_gate(const tracer *t, const qn_node *node, int data) {
    const qn_value *x = node->in[data], *gate = node->in[!data], *y = node->out[0];
    const qn_shape *shape = &map_of(t, x)->shape;
    if (!is_smaller(gate, x) || !is_free(t, gate) || !qn_shape_equal(&map_of(t, gate)->shape, shape)) return false;
    gated_product *product = qn_pool_alloc(&t->e->pool, 1, sizeof *product);
    if (!product) t->e->graph->status = QN_ERR_NO_MEMORY;
    if (!product || !begin_channels(t, y, *shape)) return false;
    *product = (gated_product){*map_of(t, x), *map_of(t, gate), *map_of(t, y), *t->products};
    *t->products = product;
    add_origins(t, y, followed_of(t, gate)->origins, QN_VIA_SCALING);
    return true;
}

/* Of two activations, one carries the factors and the other is taken for a gate. */
static unsigned trace_product(const tracer *t, qn_node *node) {
    for (int slot = 0; slot < 2; slot++)
        if (qn_literal_behind(node->in[slot])) return trace_scaling(t, node, slot);
    const int data = merit_as_data(t, node, 1) > merit_as_data(t, node, 0);
    const unsigned kept = merit_as_data(t, node, data) ? keep_scaled_channels(t, node, data) : 0;
    return kept && trace_gate(t, node, data) ? QN_ALL_SLOTS : kept;
}

/* The columns of the second operand, such as attention's values, keep their factors. */
static unsigned trace_matmul(const tracer *t, const qn_node *node) {
    const qn_shape *map = &map_of(t, node->in[1])->shape;
    return map->rank >= 2 && map->dim[map->rank - 2] == 1 && node->in[0]->shape.rank >= 2
               ? keep_scaled_channels(t, node, 1)
               : 0;
}

/* A part that is not followed gets channels that are fixed. */
static unsigned trace_concat(const tracer *t, const qn_node *node) {
    const qn_value *y = node->out[0];
    const int axis = qn_axis_attribute(node, 0);
    bool has_any = false;
    for (int i = 0; i < node->input_count; i++) {
        if (qn_shape_count(&node->in[i]->shape) == 0) return 0;
        has_any |= qn_map_is_along(map_of(t, node->in[i]), axis);
    }
    if (!has_any || !begin_channels(t, y, qn_map_shape_along(y, axis))) return 0;
    qn_channel_map *whole = &followed_of(t, y)->map;
    const int first = whole->id[0];
    int64_t start = 0;
    fix(t, y);
    for (int i = 0; i < node->input_count; start += node->in[i++]->shape.dim[axis]) {
        const qn_channel_map *part = map_of(t, node->in[i]);
        if (!qn_map_is_along(part, axis) || qn_map_size(part) != node->in[i]->shape.dim[axis]) {
            fix(t, node->in[i]);
            continue;
        }
        qn_map_insert(whole, part, axis, start);
        join_groups(t->e->channel, first, part->id[0]);
        add_origins(t, y, followed_of(t, node->in[i])->origins, 0);
    }
    return QN_ALL_SLOTS;
}

static unsigned trace_mover(const tracer *t, const qn_node *node) {
    unsigned kept = QN_SLOT(0);
    for (int i = 0; i < node->output_count; i++) {
        if (!node->out[i]) continue;
        const qn_channel_map map = qn_map_moved(t->e, map_of(t, node->in[0]), node, i);
        pass_on(t, node->out[i], node->in[0], map);
        if (!map.id) kept = 0;
    }
    return kept;
}

static bool is_sum(const qn_op *op) {
    return op == &qn_op_add || op == &qn_op_sub || op == &qn_op_min || op == &qn_op_max;
}

static unsigned trace_node(const tracer *t, qn_node *node) {
    const qn_op *op = node->op;
    if (op == &qn_op_shape || op == &qn_op_dynamic_range) return QN_ALL_SLOTS;
    if (qn_is_dormant(node) || !node->in[0] || !node->out[0] || node->out[0]->type != QN_F32) return 0;
    if (qn_is_layer(node)) return trace_layer(t, node);
    if (op == &qn_op_batch_norm) return trace_batch_norm(t, node);
    if (op == &qn_op_fake_quant) return trace_quantizer(t, node);
    if (is_sum(op)) return trace_sum(t, node);
    if (op == &qn_op_mul) return trace_product(t, node);
    if (op == &qn_op_div) return keep_scaled_channels(t, node, 0);
    if (is_like_relu(node)) return keep_channels(t, node, 0);
    if (op == &qn_op_matmul) return trace_matmul(t, node);
    if (op == &qn_op_concat) return trace_concat(t, node);
    if (op == &qn_op_layer_norm || op == &qn_op_rms_norm)
        trace_normalization(t, node, node->out[0]->shape.rank - 1);
    else if (op == &qn_op_instance_norm || op == &qn_op_group_norm)
        trace_normalization(t, node, 1);
    else
        return trace_mover(t, node);
    return 0;
}

/* ---- Functions that do not commute with a factor ---- */

static bool is_quantizer(const qn_node *node) { return node->op == &qn_op_fake_quant; }

/* Whether only the last result of those first nodes is read by others, and the function's later nodes read no x. */
static bool ends_in_one_result(const qn_function *whole, int count) {
    qn_function part = *whole;
    part.count = count;
    for (int i = 0; i < whole->count; i++) {
        const qn_node *node = whole->node[i];
        if (i < count - 1 && qn_leaves_function(&part, node->out[0])) return false;
        for (int slot = 0; i >= count && slot < node->input_count; slot++)
            if (node->in[slot] == whole->x) return false;
    }
    return true;
}

/* Whether the rules above carry factors through it. */
static bool is_transparent(const qn_function *function) {
    for (int i = 0; i < function->count; i++) {
        const qn_node *node = function->node[i];
        const bool has_constant = qn_literal_behind(node->in[1]) || qn_literal_behind(node->in[0]);
        if (node->op == &qn_op_mul && has_constant) continue;
        if (node->op == &qn_op_div && qn_literal_behind(node->in[1])) continue;
        if (!is_sum(node->op) && !is_like_relu(node) && !is_quantizer(node)) return false;
    }
    return true;
}

static bool has_quantizer(const qn_function *function) {
    for (int i = 0; i < function->count; i++)
        if (is_quantizer(function->node[i])) return true;
    return false;
}

/* The shortest function of x that has one result, with the float nodes that follow it: a runtime may fuse those with
 * it, as it does the last factor of a GELU. It is empty if there is none, or if it needs no multiplication. */
static qn_function activation_of(qn_value *x) {
    qn_function function = qn_function_of(x);
    int count = 1;
    while (count <= function.count && !ends_in_one_result(&function, count)) count++;
    const int all = function.count;
    function.count = count <= all ? count : 0;
    if (is_transparent(&function)) return (qn_function){.x = x};
    while (!has_quantizer(&function) && function.count < all && !is_quantizer(function.node[function.count]) &&
           qn_sole_data_reader(function.node[function.count - 1]->out[0]) == function.node[function.count])
        function.count++;
    return function;
}

/* Whether it is x * g(x) on the codes of x. */
static bool is_gated(const qn_function *function) {
    const qn_node *last = function->node[function->count - 1];
    return last->op == &qn_op_mul && (last->in[0] == function->x) != (last->in[1] == function->x) &&
           qn_value_made_by(function->x, &qn_op_fake_quant);
}

static void need_multiplication(const tracer *t, qn_rescaling_kind kind, const qn_function *function) {
    qn_node *last = function->node[function->count - 1];
    qn_function *kept = qn_pool_alloc(&t->e->pool, 1, sizeof *kept);
    if (!kept) {
        t->e->graph->status = QN_ERR_NO_MEMORY;
        return;
    }
    *kept = *function;
    APPEND(t->e, rescaling, (qn_rescaling){kind, last, 0, *map_of(t, last->out[0]), kept});
}

/* Whether the value, perhaps after rounding and reshaping, is only the smaller operand of a product. */
static bool is_only_a_gate(const qn_value *value) {
    const qn_node *reader = qn_sole_data_reader(value);
    if (!reader || !reader->op) return false;
    if (reader->op == &qn_op_mul) return is_smaller(value, reader->out[0]);
    return (is_quantizer(reader) || qn_kind_of(reader) == QN_KIND_MOVER) && is_only_a_gate(reader->out[0]);
}

/* The result of a function has no more precision than its input, so where that is rounded both get the factors. A gate
 * is the exception: it is smallest where its input is large. */
static void trace_activation(const tracer *t, qn_value *x) {
    const qn_function function = activation_of(x);
    if (!function.count || (has_quantizer(&function) && !is_gated(&function))) return;
    const qn_value *y = function.node[function.count - 1]->out[0];
    if (y->type != QN_F32) return;
    if (followed_of(t, x)->origins && (has_quantizer(&function) || !is_only_a_gate(y))) {
        pass_on(t, y, x, *map_of(t, x));
        mark_origins(t, y, QN_VIA_FUNCTION);
        const bool is_image = x->shape.rank >= 3 && x->shape.rank <= 5 && qn_map_is_along(map_of(t, x), 1);
        const qn_rescaling_kind gate = is_image ? QN_RESCALE_IMAGE_GATE : QN_RESCALE_GATE;
        need_multiplication(t, has_quantizer(&function) ? gate : QN_RESCALE_FUNCTION_IN, &function);
    } else {
        fix(t, x);
        if (!begin_channels(t, y, map_of(t, x)->shape)) return;
    }
    if (!has_quantizer(&function)) need_multiplication(t, QN_RESCALE_FUNCTION_OUT, &function);
    followed_of(t, y)->is_from_function = !has_quantizer(&function);
    for (int i = 0; i < function.count; i++) followed_of(t, function.node[i]->out[0])->is_settled = true;
}

/* ---- The whole ---- */

static void trace_nodes(tracer *t) {
    QN_EACH_NODE (node, t->e->graph) {
        if (t->e->graph->status != QN_OK) return;
        const bool is_settled = node->out[0] && followed_of(t, node->out[0])->is_settled;
        const unsigned accounted = is_settled ? QN_ALL_SLOTS : trace_node(t, node);
        for (int i = 0; i < node->input_count; i++)
            if (node->in[i] && !qn_slot_in(accounted, i)) fix(t, node->in[i]);
        for (int i = 0; i < node->output_count; i++) {
            qn_value *y = node->out[i];
            if (y && y->is_output) fix(t, y);
            if (y && map_of(t, y)->id) trace_activation(t, y);
        }
    }
}

/* Whether each of the channels is free, and has its factor to itself. */
static bool stand_alone(const qn_channel *channel, const int *members, const qn_channel_map *map) {
    for (int i = 0; i < qn_map_size(map); i++) {
        const qn_channel *c = &channel[map->id[i]];
        if (c->is_fixed || c->is_gate || c->is_product || c->same != map->id[i] || members[c->same] > 1) return false;
    }
    return true;
}

/* A product that must share factors with other channels, as in a residual sum, has those of its data, and its gate
 * has none. That binds the data too, so the latest product comes first. `members` counts who shares a factor. */
static void settle_product(qn_channel *channel, int *members, const gated_product *p) {
    const bool is_apart = group_of(channel, p->gate.id[0]) != group_of(channel, p->data.id[0]) &&
                          group_of(channel, p->gate.id[0]) != group_of(channel, p->result.id[0]);
    if (!is_apart || !stand_alone(channel, members, &p->result) || !stand_alone(channel, members, &p->gate)) {
        unite_channels(channel, &p->data, &p->result);
        for (int i = 0; i < qn_map_size(&p->gate); i++) {
            channel[p->gate.id[i]].is_fixed = true;
            members[p->data.id[i]] = members[same_as(channel, p->data.id[i])] = 2;
        }
        return;
    }
    for (int i = 0; i < qn_map_size(&p->gate); i++) {
        qn_channel *result = &channel[p->result.id[i]];
        channel[p->gate.id[i]].is_gate = result->is_product = true;
        result->data = p->data.id[i];
        result->gate = p->gate.id[i];
    }
    join_groups(channel, p->data.id[0], p->gate.id[0]);
    join_groups(channel, p->data.id[0], p->result.id[0]);
}

static qn_status settle_products(qn_equalization *e, const gated_product *products) {
    int *members = qn_pool_alloc(&e->pool, e->channel_count, sizeof(int));
    if (!members) return QN_ERR_NO_MEMORY;
    for (int i = 0; i < (int)e->channel_count; i++) members[same_as(e->channel, i)]++;
    for (; products; products = products->next) settle_product(e->channel, members, products);
    return QN_OK;
}

static void flatten_links(qn_equalization *e) {
    qn_channel *channel = e->channel;
    for (int i = 0; i < (int)e->channel_count; i++) {
        channel[i].same = same_as(channel, i);
        channel[i].group = group_of(channel, i);
        channel[i].data = same_as(channel, channel[i].data);
        channel[i].gate = same_as(channel, channel[i].gate);
        channel[channel[i].same].is_fixed |= channel[i].is_fixed;
    }
}

/* Keeps the groups that have a reader with a free channel. */
static qn_status drop_idle_groups(const tracer *t) {
    qn_equalization *e = t->e;
    bool *is_wanted = qn_pool_alloc(&e->pool, e->channel_count, sizeof(bool));
    size_t readers = 0;
    if (!is_wanted) return QN_ERR_NO_MEMORY;
    for (size_t i = 0; i < e->reader_count; i++) {
        const qn_traced_tensor *tensor = &e->tensor[e->reader[i].tensor];
        is_wanted[qn_map_group(e, &tensor->map)] |= is_free(t, tensor->value);
    }
    for (qn_traced_tensor *tensor = e->tensor; tensor < e->tensor + e->tensor_count; tensor++) {
        if (!is_wanted[qn_map_group(e, &tensor->map)]) continue;
        tensor->seen = qn_pool_alloc(&e->pool, (size_t)qn_map_size(&tensor->map), sizeof *tensor->seen);
        if (!tensor->seen) return QN_ERR_NO_MEMORY;
    }
    for (size_t i = 0; i < e->reader_count; i++)
        if (e->tensor[e->reader[i].tensor].seen) e->reader[readers++] = e->reader[i];
    e->reader_count = readers;
    return QN_OK;
}

qn_status qn_trace_channels(qn_equalization *e, qn_graph *graph) {
    e->graph = graph;
    gated_product *products = NULL;
    tracer t = {
        .e = e, .products = &products, .of = qn_pool_alloc(&e->pool, (size_t)graph->value_count, sizeof(followed))};
    if (!t.of) return QN_ERR_NO_MEMORY;
    trace_nodes(&t);
    QN_TRY(graph->status);
    QN_TRY(settle_products(e, products));
    flatten_links(e);
    return drop_idle_groups(&t);
}

void qn_equalization_release(qn_equalization *e) {
    qn_free(e->channel);
    qn_free(e->tensor);
    qn_free(e->rescaling);
    qn_free(e->reader);
    qn_pool_release(&e->pool);
    *e = (qn_equalization){0};
}
