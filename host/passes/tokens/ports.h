/* What the inputs and outputs of a text model are for. Exporters agree on their names, which are Hugging Face's. */
#ifndef QN_PASSES_TOKENS_PORTS_H
#define QN_PASSES_TOKENS_PORTS_H

#include "graph/graph.h"

typedef enum qn_token_role {
    QN_OTHER_INPUT,
    QN_TOKEN_IDS,      /* [N, T] */
    QN_ATTENTION_MASK, /* [N, T], after any columns for the cache; 0 at padding */
    QN_POSITIONS,      /* [N, T] */
    QN_TOKEN_TYPES,    /* [N, T] */
    QN_CACHE           /* keys or values of earlier tokens, along its one open axis after the batch */
} qn_token_role;

qn_token_role qn_token_role_of(const qn_port *input);
/* The first input with that role, or NULL. */
const qn_port *qn_token_input(const qn_graph *graph, qn_token_role role);
/* Whether the output is what a later run takes as its cache. */
bool qn_is_cache_output(const qn_graph *graph, const qn_value *output);
/* Whether the first output holds logits for each token, as [N, T, classes], and no embeddings. Needs shapes. */
bool qn_scores_tokens(const qn_graph *graph);
/* How many ids the model has embeddings for, or 0 if that is not plain. Needs shapes. */
int64_t qn_vocabulary_size(const qn_graph *graph);

#endif
