#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/replacement.h"
#include "base/spill.h"

enum { PIPE_CHUNK_BYTES = 64 * 1024, SINK_BYTES = 16 * 1024 };

/* A full or failing disk is the system's fault; anything else is a bad path. */
static qn_status fail_with(int code, const char *action, const char *path) {
    const bool system = code == ENOSPC || code == EDQUOT || code == EIO || code == EFBIG || code == EMFILE ||
                        code == ENFILE || code == ENOMEM;
    return qn_fail(system ? QN_ERR_SYSTEM : QN_ERR_INVALID, "%s: cannot %s: %s", path, action,
                   qn_replacement_error(code));
}

static qn_status fail_too_large(const char *path, size_t limit) {
    return qn_fail(QN_ERR_INVALID, "%s: the file is larger than the limit of %zu bytes", path, limit);
}

/* Reads to the end, not to the size that stat gave, because a pipe has none. */
static qn_status read_to_end(uint8_t **bytes, size_t *size, int file, const char *path, size_t limit) {
    struct stat info;
    if (fstat(file, &info) != 0) return fail_with(errno, "read", path);
    if (S_ISDIR(info.st_mode)) return qn_fail(QN_ERR_INVALID, "%s: is a folder, not a file", path);
    if ((uintmax_t)info.st_size > limit) return fail_too_large(path, limit);
    const size_t first_room = info.st_size > 0 ? (size_t)info.st_size + 1 : PIPE_CHUNK_BYTES;
    for (size_t capacity = 0;;) {
        const qn_status status = qn_reserve(bytes, &capacity, QN_MAX(first_room, *size + 1), 1);
        if (status != QN_OK) return qn_fail_in(status, "%s", path);
        const ssize_t got = read(file, *bytes + *size, capacity - *size);
        if (got == 0) return QN_OK;
        if (got < 0 && errno != EINTR) return fail_with(errno, "read", path);
        if (got > 0) *size += (size_t)got;
        if (*size > limit) return fail_too_large(path, limit);
    }
}

qn_status qn_file_read(uint8_t **bytes, size_t *size, const char *path, size_t limit) {
    *bytes = NULL;
    *size = 0;
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return fail_with(errno, "open", path);
    const qn_status status = read_to_end(bytes, size, file, path, limit);
    close(file);
    if (status != QN_OK) {
        qn_free(*bytes);
        *bytes = NULL;
        *size = 0;
    }
    return status;
}

static int write_all(int file, const uint8_t *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(file, bytes + done, size - done);
        if (written < 0 && errno != EINTR) return errno;
        if (written > 0) done += (size_t)written;
    }
    return 0;
}

struct qn_file_sink {
    int file, error;
    size_t used;
    uint8_t waiting[SINK_BYTES];
};

static void flush(qn_file_sink *sink) {
    if (!sink->error) sink->error = write_all(sink->file, sink->waiting, sink->used);
    sink->used = 0;
}

void qn_file_put(qn_file_sink *sink, const void *bytes, size_t size) {
    if (size > SINK_BYTES - sink->used) flush(sink);
    if (size > SINK_BYTES) {
        if (!sink->error) sink->error = write_all(sink->file, bytes, size);
        qn_evict(bytes, size);
    } else if (size > 0) {
        memcpy(sink->waiting + sink->used, bytes, size);
        sink->used += size;
    }
}

qn_status qn_file_write_pieces(const char *path, void (*produce)(qn_file_sink *sink, const void *state),
                               const void *state) {
    qn_replacement replacement;
    const int error = qn_replacement_open(&replacement, path);
    if (error) return fail_with(error, "write", path);
    qn_file_sink sink = {.file = replacement.file};
    produce(&sink, state);
    flush(&sink);
    if (sink.error) qn_replacement_discard(&replacement);
    return qn_file_write_status(sink.error ? sink.error : qn_replacement_commit(&replacement, path), path);
}

static void put_whole(qn_file_sink *sink, const void *state) {
    const qn_byte_span *whole = state;
    qn_file_put(sink, whole->bytes, whole->size);
}

qn_status qn_file_write(const char *path, const void *bytes, size_t size) {
    return qn_file_write_pieces(path, put_whole, &(qn_byte_span){bytes, size});
}

qn_status qn_file_check_writable(const char *path) { return qn_file_write_status(qn_replacement_try(path), path); }

qn_status qn_file_write_status(int error, const char *path) { return error ? fail_with(error, "write", path) : QN_OK; }
