/* The threads of a cpu device. */
#ifndef QN_CPU_TEAM_H
#define QN_CPU_TEAM_H

#include "base/status.h"

typedef struct qn_cpu_team qn_cpu_team;
typedef void qn_cpu_task(void *context, int part);

/* Starts `threads` - 1 workers; whoever calls qn_cpu_team_run is the other thread. On failure *out is NULL. */
qn_status qn_cpu_team_create(qn_cpu_team **out, int threads);
void qn_cpu_team_destroy(qn_cpu_team *team);

/* Runs each of 1 to `threads` parts once, and returns when all are done. Parts must not wait for each other: any
 * number of them may run on the calling thread. */
void qn_cpu_team_run(qn_cpu_team *team, int parts, qn_cpu_task *task, void *context);

#endif
