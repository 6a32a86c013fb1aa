/* Compiling calls to a chain, which kernels/chain_program.h describes. Calls become nodes over values (chain_calls.c),
 * nodes get cells and places (chain_program.c), and a search finds how many calls of a sequence go together (chain.c).
 *
 * A chain gives the bits that its calls give alone. For exact kernels that follows from their contracts. A reduction
 * that a chain can take always runs as one, and the order of its sums depends only on its own shape and alignment. */
#ifndef QN_GPU_CHAIN_H
#define QN_GPU_CHAIN_H

#include "device/describe.h"
#include "gpu/script.h"

/* Lowers the first of the calls, and those after it that make a chain with it. Returns how many that was. */
size_t qn_gpu_lower_chain(qn_script *script, const qn_call *const *calls, size_t count);
/* Lowers one call as a chain, if it can be one. */
bool qn_gpu_lower_as_chain(qn_script *script, const qn_call *call);

typedef enum qn_link_kind {
    QN_LINK_WORDS,  /* four bytes for each position */
    QN_LINK_BYTES,  /* one */
    QN_LINK_ROWS,   /* a float for each row */
    QN_LINK_SCALAR, /* one float */
    QN_LINK_WHOLE   /* an array that steps address on their own, such as a table */
} qn_link_kind;

/* A value that a chain reads or computes. They are numbered from 1, and 0 stands for none. */
typedef struct qn_link {
    qn_link_kind kind;
    qn_mem_region region; /* no buffer for one that exists only within the chain */
    int walk;             /* where in the region each position lies: 0 is dense, and the others count from 1 */
    int source;           /* the value that holds its bits: itself, unless it is a copy */
    bool is_computed;
    bool is_spent, is_needed; /* the second overrules the first, which leaves a computed value unstored */
} qn_link;

enum { QN_NODE_PLACES = 6, QN_CHAIN_NODES = 48, QN_CHAIN_LINKS = 80 };

/* A step, with values in place of its cells and places. */
typedef struct qn_chain_node {
    qn_chain_step step;
    int in, out; /* the accumulator, before and after; `out` is 0 if the step leaves it as it was */
    int operand;
    int a, b;    /* cells that it reads */
    int y, mask; /* and writes */
    int place[QN_NODE_PLACES], places;
} qn_chain_node;

typedef struct qn_chain {
    size_t count;            /* of positions */
    size_t length;           /* of a row; 0 while nothing reduces */
    qn_index width;          /* what its reductions have when alone; 0 while nothing reduces */
    bool is_joined;          /* the last call reads what an earlier one computes */
    const qn_call *rounding; /* its one call with an epilogue, if any */
    int sum[QN_CHAIN_SUMS];
    float sum_factor;
    int result;                       /* what the last call wrote last */
    qn_walk walk[QN_CHAIN_WALKS + 1]; /* of one operand */
    qn_link link[QN_CHAIN_LINKS];
    qn_chain_node node[QN_CHAIN_NODES];
    int walks, links, nodes;
} qn_chain;

/* Appends a call to a chain, which starts as zeros. After a refusal the chain is of no more use. */
bool qn_chain_add(qn_chain *chain, const qn_gpu *gpu, const qn_call *call);
/* Has the chain store its `result` as bf16 too, or instead. */
bool qn_chain_add_narrowing(qn_chain *chain, bool needs_floats);
static inline bool qn_link_is_stored(const qn_link *link) {
    return link->is_computed && link->region.start.buffer &&
           (!link->is_spent || link->is_needed || link->kind == QN_LINK_WHOLE);
}

typedef struct qn_compiled_chain {
    qn_entry entry;
    qn_chain_program program;
    qn_mem place[QN_CHAIN_PLACES + 1]; /* those of the sums, the ranges and the bf16 are still to be filled in */
    int bf16_place;
} qn_compiled_chain;

/* Fails if the chain needs more than the kernel has, or if one thread might overwrite what another has yet to read. */
bool qn_chain_compile(qn_compiled_chain *out, const qn_chain *chain);

#endif
