/* Quantized embeddings. A prepared model gathers rows from a table's FakeQuant. A file, and a compiled model, gather
 * the codes and dequantize only the rows that they read, which gives the same bits:
 *     y = Cast(Gather(codes, indices)) * Unsqueeze(Gather(scales, indices), -1)
 * A table in groups is exported by passes/quantize/pack_groups.h instead. */
#ifndef QN_PASSES_QUANTIZE_EMBEDDINGS_H
#define QN_PASSES_QUANTIZE_EMBEDDINGS_H

#include "passes/embedding.h"
#include "quant/target.h"

/* For a model whose layers have their quantizers. A tied table shares its layer's, and any other that is worth it gets
 * one of its own. An embedding that stays in float notes why. */
qn_status qn_quantize_embeddings(qn_graph *graph, const qn_target *target, const qn_options *options);

/* For a Gather of a constant's rows: why codes would not pay or would do harm, or NULL. It does not need shapes. */
const char *qn_why_table_stays_float(const qn_node *gather);
/* The rows of the model's longest table. */
int64_t qn_most_table_rows(const qn_graph *graph);
/* The width for a table of a model whose weights get `bits`. Few rows cost little, and each is read often, so a table
 * that is much shorter than the longest keeps 8. */
int qn_table_bits(const qn_value *table, int64_t most_rows, int bits);

/* Gives that spelling to each Gather of the rows of a Dequantize that has a scale for each row. Needs shapes. */
qn_status qn_gather_codes(qn_graph *graph);
/* The reverse, for a file: the Gather reads a DequantizeLinear of the whole table. */
qn_status qn_gather_dequantized(qn_graph *graph);

/* The two Gathers of that spelling. */
typedef struct qn_gathered_codes {
    qn_node *codes, *scales;
} qn_gathered_codes;

/* Whether the node is the Mul that ends it. */
bool qn_match_gathered_codes(qn_gathered_codes *out, const qn_node *node);
/* Whether the node is any part of it but the Gather of the codes. */
bool qn_dequantizes_rows(const qn_node *node);

#endif
