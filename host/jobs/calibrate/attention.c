#include "jobs/calibrate/attention.h"

#include "passes/quantize/quantizers.h"
#include "passes/tokens/weights.h"
#include "quant/stage.h"

/* The root mean square of the change in a row's sum, as a fraction of the sum's. */
#define MOST_CHANGE 0.05

enum { CHANGE, SUM, PARTS };

typedef struct attention {
    const qn_node *quantizer;    /* of its weights */
    const qn_value *rows[PARTS]; /* in the graph that runs */
    double squares[PARTS];
} attention;

typedef struct survey {
    qn_program program;
    attention *item;
    size_t count;
} survey;

/* Weights are known by their range, and not by a Softmax, which exporters follow with masks and guards. */
static const qn_node *quantizer_of_weights(const qn_node *product) {
    const qn_node *node = product->op == &qn_op_matmul ? qn_value_made_by(product->in[0], &qn_op_fake_quant) : NULL;
    if (!node || product->in[0]->shape.rank < 2 || !qn_can_bypass(node)) return NULL;
    node = qn_range_holder(node);
    if (!qn_has_own_range(node)) return NULL;
    const qn_tensor *range = node->in[QN_IN_RANGE]->data;
    const qn_bounds bounds = qn_quantizer_get(node).bounds;
    const qn_shape *shape = &product->in[0]->shape, *own = &node->out[0]->shape;
    const int64_t keys = shape->dim[shape->rank - 1];
    const bool is_fraction =
        qn_tensor_get(range, 1) <= 1 && (qn_quantizer_get(node).is_signed || qn_tensor_get(range, 0) == 0);
    return is_fraction && (double)keys > bounds.qmax - bounds.qmin && own->dim[own->rank - 1] == keys ? node : NULL;
}

static void emit_rows(attention *a, qn_graph *graph) {
    static const int64_t last[] = {-1};
    qn_value *y = qn_graph_find(graph, a->quantizer->out[0]->name), *x = y->producer->in[QN_IN_X];
    const qn_cursor at = {graph, y->producer->next, y->name};
    qn_value *sum = qn_emit_reduce(at, &qn_op_reduce_sum, x, last, 1);
    qn_value *change = QN_EMIT(at, sub, qn_emit_reduce(at, &qn_op_reduce_sum, y, last, 1), sum);
    sum = qn_emit_zero_padding(at, sum);
    change = qn_emit_zero_padding(at, change);
    sum->is_kept = change->is_kept = true;
    a->rows[SUM] = sum;
    a->rows[CHANGE] = change;
}

static qn_status add_batch(void *state, int samples) {
    const survey *s = state;
    for (attention *a = s->item; a < s->item + s->count; a++) {
        for (int part = 0; part < PARTS; part++) {
            qn_tensor *rows = NULL;
            QN_TRY(qn_plan_read_tensor(&rows, s->program.plan, a->rows[part]));
            const int64_t count = qn_tensor_count(rows), batch = s->program.batch;
            for (int64_t i = 0; i < (rows->shape.dim[0] % batch ? count : count / batch * samples); i++)
                a->squares[part] += qn_tensor_get(rows, i) * qn_tensor_get(rows, i);
            qn_tensor_destroy(rows);
        }
    }
    return QN_OK;
}

static qn_status measure(survey *s, const qn_job *job, qn_graph *model) {
    int batch = 1;
    size_t products = 0;
    QN_TRY(qn_fit_model(model, &job->samples, &batch));
    QN_EACH_NODE (node, model) products += quantizer_of_weights(node) != NULL;
    if (!products) return QN_OK;
    if (!(s->item = qn_alloc(products, sizeof *s->item))) return QN_ERR_NO_MEMORY;
    QN_EACH_NODE (node, model) {
        const qn_node *quantizer = quantizer_of_weights(node);
        if (quantizer) s->item[s->count++].quantizer = quantizer;
    }
    QN_TRY(qn_job_begin_folded(&s->program, job, model));
    for (size_t i = 0; i < s->count; i++) emit_rows(&s->item[i], s->program.graph);
    QN_TRY(qn_program_plan(&s->program, job->context->device, (qn_compile_config){0}));
    QN_TRY(qn_job_each_batch(&s->program, job, "measuring attention", add_batch, s));
    for (size_t i = 0; i < s->count; i++)
        QN_TRY(qn_ranks_reduce(s->program.ranks, s->item[i].squares, PARTS, QN_SUM_F64));
    return QN_OK;
}

/* One that has absorbed a clamp leaves that behind. */
static void drop_quantizers(qn_graph *model, const qn_value *scale) {
    QN_EACH_NODE (node, model)
        if (node->op == &qn_op_fake_quant && node->in[QN_IN_SCALE] == scale) qn_bypass_quantizer(node);
}

qn_status qn_job_float_attention(int *products, const qn_job *job, qn_graph *model) {
    survey s = {0};
    const qn_status status = measure(&s, job, model);
    const qn_value **scales = qn_graph_alloc(model, s.count, sizeof(qn_value *));
    *products = 0;
    for (const attention *a = s.item; status == QN_OK && scales && a < s.item + s.count; a++)
        if (a->squares[CHANGE] > MOST_CHANGE * MOST_CHANGE * a->squares[SUM])
            scales[(*products)++] = a->quantizer->in[QN_IN_SCALE];
    for (int i = 0; i < *products; i++) drop_quantizers(model, scales[i]);
    if (*products) qn_property_set(model, &model->header.metadata, QN_KEY_FLOAT_ATTENTION, "true");
    QN_EACH_NODE (node, model)
        if (*products && node->op == &qn_op_identity) qn_bypass_identity(node);
    qn_graph_drop_dead(model);
    qn_program_release(&s.program);
    qn_free(s.item);
    return status == QN_OK ? model->status : status;
}
