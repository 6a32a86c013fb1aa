/* Embeddings are the Gathers that read rows of a matrix of parameters, their table, at indices that are no constants.
 * A table is tied if a layer has it as its weights too. In a prepared model it may lie behind a FakeQuant, which then
 * serves both. Nothing here needs shapes. */
#ifndef QN_PASSES_EMBEDDING_H
#define QN_PASSES_EMBEDDING_H

#include "ops/ops.h"

enum { QN_IN_TABLE, QN_IN_INDICES };

/* Whether it is a Gather of a matrix's rows, at whatever indices. */
bool qn_gathers_rows(const qn_node *node, const qn_value *matrix);
/* The node's float table, from behind its quantizer if it has one; NULL unless the node is an embedding. */
qn_value *qn_embedding_table(const qn_node *node);
/* `value` may be NULL. */
bool qn_is_embedding_table(const qn_value *value);
/* The table that the value is the Transpose of, or NULL. */
qn_value *qn_transposed_table(const qn_value *value);
/* Whether folding the node would store a table, or some of its columns, a second time, and so untie them. */
bool qn_restates_table(const qn_node *node);

#endif
