/* A device's host threads, which run the kernels of cpu and gather batches. */
#ifndef QN_BASE_TEAM_H
#define QN_BASE_TEAM_H

#include "base/status.h"

typedef struct qn_team qn_team;
typedef void qn_task(void *context, int part);

/* Starts `threads` - 1 workers; whoever calls qn_team_run is the other thread. On failure *out is NULL. */
qn_status qn_team_create(qn_team **out, int threads);
void qn_team_destroy(qn_team *team);
/* The calling thread counts, and is all that a NULL team has. */
int qn_team_size(const qn_team *team);

/* Runs each of 1 to `threads` parts once, and returns when all are done. Parts must not wait for each other: any
 * number of them may run on the calling thread. One part needs no team. */
void qn_team_run(qn_team *team, int parts, qn_task *task, void *context);

/* Does one item, and must allow being repeated. `part` is below the number of parts, and on one thread at a time. */
typedef qn_status qn_item_task(const void *context, int item, int part);
/* Divides the items 0 to count - 1 among `parts` threads, as they become free. If any fails, all are done again alone,
 * so the failure reported is the first in order, with its message on the calling thread. */
qn_status qn_team_for_each(qn_team *team, int parts, int count, qn_item_task *task, const void *context);

#endif
