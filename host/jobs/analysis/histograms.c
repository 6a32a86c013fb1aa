/* What each activation holds in float, beside what its codes cover. */
#include <math.h>

#include "jobs/analysis/analysis.h"
#include "jobs/calibrate/statistics.h"
#include "passes/quantize/quantizers.h"

enum { BINS_SHOWN = 64 };

typedef struct summary {
    int64_t counts[BINS_SHOWN];
    double clipped;
} summary;

static summary summarize(const qn_distribution *seen, double low, double high) {
    const double span = (double)seen->range.high - seen->range.low;
    double total = (double)seen->counts[QN_HISTOGRAM_SIDE];
    summary s = {{0}, 0};
    for (int bin = 0; bin < QN_HISTOGRAM_BINS; bin++) {
        if (bin == QN_HISTOGRAM_SIDE || seen->counts[bin] == 0) continue;
        const double value = qn_bin_centre(seen, bin);
        s.counts[(int)fmin(fmax((value - seen->range.low) / span * BINS_SHOWN, 0), BINS_SHOWN - 1)] +=
            seen->counts[bin];
        total += (double)seen->counts[bin];
        if (value < low || value > high) s.clipped += (double)seen->counts[bin];
    }
    s.clipped /= fmax(total, 1);
    return s;
}

static qn_status describe(json_t *tensors, double *clipped, const qn_node *node, const qn_distribution *seen) {
    const qn_quantizer quantizer = qn_quantizer_get(node);
    const double scale = qn_tensor_get(node->in[QN_IN_SCALE]->data, 0),
                 zero = qn_tensor_get(node->in[QN_IN_ZERO]->data, 0);
    const double low = (quantizer.bounds.qmin - zero) * scale, high = (quantizer.bounds.qmax - zero) * scale;
    const summary s = summarize(seen, low - scale / 2, high + scale / 2);
    json_t *entry =
        json_pack("{s:o, s:i, s:o, s:o, s:o, s:o, s:o, s:[], s:I}", "name", qn_json_text(node->out[0]->name), "bits",
                  qn_quantizer_bits(&quantizer), "least", qn_json_real(seen->range.low), "greatest",
                  qn_json_real(seen->range.high), "low", qn_json_real(low), "high", qn_json_real(high), "clipped",
                  qn_json_real(s.clipped), "counts", "zeros", (json_int_t)seen->counts[QN_HISTOGRAM_SIDE]);
    QN_TRY(qn_json_append(tensors, entry));
    for (int i = 0; i < BINS_SHOWN; i++)
        QN_TRY(qn_json_append(json_object_get(entry, "counts"), json_integer(s.counts[i])));
    *clipped = s.clipped;
    return QN_OK;
}

/* Another tool's quantizers have no range to fill. */
static void add_missing_ranges(qn_graph *graph) {
    QN_EACH_NODE (node, graph) {
        if (node->op != &qn_op_fake_quant || node->in[QN_IN_X]->data || qn_has_own_range(qn_range_holder(node)))
            continue;
        if (qn_quantizer_get(node).axis == QN_PER_TENSOR && node->in[QN_IN_ZERO] && node->in[QN_IN_SCALE]->data)
            qn_node_set_input(
                node, QN_IN_RANGE,
                qn_graph_add_array(graph, node->out[0]->name, ".range", QN_F32, (qn_shape){1, {2}}, NULL));
    }
}

static qn_status list(json_t *tensors, double *clipped, qn_activation_list *all, qn_graph *copy, const qn_job *job,
                      const qn_owners *o) {
    add_missing_ranges(copy);
    QN_TRY(qn_find_ranges(all, job, copy));
    QN_TRY(qn_count_values(all, job, copy, false));
    for (const qn_activation *activation = all->item; activation < all->item + all->count; activation++) {
        const qn_value *value = qn_graph_find(o->graph, activation->name);
        const int owner = o->of_value[value->id];
        double fraction = 0;
        QN_TRY(describe(tensors, &fraction, value->producer, &activation->seen));
        if (owner != QN_NO_LAYER) clipped[owner] = fmax(clipped[owner], fraction);
    }
    return QN_OK;
}

qn_status qn_list_histograms(json_t *tensors, double *clipped, const qn_job *job, const qn_owners *owners) {
    qn_graph *copy = NULL;
    qn_activation_list all = {0};
    qn_status status = qn_graph_clone(&copy, owners->graph);
    if (status == QN_OK) status = list(tensors, clipped, &all, copy, job, owners);
    qn_free(all.item);
    qn_graph_destroy(copy);
    return status;
}
