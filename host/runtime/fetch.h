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
/* Before and after the host reads a value. */
qn_status qn_fetch_value(qn_fetcher *fetcher, const qn_value *value);
void qn_let_value_go(const qn_fetcher *fetcher, const qn_value *value);

#endif
