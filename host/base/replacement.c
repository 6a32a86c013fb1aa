#include "base/replacement.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_TRIES = 100, PERMISSIONS = 0777, EMPTY_PATH = -1, NOT_REGULAR = -2 };

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* Not mkstemp, whose files ignore the umask. */
static int create_beside(qn_replacement *out, const char *path, mode_t mode) {
    static atomic_uint serial;
    for (int attempt = 0; attempt < NAME_TRIES; attempt++) {
        if (snprintf(out->path, sizeof out->path, "%.*s.quench-%ld-%u.tmp", folder_length(path), path, (long)getpid(),
                     atomic_fetch_add(&serial, 1)) >= (int)sizeof out->path)
            return ENAMETOOLONG;
        out->file = open(out->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (out->file >= 0) return 0;
        if (errno != EEXIST) break;
    }
    return errno;
}

int qn_replacement_open(qn_replacement *out, const char *path) {
    struct stat earlier;
    *out = (qn_replacement){.file = -1};
    if (!*path) return EMPTY_PATH;
    if (stat(path, &earlier) != 0) return errno == ENOENT ? create_beside(out, path, 0666) : errno;
    if (!S_ISREG(earlier.st_mode)) return S_ISDIR(earlier.st_mode) ? EISDIR : NOT_REGULAR;
    if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0) return errno;
    const int error = create_beside(out, path, earlier.st_mode & PERMISSIONS);
    if (!error) fchmod(out->file, earlier.st_mode & PERMISSIONS); /* past the umask, where the file system has modes */
    return error;
}

/* Without this a power cut could undo the rename. Some folders cannot be read, and some file systems cannot sync one.
 */
static int sync_folder_of(const char *path) {
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%.*s.", folder_length(path), path);
    const int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return 0;
    const bool has_failed = fsync(folder) != 0 && (errno == EIO || errno == ENOSPC || errno == EDQUOT);
    const int error = has_failed ? errno : 0;
    close(folder);
    return error;
}

int qn_replacement_commit(qn_replacement *replacement, const char *path) {
    int error = fsync(replacement->file) == 0 ? 0 : errno;
    if (close(replacement->file) != 0 && !error) error = errno;
    if (!error && rename(replacement->path, path) != 0) error = errno;
    if (!error) return sync_folder_of(path);
    unlink(replacement->path);
    return error;
}

void qn_replacement_discard(qn_replacement *replacement) {
    close(replacement->file);
    unlink(replacement->path);
}

int qn_replacement_try(const char *path) {
    qn_replacement replacement;
    const int error = qn_replacement_open(&replacement, path);
    if (!error) qn_replacement_discard(&replacement);
    return error;
}

const char *qn_replacement_error(int error) {
    if (error == EMPTY_PATH) return "the path is empty";
    if (error == NOT_REGULAR) return "it is not a regular file";
    return error == EISDIR ? "it is a folder" : strerror(error);
}
