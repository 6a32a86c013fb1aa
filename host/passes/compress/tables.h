/* What compression does about embedding tables and heads. Each of these comes after qn_compression_begin. */
#ifndef QN_PASSES_COMPRESS_TABLES_H
#define QN_PASSES_COMPRESS_TABLES_H

#include "base/options.h"
#include "passes/embedding.h"

/* Ties the tables, and leaves each head's outlier channels to a product in float: see passes/quantize/head.h. */
qn_status qn_compression_tie_and_split(qn_graph *graph, const qn_options *options);

/* The width of each constant's codes, by the ids that the values have now. */
typedef struct qn_compressed_widths {
    const bool *is_wide;
    int count, bits;
} qn_compressed_widths;

/* Heads and short tables keep 8 bits. The memory is the graph's. */
qn_status qn_choose_compressed_widths(qn_compressed_widths *out, qn_graph *graph, const qn_options *options);
int qn_compressed_bits(const qn_compressed_widths *widths, const qn_value *weights);

/* Why the readers of these weights, or of their Transpose if they are a table, want floats; or NULL. */
const char *qn_why_left_alone(const qn_value *weights, const qn_options *options);

#endif
