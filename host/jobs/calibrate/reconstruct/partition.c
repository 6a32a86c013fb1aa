#include "jobs/calibrate/reconstruct/partition.h"

#include "ops/branches.h"

enum { LEAST_LAYERS = 2, MOST_LAYERS = 8, NOWHERE = -1 };

/* Places count the nodes in their order. */
typedef struct lifetime {
    bool follows_samples; /* and not from constants and shapes alone */
    int born, last_read;
    int latest_layer; /* the place of the last one that it follows from */
} lifetime;

typedef struct partition {
    qn_graph *model;
    qn_partition_rule rule;
    qn_branches branches;
    lifetime *of; /* by id */
    qn_node **at; /* by place */
    int count;
} partition;

static bool is_layer(const partition *p, const qn_node *node) {
    return p->rule.is_layer(node) && p->of[node->out[0]->id].follows_samples &&
           !qn_branch_of_node(&p->branches, node)->owner;
}

static void trace_node(partition *p, qn_node *node) {
    const int place = p->count++;
    lifetime made = {false, place, NOWHERE, NOWHERE};
    p->at[place] = node;
    for (int i = 0; i < node->input_count && !(node->out[0] && node->out[0]->data); i++) {
        if (!node->in[i]) continue;
        lifetime *read = &p->of[node->in[i]->id];
        read->last_read = place;
        made.follows_samples |= read->follows_samples;
        made.latest_layer = QN_MAX(made.latest_layer, read->latest_layer);
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->out[i]) p->of[node->out[i]->id] = made;
    if (node->out[0] && is_layer(p, node)) p->of[node->out[0]->id].latest_layer = place;
}

/* How many tensors that follow from layers cross a cut after that place; NOWHERE if it would cut a branch. */
static int width_after(const partition *p, int place) {
    int width = 0;
    QN_EACH_VALUE (value, p->model) {
        const lifetime *life = &p->of[value->id];
        if (!life->follows_samples || life->born > place || life->last_read <= place) continue;
        if (qn_branch_of(&p->branches, value)->owner) return NOWHERE;
        width += life->latest_layer != NOWHERE;
    }
    return width;
}

/* A place between two layers where the cut is no wider than that. */
static int find_cut(const partition *p, int earlier, int later, int most) {
    for (int i = 0; i < later - earlier; i++) {
        const int place = p->rule.cuts_early ? earlier + i : later - 1 - i;
        const int width = width_after(p, place);
        if (width != NOWHERE && width <= most) return place;
    }
    return NOWHERE;
}

static bool is_result(const partition *p, const qn_value *value, int start, int end) {
    const lifetime *life = &p->of[value->id];
    return life->follows_samples && life->born >= start && life->born <= end &&
           (life->last_read > end || value->is_output);
}

static bool is_target(const partition *p, const qn_value *value, int start) {
    return value->type == QN_F32 && p->of[value->id].latest_layer >= start;
}

static bool is_spent(const partition *p, const qn_value *value, int start, int end) {
    const lifetime *life = &p->of[value->id];
    if (!life->follows_samples || life->last_read > end) return false;
    return life->born < start ? life->last_read >= start : is_result(p, value, start, end);
}

static qn_model_block *make_block(const partition *p, int start, int end, int layers) {
    qn_graph *model = p->model;
    size_t results = 0, spent = 0;
    QN_EACH_VALUE (value, model) results += is_result(p, value, start, end), spent += is_spent(p, value, start, end);
    qn_model_block *block = qn_graph_alloc(model, 1, sizeof *block);
    const qn_model_block lists = {.first = p->at[start],
                                  .layers = qn_graph_alloc(model, (size_t)layers, sizeof(qn_node *)),
                                  .results = qn_graph_alloc(model, results, sizeof(qn_value *)),
                                  .spent = qn_graph_alloc(model, spent, sizeof(qn_value *))};
    if (model->status != QN_OK) return NULL;
    *block = lists;
    for (int place = start; place <= end; place++)
        if (is_layer(p, p->at[place])) block->layers[block->layer_count++] = p->at[place];
    QN_EACH_VALUE (value, model)
        if (is_result(p, value, start, end) && is_target(p, value, start))
            block->results[block->target_count++] = value;
    block->result_count = block->target_count;
    QN_EACH_VALUE (value, model) {
        if (is_result(p, value, start, end) && !is_target(p, value, start))
            block->results[block->result_count++] = value;
        if (is_spent(p, value, start, end)) block->spent[block->spent_count++] = value;
    }
    return block;
}

/* What follows the last layer's own quantizer has nothing to reconstruct. */
static int end_of_layer(const partition *p, int place) {
    const qn_node *reader = qn_value_sole_reader(p->at[place]->out[0]);
    return reader && reader->op == &qn_op_fake_quant ? p->of[reader->out[0]->id].born : place;
}

qn_status qn_partition_model(qn_model_block **first, qn_graph *model, qn_partition_rule rule) {
    partition p = {
        .model = model, .rule = rule, .of = qn_graph_alloc(model, (size_t)model->value_count, sizeof(lifetime))};
    size_t nodes = 0;
    int start = 0, layers = 0, previous = NOWHERE;
    *first = NULL;
    QN_EACH_NODE (node, model) nodes++;
    p.at = qn_graph_alloc(model, nodes, sizeof(qn_node *));
    QN_TRY(model->status);
    QN_TRY(qn_find_branches(&p.branches, &model->pool, model, QN_READERS_BEFORE_OUTPUTS));
    QN_EACH_VALUE (value, model) p.of[value->id] = (lifetime){value->is_input, NOWHERE, NOWHERE, NOWHERE};
    QN_EACH_NODE (node, model) trace_node(&p, node);
    for (int place = 0; place < p.count; place++) {
        if (!is_layer(&p, p.at[place])) continue;
        const int most = layers < MOST_LAYERS ? 1 : INT32_MAX;
        const int end = layers < LEAST_LAYERS ? NOWHERE : find_cut(&p, previous, place, most);
        if (end != NOWHERE) {
            *first = make_block(&p, start, end, layers);
            QN_TRY(model->status);
            first = &(*first)->next;
            start = end + 1;
            layers = 0;
        }
        layers++;
        previous = place;
    }
    if (layers > 0) *first = make_block(&p, start, end_of_layer(&p, previous), layers);
    return model->status;
}
