#include "passes/tokens/ports.h"

#include <string.h>

#include "ops/contrib/packed_weights.h"
#include "passes/match.h"

static bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

/* What a decoder has cached of its encoder's result cannot start empty. */
static bool is_cache(const qn_port *input) {
    int open_axes = 0;
    for (int d = 1; d < input->shape.rank; d++) open_axes += input->shape.dim[d] < 0;
    return starts_with(input->value->name, "past") && !strstr(input->value->name, "encoder") && open_axes == 1 &&
           input->shape.rank > 2;
}

/* A mask of floats may be one that is added to the scores, in which 0 marks a real token. */
qn_token_role qn_token_role_of(const qn_port *input) {
    static const struct {
        const char *name;
        qn_token_role role;
    } roles[] = {{"input_ids", QN_TOKEN_IDS},
                 {"attention_mask", QN_ATTENTION_MASK},
                 {"input_mask", QN_ATTENTION_MASK},
                 {"position_ids", QN_POSITIONS},
                 {"token_type_ids", QN_TOKEN_TYPES}};
    if (!input->has_shape) return QN_OTHER_INPUT;
    if (qn_type_is_float(input->type)) return is_cache(input) ? QN_CACHE : QN_OTHER_INPUT;
    for (int i = 0; input->shape.rank == 2 && i < QN_COUNTOF(roles); i++)
        if (strcmp(input->value->name, roles[i].name) == 0) return roles[i].role;
    return QN_OTHER_INPUT;
}

const qn_port *qn_token_input(const qn_graph *graph, qn_token_role role) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (qn_token_role_of(&graph->inputs.port[i]) == role) return &graph->inputs.port[i];
    return NULL;
}

bool qn_is_cache_output(const qn_graph *graph, const qn_value *output) {
    return starts_with(output->name, "present") && qn_token_input(graph, QN_TOKEN_IDS);
}

/* Whether it hands on its input 0, at most rounded or in another shape. */
static bool hands_on(const qn_node *node) {
    const qn_op *op = node->op;
    return op && (op->flags & (QN_OP_MOVES_CODES | QN_OP_QUANTIZATION) || op->lower == qn_op_reshape.lower ||
                  op == &qn_op_cast);
}

static bool comes_from_layer(const qn_value *value) {
    for (const qn_node *node = value->producer; node; node = value->producer) {
        const bool adds_bias = node->op == &qn_op_add && QN_MIN(node->in[0]->shape.rank, node->in[1]->shape.rank) == 1;
        if (!adds_bias && !hands_on(node))
            return node->op == &qn_op_matmul || node->op == &qn_op_gemm || node->op == &qn_op_matmul_nbits ||
                   node->op == &qn_op_log_softmax ||
                   qn_match(node->out[0], QN_MADE_BY(mul, QN_MADE_BY(cast, QN_MADE_BY(matmul_integer, NULL))));
        value = node->in[adds_bias && node->in[0]->shape.rank == 1];
    }
    return false;
}

bool qn_scores_tokens(const qn_graph *graph) {
    const qn_value *y = graph->outputs.port[0].value;
    if (!qn_token_input(graph, QN_TOKEN_IDS) || !qn_type_is_float(y->type) || y->shape.rank != 3 || y->shape.dim[2] < 2)
        return false;
    return strcmp(y->name, "logits") == 0 ||
           (!strstr(y->name, "hidden") && !strstr(y->name, "embed") && comes_from_layer(y));
}

static int64_t rows_indexed_by(const qn_value *ids) {
    QN_EACH_USE (use, ids) {
        const qn_node *node = use->node;
        if ((node->op == &qn_op_gather || node->op == &qn_op_gather_block_quantized) && use->slot == 1)
            return node->in[0]->shape.dim[0];
        const int64_t rows = use->slot == 0 && hands_on(node) && node->out[0] ? rows_indexed_by(node->out[0]) : 0;
        if (rows) return rows;
    }
    return 0;
}

int64_t qn_vocabulary_size(const qn_graph *graph) {
    const qn_port *ids = qn_token_input(graph, QN_TOKEN_IDS);
    return ids ? rows_indexed_by(ids->value) : 0;
}
