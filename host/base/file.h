/* Whole files. Every error names the path. */
#ifndef QN_BASE_FILE_H
#define QN_BASE_FILE_H

#include "base/status.h"

typedef struct qn_byte_span {
    const void *bytes;
    size_t size;
} qn_byte_span;

/* The caller frees *bytes with qn_free. A missing or unreadable file, a folder, or more than `limit` bytes is bad
 * input (QN_ERR_INVALID). */
qn_status qn_file_read(uint8_t **bytes, size_t *size, const char *path, size_t limit);
/* Writes a temporary file beside `path`, and puts it in its place once it is on the disk, so that a failure
 * leaves an earlier file whole. */
qn_status qn_file_write(const char *path, const void *bytes, size_t size);
/* The same for contents that `produce` gives piece by piece. A piece that is spilled is evicted once it is written. */
typedef struct qn_file_sink qn_file_sink;
void qn_file_put(qn_file_sink *sink, const void *bytes, size_t size);
qn_status qn_file_write_pieces(const char *path, void (*produce)(qn_file_sink *sink, const void *state),
                               const void *state);
/* Refuses (QN_ERR_INVALID) a path that qn_file_write could not create, before long work is spent on it. */
qn_status qn_file_check_writable(const char *path);
/* The status for an error of base/replacement.h in writing `path`, which may be 0. */
qn_status qn_file_write_status(int error, const char *path);

#endif
