/* Finding where a model's tail begins, and cutting it off there. */
#include <stdio.h>

#include "graph/patterns.h"
#include "ops/contrib/packed_weights.h"
#include "ops/if.h"
#include "ops/math.h"
#include "passes/canonicalize/canonicalize.h"
#include "passes/layer.h"
#include "passes/tail/tail.h"
#include "quant/stage.h"

/* What is known of a value. The outputs of one node have the same facts, apart from the last two. */
typedef struct facts {
    const qn_node *unknown; /* an unknown operator that it depends on */
    bool is_knowable;       /* it follows from constants and shapes, so that each side can compute its own */
    bool is_late;           /* only the tail can compute it */
    bool follows_layer;
    bool ends_layer; /* it is a layer's result, or that after a batch norm or a bias */
    bool feeds_layer;
    bool stays;   /* the body computes it */
    bool is_read; /* by the tail */
} facts;

typedef struct cutting {
    qn_graph *graph;
    facts *of;       /* by id */
    qn_value **ends; /* the body's outputs */
    size_t end_count;
    bool is_for_run, has_tail, has_layer;
} cutting;

#define EACH_OPERAND(value, list, count)                                                                               \
    for (qn_value *const *at = (list), *(value) = NULL; at < (list) + (count); at++)                                   \
        if (((value) = *at))
#define EACH_INPUT(value, node) EACH_OPERAND (value, (node)->in, (node)->input_count)
#define EACH_OUTPUT(value, node) EACH_OPERAND (value, (node)->out, (node)->output_count)

bool qn_is_product(const qn_node *node) {
    const qn_op_kind kind = qn_kind_of(node);
    return qn_is_layer(node) || kind == QN_KIND_TRANSPOSED_CONVOLUTION || kind == QN_KIND_PRODUCT ||
           kind == QN_KIND_TRANSPOSED_PRODUCT || node->op == &qn_op_matmul_nbits;
}

qn_short_text qn_tail_key(size_t output) {
    qn_short_text key;
    snprintf(key.text, sizeof key.text, "quench.tail.%zu", output);
    return key;
}

static bool reads_only_shape(const qn_node *node) { return node->op == &qn_op_shape; }

static facts facts_of(const cutting *c, const qn_node *node) {
    EACH_OUTPUT (y, node) return c->of[y->id];
    return (facts){0};
}

/* Whether the body must compute it if it can: it is a layer, or belongs to quantization. */
static bool is_anchor(const cutting *c, const qn_node *node) {
    return node->op && !facts_of(c, node).is_knowable &&
           (qn_is_product(node) || node->op->flags & (QN_OP_QUANTIZATION | QN_OP_EXACT));
}

/* An index flips between near scores, and so says little about how well they were kept. */
static bool ranks_scores(const qn_node *node) {
    return node->op == &qn_op_arg_max || node->op == &qn_op_arg_min ||
           (node->op == &qn_op_top_k && node->out[1] && (node->out[1]->uses || node->out[1]->is_output));
}

static bool holds_labels(const qn_graph *graph, const qn_value *value) {
    const char *name = value->is_input ? qn_property_get(graph->header.metadata, QN_KEY_LABEL_INPUT) : NULL;
    return name && strcmp(value->name, name) == 0;
}

static void find_knowable(cutting *c) {
    QN_EACH_VALUE (value, c->graph) {
        c->of[value->id].is_knowable = qn_value_is_initializer(value) && !qn_value_is_updated(value);
        c->of[value->id].is_late = !c->is_for_run && holds_labels(c->graph, value);
    }
    QN_EACH_NODE (node, c->graph) {
        facts made = {.unknown = node->op ? NULL : node, .is_knowable = node->op != NULL, .is_late = !node->op};
        for (int i = 0; i < node->input_count; i++) {
            if (!node->in[i]) continue;
            const facts *x = &c->of[node->in[i]->id];
            made.unknown = made.unknown ? made.unknown : x->unknown;
            const bool reads_only_type = node->op == &qn_op_cast_like && i == 1;
            made.is_knowable &= x->is_knowable || ((reads_only_shape(node) || reads_only_type) && !x->is_late);
            made.is_late |= x->is_late || (node->op && qn_slot_in(node->op->on_host, i) && !x->is_knowable);
        }
        EACH_OUTPUT (y, node) c->of[y->id] = made;
    }
}

/* An If whose condition depends on the data and whose branches give different shapes has a shape that does too. */
static qn_status find_late_choices(cutting *c) {
    qn_graph *shaped = NULL;
    qn_status status = QN_OK;
    QN_EACH_NODE (node, c->graph) {
        if (node->op != &qn_op_if || c->of[node->in[0]->id].is_knowable || facts_of(c, node).is_late) continue;
        if (!shaped) {
            QN_TRY(qn_graph_clone(&shaped, c->graph));
            status = qn_infer_possible_shapes(shaped);
        }
        for (int i = 0; status == QN_OK && i < qn_if_result_count(node); i++) {
            const qn_value *a = qn_graph_find(shaped, node->in[qn_if_slot(node, true, i)]->name);
            const qn_value *b = qn_graph_find(shaped, node->in[qn_if_slot(node, false, i)]->name);
            EACH_OUTPUT (y, node) c->of[y->id].is_late |= !qn_shape_equal(&a->shape, &b->shape);
        }
    }
    qn_graph_destroy(shaped);
    return status == QN_ERR_NO_MEMORY ? status : QN_OK;
}

static void find_late_indices(cutting *c) {
    QN_EACH_NODE_REVERSED (node, c->graph) {
        bool feeds = is_anchor(c, node) && !facts_of(c, node).is_late;
        EACH_OUTPUT (y, node) feeds |= c->of[y->id].feeds_layer;
        EACH_OUTPUT (y, node) c->of[y->id].feeds_layer = feeds;
        EACH_INPUT (x, node) c->of[x->id].feeds_layer |= feeds;
    }
    QN_EACH_NODE (node, c->graph) {
        const facts made = facts_of(c, node);
        bool follows = is_anchor(c, node), is_late = made.is_late;
        EACH_INPUT (x, node) {
            follows |= c->of[x->id].follows_layer && !made.is_knowable;
            is_late |= c->of[x->id].is_late;
        }
        is_late |= ranks_scores(node) && follows && !made.feeds_layer;
        EACH_OUTPUT (y, node) {
            c->of[y->id].follows_layer = follows;
            c->of[y->id].is_late = is_late;
            c->of[y->id].is_knowable &= !is_late;
        }
        c->has_layer |= is_anchor(c, node) && !is_late;
    }
    for (size_t i = 0; i < c->graph->outputs.count; i++)
        c->has_tail |= c->of[c->graph->outputs.port[i].value->id].is_late;
}

static qn_status check_unknown(const cutting *c, const qn_options *options) {
    QN_EACH_NODE (node, c->graph) {
        const qn_node *unknown = facts_of(c, node).unknown;
        if (unknown && !c->has_layer) return qn_graph_check_supported(c->graph);
        if (!unknown || !qn_is_product(node) || !c->of[node->in[QN_LAYER_WEIGHTS]->id].is_knowable) continue;
        if (qn_any_pattern_matches(qn_option_text(options, "skip"), qn_node_label(node))) continue;
        char list[QN_MESSAGE_SIZE];
        const qn_status status = qn_graph_check_supported(c->graph);
        snprintf(list, sizeof list, "%s", qn_last_error());
        return qn_fail(status, "%s; the layer '%s' comes after %s '%s', so it can only be skipped", list,
                       qn_node_label(node), unknown->op_type, qn_node_label(unknown));
    }
    return QN_OK;
}

static void add_end(cutting *c, qn_value *value) {
    for (size_t i = 0; i < c->end_count; i++)
        if (c->ends[i] == value) return;
    c->ends[c->end_count++] = value;
    c->of[value->id].stays = true;
}

/* A record that someone's edit of the file has outdated is ignored. */
static void follow_record(cutting *c) {
    const char *name = NULL;
    for (size_t i = 0; (name = qn_property_get(c->graph->header.metadata, qn_tail_key(i).text)); i++) {
        qn_value *value = qn_graph_find(c->graph, name);
        if (value && value->producer && !c->of[value->id].is_late) continue;
        return;
    }
    for (size_t i = 0; (name = qn_property_get(c->graph->header.metadata, qn_tail_key(i).text)); i++)
        add_end(c, qn_graph_find(c->graph, name));
}

/* A batch norm, a bias or a clamp becomes part of the layer before it, and so does the rescaling of a product of codes.
 */
static bool continues_layer(const cutting *c, const qn_node *node) {
    int results = 0, others = 0;
    if (node->op && node->op->flags & QN_OP_QUANTIZATION && qn_attribute_find(node, "max_range"))
        return c->of[node->in[QN_IN_X]->id].ends_layer;
    EACH_INPUT (x, node) {
        const bool is_result = c->of[x->id].ends_layer && qn_sole_data_reader(x);
        results += is_result;
        others += !is_result && !c->of[x->id].is_knowable && node->op != &qn_op_batch_norm;
    }
    return results == 1 && others == 0 &&
           (node->op == &qn_op_batch_norm || node->op == &qn_op_add || qn_kind_of(node) == QN_KIND_CLAMP);
}

/* A detector joins the results of its levels. Apart, the few values of the coarsest would count as much as all others.
 */
static bool joins_results(const cutting *c, const qn_node *node) {
    bool joins = node->op == &qn_op_concat || node->op == &qn_op_transpose || node->op->lower == qn_op_reshape.lower;
    EACH_INPUT (x, node) joins &= c->of[x->id].is_knowable || (c->of[x->id].stays && qn_sole_data_reader(x));
    return joins;
}

/* The body ends as early as it can: decoded boxes and thresholds are poor things to quantize, or to compare. It goes on
 * only to the model's own outputs, and to the inputs of unknown operators, so that the checks reach those. */
static void choose_body(cutting *c) {
    QN_EACH_NODE (node, c->graph) {
        EACH_INPUT (x, node) c->of[x->id].stays |= !node->op && c->of[x->id].follows_layer && !c->of[x->id].is_late;
        if (facts_of(c, node).is_late) continue;
        const bool continues = continues_layer(c, node);
        const bool joins = joins_results(c, node);
        bool chooses_layer = false; /* the branch that it does not take may be unfit to be an output */
        EACH_INPUT (x, node) chooses_layer |= node->op == &qn_op_if && x != node->in[0] && c->of[x->id].follows_layer;
        EACH_OUTPUT (y, node) {
            facts *made = &c->of[y->id];
            made->ends_layer = qn_is_product(node) || (continues && qn_kind_of(node) != QN_KIND_CLAMP);
            made->stays =
                !made->is_knowable && (continues || joins || chooses_layer || is_anchor(c, node) || y->is_output);
        }
    }
}

static void keep_ancestors(cutting *c) {
    QN_EACH_NODE_REVERSED (node, c->graph) {
        bool stays = node->op && node->op->updates;
        EACH_OUTPUT (y, node) stays |= c->of[y->id].stays;
        if (!stays) continue;
        EACH_OUTPUT (y, node) c->of[y->id].stays = true;
        EACH_INPUT (x, node) c->of[x->id].stays = true;
    }
    QN_EACH_VALUE (value, c->graph) c->of[value->id].stays &= value->producer && !c->of[value->id].is_knowable;
    for (size_t i = 0; i < c->end_count; i++) c->of[c->ends[i]->id].stays = true;
}

/* Where the tail wants only the shape of a tensor inside the body, it is handed that shape. */
static void find_values_read(cutting *c) {
    for (size_t i = 0; i < c->graph->outputs.count; i++) c->of[c->graph->outputs.port[i].value->id].is_read = true;
    QN_EACH_NODE_REVERSED (node, c->graph) {
        bool is_needed = false;
        EACH_OUTPUT (y, node) is_needed |= c->of[y->id].is_read && !c->of[y->id].stays;
        EACH_INPUT (x, node) c->of[x->id].is_read |= is_needed && !(reads_only_shape(node) && c->of[x->id].stays);
    }
    QN_EACH_NODE (node, c->graph)
        if (reads_only_shape(node) && c->of[node->in[0]->id].stays && !c->of[node->in[0]->id].is_read)
            c->of[node->out[0]->id].stays = true;
}

/* Labels belong to the first output, so that stays first if the body has it. Shapes come last. */
static void list_ends(cutting *c) {
    qn_value *first = c->graph->outputs.port[0].value;
    if (c->of[first->id].stays) add_end(c, first);
    for (int knowable = 0; knowable < 2; knowable++)
        QN_EACH_NODE (node, c->graph)
            EACH_OUTPUT (y, node)
                if (c->of[y->id].stays && c->of[y->id].is_read && c->of[y->id].is_knowable == knowable) add_end(c, y);
}

static qn_port port_of(const qn_graph *model, const qn_value *value) {
    for (size_t i = 0; i < model->outputs.count; i++)
        if (model->outputs.port[i].value == value) return model->outputs.port[i];
    return (qn_port){0};
}

static bool is_never_needed(const qn_node *node) { return (void)node, false; }

static void drop_label_input(qn_graph *body) {
    qn_ports *inputs = &body->inputs;
    size_t kept = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        qn_value *input = inputs->port[i].value;
        input->is_input = input->uses || !holds_labels(body, input);
        if (input->is_input) inputs->port[kept++] = inputs->port[i];
    }
    inputs->count = kept;
    qn_graph_drop_dead(body);
}

static qn_status split(const cutting *c) {
    qn_graph *body = c->graph, *tail = NULL;
    for (size_t i = 0; qn_property_get(body->header.metadata, qn_tail_key(i).text); i++)
        qn_property_set(body, &body->header.metadata, qn_tail_key(i).text, NULL);
    QN_TRY(qn_graph_clone(&tail, body));
    qn_graph_clear_outputs(body);
    body->tail = tail;
    for (size_t i = 0; i < c->end_count; i++) {
        qn_value *handed = qn_graph_find(tail, c->ends[i]->name);
        qn_node *producer = handed->producer;
        for (int slot = 0; slot < producer->output_count; slot++)
            if (producer->out[slot] == handed) qn_node_set_output(producer, slot, NULL);
        qn_port port = port_of(tail, handed);
        port.value = handed;
        qn_graph_add_input(tail, port);
        port.value = c->ends[i];
        qn_graph_add_output(body, port);
    }
    qn_graph_prune(tail, is_never_needed);
    qn_graph_drop_dead(body);
    if (!c->is_for_run) drop_label_input(body);
    return body->status == QN_OK ? tail->status : body->status;
}

static qn_status cut(qn_graph *graph, const qn_options *options, bool is_for_run) {
    const size_t count = (size_t)graph->value_count;
    cutting c = {.graph = graph,
                 .is_for_run = is_for_run,
                 .of = qn_graph_alloc(graph, count, sizeof(facts)),
                 .ends = qn_graph_alloc(graph, count, sizeof(qn_value *))};
    QN_TRY(graph->status);
    find_knowable(&c);
    QN_TRY(find_late_choices(&c));
    find_late_indices(&c);
    if (!c.has_tail) {
        if (qn_graph_check_supported(graph) != QN_OK) qn_graph_drop_dead(graph);
        return graph->status;
    }
    follow_record(&c);
    if (c.end_count == 0 && !is_for_run) QN_TRY(check_unknown(&c, options));
    if (!c.has_layer && !is_for_run) return QN_OK;
    if (c.end_count == 0) choose_body(&c);
    keep_ancestors(&c);
    find_values_read(&c);
    list_ends(&c);
    return split(&c);
}

qn_status qn_cut_tail(qn_graph *graph, const qn_options *options) { return cut(graph, options, false); }

qn_status qn_cut_tail_for_run(qn_graph *graph) { return cut(graph, NULL, true); }

qn_status qn_cut_tail_like(qn_graph *graph, const qn_graph *body) {
    if (!body->tail) return QN_OK;
    for (size_t i = 0; i < body->outputs.count; i++)
        qn_property_set(graph, &graph->header.metadata, qn_tail_key(i).text, body->outputs.port[i].value->name);
    return qn_cut_tail(graph, NULL);
}
