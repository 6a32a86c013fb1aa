#include "base/seekable.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/scratch.h"

static qn_status read_file(const qn_seekable *from, void *to, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(from->file, (char *)to + done, size - done, (off_t)(offset + done));
        if (got == 0) return qn_fail(QN_ERR_INVALID, "the file was truncated while it was in use");
        if (got < 0 && errno != EINTR) return qn_fail(QN_ERR_SYSTEM, "cannot read: %s", strerror(errno));
        if (got > 0) done += (size_t)got;
    }
    return QN_OK;
}

static void close_file(const qn_seekable *self) { close(self->file); }

qn_status qn_seekable_open(qn_seekable *out, const char *path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return qn_fail(QN_ERR_INVALID, "cannot open: %s", strerror(errno));
    *out = (qn_seekable){read_file, close_file, file};
    return QN_OK;
}

qn_status qn_seekable_open_scratch(qn_seekable *out, uint64_t bytes) {
    const char *folder = qn_scratch_root();
    struct statvfs disk;
    if (statvfs(folder, &disk) == 0 && bytes > (uint64_t)disk.f_bavail * disk.f_frsize)
        return qn_fail(QN_ERR_UNSUPPORTED,
                       "it needs a temporary file of %" PRIu64 " bytes, more than is free in %s; set TMPDIR", bytes,
                       folder);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/quench-XXXXXX", folder);
    const int file = mkstemp(path);
    if (file < 0) return qn_fail(QN_ERR_SYSTEM, "cannot make a temporary file in %s: %s", folder, strerror(errno));
    unlink(path);
    fcntl(file, F_SETFD, FD_CLOEXEC);
    *out = (qn_seekable){read_file, close_file, file};
    return QN_OK;
}

qn_status qn_seekable_write(const qn_seekable *scratch, const void *from, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        const ssize_t written = pwrite(scratch->file, (const char *)from + done, size - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return qn_fail(QN_ERR_SYSTEM, "cannot write a temporary file: %s", strerror(errno));
        if (written > 0) done += (size_t)written;
    }
    return QN_OK;
}

void qn_seekable_close(qn_seekable *seekable) {
    if (seekable->close) seekable->close(seekable);
    *seekable = (qn_seekable){0};
}
