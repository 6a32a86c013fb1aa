/* Which token of which sample each element of a tensor belongs to. The trace starts at the ids and follows them through
 * the graph, since sizes alone would confuse 64 tokens with 64 channels. */
#ifndef QN_PASSES_TOKENS_TRACE_H
#define QN_PASSES_TOKENS_TRACE_H

#include "passes/tokens/ports.h"

/* An attention score belongs to two tokens: its query's, and its key's. */
typedef enum qn_token_index { QN_OF_SAMPLE, QN_OF_TOKEN, QN_OF_KEY, QN_TOKEN_INDICES } qn_token_index;

/* Element i, in row-major order, has the index (i / stride) % count. Without a token, all are 0. */
typedef struct qn_token_place {
    int64_t stride[QN_TOKEN_INDICES], count[QN_TOKEN_INDICES];
} qn_token_place;

static inline bool qn_place_has(const qn_token_place *place, qn_token_index which) { return place->stride[which] > 0; }

/* Where the element's token, or its key, is among the ids of the batch. */
static inline int64_t qn_token_at(const qn_token_place *place, qn_token_index which, int64_t element) {
    const int64_t sample =
        qn_place_has(place, QN_OF_SAMPLE) ? element / place->stride[QN_OF_SAMPLE] % place->count[QN_OF_SAMPLE] : 0;
    return sample * place->count[which] + element / place->stride[which] % place->count[which];
}

/* The axis of that shape along which the index runs, or -1 if it is spread over several. */
int qn_axis_of_index(const qn_token_place *place, qn_token_index which, const qn_shape *shape);
/* The attention mask, if the graph has ids too and their shapes agree. Else NULL. */
const qn_value *qn_mask_of_tokens(const qn_graph *graph);
/* For a graph with shapes and such a mask: fills in a place for each value, by its id. */
void qn_trace_tokens(qn_token_place *places, const qn_graph *graph);

#endif
