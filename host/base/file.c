#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

enum { PIPE_CHUNK_BYTES = 64 * 1024, TEMPORARY_NAME_BYTES = 48, TEMPORARY_NAME_TRIES = 100 };

/* A full or failing disk is the system's fault; anything else is a bad path. */
static qn_status fail_with_errno(const char *action, const char *path) {
    const int code = errno;
    const bool system = code == ENOSPC || code == EDQUOT || code == EIO || code == EFBIG || code == EMFILE ||
                        code == ENFILE || code == ENOMEM;
    return qn_fail(system ? QN_ERR_SYSTEM : QN_ERR_INVALID, "%s: cannot %s: %s", path, action, strerror(code));
}

static qn_status fail_too_large(const char *path, size_t limit) {
    return qn_fail(QN_ERR_INVALID, "%s: the file is larger than the limit of %zu bytes", path, limit);
}

/* Reads to the end, not to the size that stat gave, because a pipe has none. */
static qn_status read_to_end(uint8_t **bytes, size_t *size, int file, const char *path, size_t limit) {
    struct stat info;
    if (fstat(file, &info) != 0) return fail_with_errno("read", path);
    if (S_ISDIR(info.st_mode)) return qn_fail(QN_ERR_INVALID, "%s: is a folder, not a file", path);
    if ((uintmax_t)info.st_size > limit) return fail_too_large(path, limit);
    const size_t first_room = info.st_size > 0 ? (size_t)info.st_size + 1 : PIPE_CHUNK_BYTES;
    for (size_t capacity = 0;;) {
        const qn_status status = qn_reserve(bytes, &capacity, QN_MAX(first_room, *size + 1), 1);
        if (status != QN_OK) return qn_fail_in(status, "%s", path);
        const ssize_t got = read(file, *bytes + *size, capacity - *size);
        if (got == 0) return QN_OK;
        if (got < 0 && errno != EINTR) return fail_with_errno("read", path);
        if (got > 0) *size += (size_t)got;
        if (*size > limit) return fail_too_large(path, limit);
    }
}

qn_status qn_file_read(uint8_t **bytes, size_t *size, const char *path, size_t limit) {
    *bytes = NULL;
    *size = 0;
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return fail_with_errno("open", path);
    const qn_status status = read_to_end(bytes, size, file, path, limit);
    close(file);
    if (status != QN_OK) {
        qn_free(*bytes);
        *bytes = NULL;
        *size = 0;
    }
    return status;
}

typedef struct temporary_file {
    char *path;
    int file;
} temporary_file;

/* Only a regular file may be replaced: a rename would also replace a device node or a pipe. */
static qn_status check_replaceable(const char *path) {
    if (!*path) return qn_fail(QN_ERR_INVALID, "the output path is empty");
    struct stat info;
    if (stat(path, &info) != 0) return errno == ENOENT ? QN_OK : fail_with_errno("write", path);
    if (S_ISREG(info.st_mode)) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "%s: cannot write: it is %s", path,
                   S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
}

/* Not mkstemp, whose files ignore the umask. On success the caller closes the file and frees its path. */
static qn_status create_beside(temporary_file *out, const char *path) {
    static atomic_uint serial;
    QN_TRY(check_replaceable(path));
    const char *slash = strrchr(path, '/');
    const size_t folder_length = slash ? (size_t)(slash - path) + 1 : 0;
    char *name = qn_alloc(folder_length + TEMPORARY_NAME_BYTES, 1);
    if (!name) return QN_ERR_NO_MEMORY;
    memcpy(name, path, folder_length);
    for (int attempt = 0; attempt < TEMPORARY_NAME_TRIES; attempt++) {
        snprintf(name + folder_length, TEMPORARY_NAME_BYTES, ".quench-%ld-%u.tmp", (long)getpid(),
                 atomic_fetch_add(&serial, 1));
        *out = (temporary_file){name, open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
        if (out->file >= 0) return QN_OK;
        if (errno != EEXIST) break;
    }
    const qn_status status = fail_with_errno("write", path);
    qn_free(name);
    return status;
}

static bool write_all(int file, const uint8_t *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(file, bytes + done, size - done);
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) done += (size_t)written;
    }
    return true;
}

qn_status qn_file_write(const char *path, const void *bytes, size_t size) {
    temporary_file temporary;
    QN_TRY(create_beside(&temporary, path));
    qn_status status = QN_OK;
    if (!write_all(temporary.file, bytes, size) || fsync(temporary.file) != 0) status = fail_with_errno("write", path);
    if (close(temporary.file) != 0 && status == QN_OK) status = fail_with_errno("write", path);
    if (status == QN_OK && rename(temporary.path, path) != 0) status = fail_with_errno("write", path);
    if (status != QN_OK) unlink(temporary.path);
    qn_free(temporary.path);
    return status;
}

qn_status qn_file_check_writable(const char *path) {
    temporary_file temporary;
    QN_TRY(create_beside(&temporary, path));
    close(temporary.file);
    unlink(temporary.path);
    qn_free(temporary.path);
    return QN_OK;
}
