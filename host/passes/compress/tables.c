#include "passes/compress/tables.h"

#include "passes/canonicalize/ties.h"
#include "passes/compress/common.h"
#include "passes/quantize/embeddings.h"
#include "passes/quantize/head.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/widths.h"
#include "quant/stage.h"

/* Gives their contents to the tables and weights that are stored in half precision. */
static qn_status see_through_casts(const qn_graph *graph) {
    QN_EACH_NODE (node, graph) {
        if (node->op == &qn_op_gather) QN_TRY(qn_see_through_cast(node->in[QN_IN_TABLE]));
        if (node->op == &qn_op_matmul || node->op == &qn_op_gemm) QN_TRY(qn_see_through_cast(node->in[1]));
    }
    return QN_OK;
}

qn_status qn_compression_tie_and_split(qn_graph *graph, const qn_options *options) {
    QN_TRY(see_through_casts(graph));
    QN_TRY(qn_tie_tables(graph));
    qn_graph_drop_dead(graph);
    if (qn_property_get(graph->header.metadata, QN_KEY_HEAD_OUTLIERS)) return QN_OK;
    QN_EACH_NODE (node, graph) {
        const qn_value *w = qn_head_weights(node);
        int channels = 0;
        if (w && w->type == QN_F32 && !qn_why_left_alone(w, options))
            QN_TRY(qn_split_by_rule(&channels, node, options));
    }
    return QN_OK;
}

qn_status qn_choose_compressed_widths(qn_compressed_widths *out, qn_graph *graph, const qn_options *options) {
    bool *is_wide = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof(bool));
    *out = (qn_compressed_widths){is_wide, graph->value_count, (int)qn_option_int(options, "weight-bits")};
    QN_TRY(graph->status);
    QN_TRY(see_through_casts(graph));
    const int64_t most_rows = qn_most_table_rows(graph);
    QN_EACH_NODE (node, graph) {
        const qn_value *table = qn_embedding_table(node), *head = qn_head_weights(node);
        if (table && qn_table_bits(table, most_rows, out->bits) > out->bits) is_wide[table->id] = true;
        if (head && !qn_option_is(options, "wide-head", "false")) is_wide[head->id] = true;
    }
    return QN_OK;
}

int qn_compressed_bits(const qn_compressed_widths *widths, const qn_value *weights) {
    return weights->id < widths->count && widths->is_wide[weights->id] ? QN_FULL_WIDTH : widths->bits;
}

const char *qn_why_left_alone(const qn_value *weights, const qn_options *options) {
    const char *of_table = NULL;
    bool is_tied = false;
    QN_EACH_USE (use, weights) {
        const qn_node *node = use->node;
        const char *reason = qn_compression_skips(node, options) ? "it is skipped" : NULL;
        if (!reason && use->slot == 1) reason = qn_property_get(node->metadata, QN_KEY_WHY_FLOAT);
        if (!reason && qn_transposed_table(node->out[0])) reason = qn_why_left_alone(node->out[0], options);
        if (reason) return reason;
        is_tied |= node->op != &qn_op_gather;
        if (!of_table && qn_embedding_table(node) == weights) of_table = qn_why_table_stays_float(node);
    }
    return is_tied ? NULL : of_table;
}
