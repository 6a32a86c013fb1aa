/* What a job runs on, and how it tells the caller what is going on. */
#ifndef QN_SESSION_CONTEXT_H
#define QN_SESSION_CONTEXT_H

#include <stdatomic.h>

#include "session/ranks.h"

struct qn_context {
    qn_device *device;
    qn_listener *listener;
    void *user;
    qn_ranks *ranks;       /* NULL in a process that works alone */
    atomic_bool must_stop; /* until a job has stopped for it */
    double deadline;       /* by qn_seconds, after which the work at hand stops as if asked to; 0 for none */
    bool lacks_room;       /* the running job has failed to fit a plan in the device's memory */
};

/* Whether any rank has been asked to stop. */
qn_status qn_context_poll_stop(bool *stops, const qn_context *context);

/* What the user must not miss, such as a fallback, goes through qn_device_note instead. */
void qn_note(const qn_context *context, const char *format, ...) QN_PRINTF(2);

typedef struct qn_progress {
    const qn_context *context;
    const char *stage, *unit;
    int64_t total;
    double started, last_told;
    int64_t done_before; /* by an earlier run */
} qn_progress;

qn_progress qn_progress_begin(const qn_context *context, const char *stage, const char *unit, int64_t total);
/* Tells the listener a few times a second, and at the end. `loss` may be NaN. */
void qn_progress_update(qn_progress *progress, int64_t done, double loss);

#endif
