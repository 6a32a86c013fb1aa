/* Reading a program's tensors without copying them, where the device's memory is the host's. */
#ifndef QN_JOBS_VERIFY_VIEWS_H
#define QN_JOBS_VERIFY_VIEWS_H

#include "session/program.h"

/* Zero it first, and free `room` whatever happens. */
typedef struct qn_view {
    char *values;
    char *room; /* holds them if they are a copy */
    size_t room_bytes;
} qn_view;

/* Shows a value of the program's own graph in that layout, for as long as the plan keeps it. */
qn_status qn_view_value(qn_view *view, const qn_program *program, const qn_value *value, qn_layout layout);
/* Sees to it that the plan has what was written to a view in the value's own layout. */
qn_status qn_view_write_back(const qn_view *view, const qn_program *program, const qn_value *value);

/* Gives `program` the batch that `loaded` has, without reading and decoding it again if their inputs are alike. */
qn_status qn_share_batch(qn_program *program, const qn_program *loaded, qn_view *view);

#endif
