/* The compression passes, in order. */
#include "passes/compress/compress.h"

#include <inttypes.h>

#include "passes/compress/common.h"
#include "passes/compress/tables.h"
#include "quant/groups.h"
#include "quant/target.h"

static qn_status compress_floats(qn_outcomes *outcomes, qn_graph *graph, const qn_options *options) {
    const qn_target *target = NULL;
    QN_TRY(qn_target_find(&target, qn_option_text(options, "target")));
    QN_TRY(qn_compression_begin(graph));
    QN_TRY(qn_compression_tie_and_split(graph, options));
    if (target->features & QN_FEATURE_WEIGHT_ONLY && qn_is_packed_group_size(qn_option_int(options, "group-size")) &&
        qn_model_type(options, QN_F32) == QN_F32)
        QN_TRY(qn_compress_to_packed(outcomes, graph, options));
    return qn_compress_float_weights(outcomes, graph, options);
}

qn_status qn_compress(qn_outcomes *outcomes, qn_graph *graph, const qn_options *options) {
    const int64_t bits = qn_option_int_or(options, "weight-bits", 0);
    if (bits && bits != 8 && bits != 4)
        return qn_fail(QN_ERR_UNSUPPORTED, "weight-bits is 8 or 4 for compress, not %" PRId64, bits);
    if (!bits && qn_option_given(options, "group-size")) return qn_fail(QN_ERR_INVALID, "group-size needs weight-bits");
    QN_TRY(qn_compression_check_skip(graph, options));
    const qn_target *target = NULL;
    for (int i = 0; (target = qn_target_at(i)); i++)
        if (target->compress_quantizers) QN_TRY(target->compress_quantizers(outcomes, graph, options));
    QN_TRY(qn_fold_uncompressed(graph));
    if (bits) QN_TRY(compress_floats(outcomes, graph, options));
    for (int i = 0; (target = qn_target_at(i)); i++)
        if (target->finish_compression) QN_TRY(target->finish_compression(graph));
    QN_TRY(qn_fold_uncompressed(graph));
    return qn_optimize_zero_points(graph);
}
