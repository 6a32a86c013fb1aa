#include "jobs/analysis/owners.h"

#include "passes/layer.h"
#include "passes/quantize/quantizers.h"
#include "quant/stage.h"

static bool is_quantized(const qn_value *value) { return qn_value_made_by(value, &qn_op_fake_quant) != NULL; }

static bool is_owner(const qn_node *node, const qn_target *target) {
    const qn_role role = qn_target_role(target, qn_kind_of(node));
    return (role == QN_ROLE_LAYER || role == QN_ROLE_HEAD || role == QN_ROLE_PRODUCT) && is_quantized(node->in[1]);
}

/* A quantizer of what is already quantized narrows it for the layer after it. */
static bool passes_owner_on(const qn_node *node, const qn_target *target) {
    if (node->op == &qn_op_fake_quant) return !(qn_has_own_range(node) && is_quantized(node->in[QN_IN_X]));
    return qn_target_role(target, qn_kind_of(node)) != QN_ROLE_FLOAT;
}

static void follow_results(qn_owners *o, const qn_target *target) {
    QN_EACH_NODE (node, o->graph) {
        int owner = QN_NO_LAYER;
        for (int i = 0; i < node->input_count && passes_owner_on(node, target); i++)
            if (node->in[i]) owner = QN_MAX(owner, o->of_value[node->in[i]->id]);
        if (is_owner(node, target)) {
            const qn_node *reader = qn_value_sole_reader(node->out[0]);
            const bool is_rounded = reader && reader->op == &qn_op_fake_quant;
            o->layer[owner = o->count++] = (qn_owner){node, (is_rounded ? reader : node)->out[0], 0};
        }
        if (node->out[0]) o->of_value[node->out[0]->id] = owner;
    }
}

static void claim_operands(const qn_owners *o) {
    QN_EACH_NODE_REVERSED (node, o->graph)
        for (int i = 0; node->out[0] && i < node->input_count; i++)
            if (node->in[i] && o->of_value[node->in[i]->id] == QN_NO_LAYER && node->op != &qn_op_shape)
                o->of_value[node->in[i]->id] = o->of_value[node->out[0]->id];
}

qn_status qn_find_owners(qn_owners *o, const qn_job *job, const qn_graph *prepared) {
    const qn_target *target = NULL;
    int batch = 1;
    QN_TRY(qn_target_of(&target, prepared));
    QN_TRY(qn_graph_clone(&o->graph, prepared));
    QN_TRY(qn_fit_model(o->graph, &job->samples, &batch));
    QN_TRY(qn_fold_batch_norm(o->graph));
    const size_t values = (size_t)o->graph->value_count;
    o->layer = qn_graph_alloc(o->graph, values, sizeof *o->layer);
    o->of_value = qn_graph_alloc(o->graph, values, sizeof(int));
    o->ranking = qn_graph_alloc(o->graph, values, sizeof(int));
    QN_TRY(o->graph->status);
    for (size_t id = 0; id < values; id++) o->of_value[id] = QN_NO_LAYER;
    follow_results(o, target);
    claim_operands(o);
    return QN_OK;
}

bool qn_reads_from(const qn_owners *o, int reader, int owner) {
    const qn_node *node = o->layer[reader].node;
    for (int i = 0; i < 2; i++) {
        const qn_value *x = node->in[i];
        if (is_quantized(x) && is_quantized(x->producer->in[QN_IN_X])) x = x->producer->in[QN_IN_X];
        if (reader != owner && o->of_value[x->id] == owner) return true;
    }
    return false;
}

/* A bias's scale comes from the layer before, so alone it would show that layer's faults. */
static bool stays(const qn_owners *o, const qn_node *quantizer, qn_variant variant, qn_layer_span layers) {
    const int owner = o->of_value[qn_graph_find(o->graph, quantizer->out[0]->name)->id];
    const bool is_owned = layers.first <= owner && owner < layers.end;
    return variant == QN_ALL_BUT_LAYERS ? !is_owned : is_owned && qn_quantizer_get(quantizer).type != QN_I32;
}

qn_status qn_make_variant(qn_graph **out, const qn_owners *owners, qn_variant variant, qn_layer_span layers) {
    QN_TRY(qn_graph_clone(out, owners->graph));
    QN_EACH_NODE (node, *out)
        if (qn_can_bypass(node) && !stays(owners, node, variant, layers)) qn_bypass_quantizer(node);
    return (*out)->status;
}
