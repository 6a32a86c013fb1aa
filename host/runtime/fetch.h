/* Bringing the transients of a plan (runtime/transients.c) into memory for one reader, and giving the memory back. With
 * anything else these functions have nothing to do. */
#ifndef QN_RUNTIME_FETCH_H
#define QN_RUNTIME_FETCH_H

#include "runtime/schedule.h"

/* Of a plan whose steps are prepared. */
typedef struct qn_fetcher {
    qn_device *device;
    const qn_schedule *schedule;
    qn_buffer *const *arenas;
    qn_buffer *workspace;
    uint64_t round; /* counts the readers so far */
} qn_fetcher;

/* Before and after a node's own steps. */
qn_status qn_fetch_inputs(qn_fetcher *fetcher, const qn_scheduled_node *reader);
void qn_let_inputs_go(const qn_fetcher *fetcher, const qn_scheduled_node *reader);
/* A plan with transients also gives back the memory of a large input that no later node reads. This tells whether the
 * node has one; the other must come right after its steps, before any of another node. */
bool qn_spends_large_input(const qn_schedule *schedule, const qn_scheduled_node *reader);
void qn_discard_spent_inputs(const qn_fetcher *fetcher, const qn_scheduled_node *reader);
/* Before and after the host reads a value. */
qn_status qn_fetch_value(qn_fetcher *fetcher, const qn_value *value);
void qn_let_value_go(const qn_fetcher *fetcher, const qn_value *value);
/* Gives back scratch memory on the host, if that is worth the time to clear it again. */
void qn_discard_if_large(qn_mem memory, size_t bytes);

#endif
