/* Which elements of a text model's outputs are padding, in the batch that a program has loaded. */
#ifndef QN_SESSION_PADDING_H
#define QN_SESSION_PADDING_H

#include "passes/tokens/trace.h"

struct qn_program;

typedef struct qn_padding {
    bool has_any;           /* the rest is only set if so */
    bool *is_padding;       /* for each id */
    qn_token_place *places; /* by the ids of the values of the program's graph */
    void *mask;
    size_t flag_capacity, place_capacity, mask_capacity;
} qn_padding;

/* Reads the attention mask of program->rows, if there is one. */
qn_status qn_padding_load(struct qn_program *program);
void qn_padding_release(qn_padding *padding);

/* `element` counts through a value of the program's graph, in row-major order. */
bool qn_is_padding(const qn_padding *padding, const qn_value *value, int64_t element);
/* The value's elements come in runs of this length, each of which is all padding or has none. */
int64_t qn_padding_run(const qn_padding *padding, const qn_value *value);

#endif
