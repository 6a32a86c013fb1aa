/* The temporary file that is to take a path's place. It needs nothing else of the library, so that the program can
 * check its outputs by the same rule. Errors are errno values. */
#ifndef QN_BASE_REPLACEMENT_H
#define QN_BASE_REPLACEMENT_H

#include <limits.h>

typedef struct qn_replacement {
    char path[PATH_MAX];
    int file;
} qn_replacement;

/* Creates it beside `path`, with the permissions of the file that is there. Refuses a file that is read-only, and
 * anything but a regular file: a rename would also replace a device node or a pipe. */
int qn_replacement_open(qn_replacement *out, const char *path);
/* Syncs it, renames it and syncs the folder. After a failure it is gone, and `path` is whole, old or new. */
int qn_replacement_commit(qn_replacement *replacement, const char *path);
void qn_replacement_discard(qn_replacement *replacement);

/* Opens one and discards it. */
int qn_replacement_try(const char *path);
const char *qn_replacement_error(int error);

#endif
