/* Decides where blocks lie in a few large buffers, before any of them exists. */
#ifndef QN_RUNTIME_ARENA_H
#define QN_RUNTIME_ARENA_H

#include "base/status.h"

typedef struct qn_block {
    size_t arena, offset, bytes;
} qn_block;

/* Beyond this many gaps the smallest is given up, so that planning stays linear in the number of blocks. */
enum { QN_MAX_GAPS = 256 };

/* Zero it, then set `limit`. */
typedef struct qn_arenas {
    size_t limit; /* the most that one arena may hold; 0 gives each block its own, of its exact size */
    size_t *size, count, capacity;
    qn_block *gaps;
    size_t gap_count, gap_capacity;
} qn_arenas;

/* Takes the smallest gap that fits, else grows an arena. */
qn_status qn_arenas_take(qn_block *out, qn_arenas *arenas, size_t bytes);
qn_status qn_arenas_give_back(qn_arenas *arenas, qn_block block);
void qn_arenas_release(qn_arenas *arenas);

#endif
