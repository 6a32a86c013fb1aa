/* A table that is also a product's weights is one parameter, however the exporter wrote it. */
#ifndef QN_PASSES_CANONICALIZE_TIES_H
#define QN_PASSES_CANONICALIZE_TIES_H

#include "passes/embedding.h"

/* Makes each embedding, and each product whose constant weights equal a table or its transpose, read that table's one
 * initializer, if need be through a Transpose. The copies are left without readers. Does not need shapes. */
qn_status qn_tie_tables(qn_graph *graph);
/* Folds those Transposes, for a target whose layers must have their weights as they are stored. Needs shapes. */
qn_status qn_untie_transposed_tables(qn_graph *graph);

#endif
