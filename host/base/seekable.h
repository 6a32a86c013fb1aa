/* Bytes that are read at any offset, and scratch files to hold them. Errors leave out the path. */
#ifndef QN_BASE_SEEKABLE_H
#define QN_BASE_SEEKABLE_H

#include "base/status.h"

/* A zeroed one is closed. */
typedef struct qn_seekable {
    /* Reads exactly `size` bytes. Several threads may call it at once. */
    qn_status (*read)(const struct qn_seekable *from, void *to, size_t size, uint64_t offset);
    void (*close)(const struct qn_seekable *self);
    int file;
} qn_seekable;

qn_status qn_seekable_open(qn_seekable *out, const char *path);
/* A file with no name, which goes when it is closed or the process ends. Refuses if the disk lacks `bytes`. */
qn_status qn_seekable_open_scratch(qn_seekable *out, uint64_t bytes);
qn_status qn_seekable_write(const qn_seekable *scratch, const void *from, size_t size, uint64_t offset);
void qn_seekable_close(qn_seekable *seekable);

#endif
