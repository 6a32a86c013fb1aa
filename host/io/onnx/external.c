#define _XOPEN_SOURCE 700 /* NOLINT(bugprone-reserved-identifier): for realpath */
#include "io/onnx/external.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/parse.h"
#include "base/path.h"
#include "base/spill.h"
#include "io/onnx/onnx.h"

#define DATA_SUFFIX ".data"
enum { CHECKSUM_DIGITS = 16, NAME_TAIL = CHECKSUM_DIGITS + sizeof DATA_SUFFIX - 1 };

/* The path of `name` in the model's folder, with every link followed. */
static qn_status resolve(char out[PATH_MAX], const char *model_path, const char *name) {
    char joined[PATH_MAX];
    if (snprintf(joined, sizeof joined, "%.*s%s", qn_path_folder_length(model_path), model_path, name) >= PATH_MAX)
        return qn_fail(QN_ERR_INVALID, "its path is too long");
    return realpath(joined, out) ? QN_OK : qn_fail(QN_ERR_INVALID, "cannot open: %s", strerror(errno));
}

static qn_status open_inside_folder(int *file, const char *model_path, const char *location) {
    char folder[PATH_MAX], path[PATH_MAX];
    if (location[0] == '/' || qn_path_climbs(location))
        return qn_fail(QN_ERR_INVALID, "it lies outside the model's folder");
    QN_TRY(resolve(folder, model_path, "."));
    QN_TRY(resolve(path, model_path, location));
    const size_t length = strlen(folder);
    if (length > 1 && (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/')))
        return qn_fail(QN_ERR_INVALID, "a link leads outside the model's folder; copy the file there");
    *file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW); /* a pipe must not make it wait */
    return *file >= 0 ? QN_OK : qn_fail(QN_ERR_INVALID, "cannot open: %s", strerror(errno));
}

/* Leaves *out alone for an absent entry. */
static qn_status parse_size(int64_t *out, const char *key, const char *text) {
    const char *end = text ? qn_parse_int(out, text) : "";
    return end && !*end && *out >= 0 ? QN_OK : qn_fail(QN_ERR_INVALID, "its %s '%s' is not a size", key, text);
}

static qn_status read_exactly(int file, char *to, int64_t offset, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t got = pread(file, to + done, (size_t)(bytes - done), (off_t)(offset + done));
        if (got == 0) return qn_fail(QN_ERR_INVALID, "it shrank while it was read");
        if (got < 0 && errno != EINTR) return qn_fail(QN_ERR_SYSTEM, "cannot read: %s", strerror(errno));
        if (got > 0) done += got;
    }
    return QN_OK;
}

static qn_status read_from(qn_tensor **out, int file, qn_external_place place, const qn_tensor *form) {
    const int64_t bytes = (int64_t)qn_tensor_file_bytes(form);
    int64_t offset = 0, length = bytes;
    struct stat info;
    QN_TRY(parse_size(&offset, "offset", place.offset));
    QN_TRY(parse_size(&length, "length", place.length));
    if (length != bytes)
        return qn_fail(QN_ERR_INVALID, "its length is %" PRId64 ", but %s %s takes %" PRId64 " bytes", length,
                       qn_type_name(form->type), qn_shape_text(&form->shape).text, bytes);
    if (fstat(file, &info) != 0 || !S_ISREG(info.st_mode)) return qn_fail(QN_ERR_INVALID, "not a regular file");
    if (offset > info.st_size - bytes)
        return qn_fail(QN_ERR_INVALID, "%" PRId64 " bytes from %" PRId64 " reach past its end, at %" PRId64, bytes,
                       offset, (int64_t)info.st_size);
    QN_TRY(qn_tensor_zeros(out, form->type, &form->shape));
    return read_exactly(file, (*out)->values, offset, bytes);
}

qn_status qn_external_read(qn_tensor **out, const char *model_path, qn_external_place place, qn_type type,
                           const qn_shape *shape) {
    int file = -1;
    *out = NULL;
    if (!place.location || !place.location[0]) return qn_fail(QN_ERR_INVALID, "its external data has no location");
    qn_status status = open_inside_folder(&file, model_path, place.location);
    if (status == QN_OK) status = read_from(out, file, place, &(qn_tensor){type, *shape, NULL});
    if (file >= 0) close(file);
    if (status == QN_OK) return QN_OK;
    qn_tensor_destroy(*out);
    *out = NULL;
    return qn_fail_in(status, "external data '%s'", place.location);
}

static bool is_data_name(const char *name, const char *model_name) {
    const size_t stem = strlen(model_name);
    return strncmp(name, model_name, stem) == 0 && name[stem] == '.' &&
           strspn(name + stem + 1, "0123456789abcdef") == CHECKSUM_DIGITS &&
           strcmp(name + stem + 1 + CHECKSUM_DIGITS, DATA_SUFFIX) == 0;
}

bool qn_external_is_named_after(const char *path, const char *model_path) {
    char folder[PATH_MAX], models_folder[PATH_MAX];
    return is_data_name(qn_path_name(path), qn_path_name(model_path)) && resolve(folder, path, ".") == QN_OK &&
           resolve(models_folder, model_path, ".") == QN_OK && strcmp(folder, models_folder) == 0;
}

/* Usually no data file lies beside an earlier model, and then that model need not be read to find its data. */
static bool may_have_data(const char *model_path) {
    char path[PATH_MAX];
    DIR *folder = resolve(path, model_path, ".") == QN_OK ? opendir(path) : NULL;
    bool found = false;
    for (const struct dirent *entry = NULL; folder && !found && (entry = readdir(folder));)
        found = is_data_name(entry->d_name, qn_path_name(model_path));
    if (folder) closedir(folder);
    return found;
}

typedef struct earlier_search {
    qn_external_earlier *found;
    const char *model_path, *successor;
} earlier_search;

static qn_status note_earlier(const char *path, const void *state) {
    const earlier_search *search = state;
    char twin[PATH_MAX];
    if (!qn_external_is_named_after(path, search->model_path)) return QN_OK;
    if (search->successor && resolve(twin, search->successor, qn_path_name(path)) == QN_OK) return QN_OK;
    return qn_path_format(search->found->path, "%s", path);
}

qn_status qn_external_find_earlier(qn_external_earlier *out, const char *model_path, const char *successor) {
    struct stat info;
    out->path[0] = '\0';
    /* Replacing a symbolic link leaves the model that it leads to, which still needs its data. */
    if (lstat(model_path, &info) != 0 || !S_ISREG(info.st_mode) || info.st_nlink > 1) return QN_OK;
    if (!may_have_data(model_path)) return QN_OK;
    return qn_onnx_each_external_file(model_path, note_earlier, &(earlier_search){out, model_path, successor});
}

void qn_external_drop_earlier(const qn_external_earlier *earlier, bool model_was_replaced) {
    if (earlier->path[0] && model_was_replaced) unlink(earlier->path);
}

typedef struct piece_list {
    const qn_byte_span *item;
    size_t count;
} piece_list;

static void put_pieces(qn_file_sink *sink, const void *state) {
    const piece_list *pieces = state;
    for (size_t i = 0; i < pieces->count; i++) qn_file_put(sink, pieces->item[i].bytes, pieces->item[i].size);
}

static uint64_t checksum_of(piece_list pieces) {
    uLong crc = 0, adler = 1;
    for (const qn_byte_span *piece = pieces.item; piece < pieces.item + pieces.count; piece++) {
        crc = crc32_z(crc, piece->bytes, piece->size);
        adler = adler32_z(adler, piece->bytes, piece->size);
        qn_evict(piece->bytes, piece->size);
    }
    return (uint64_t)crc << 32 | adler;
}

qn_status qn_external_write(qn_external_file *file, const char *model_path, const qn_byte_span *pieces, size_t count) {
    const piece_list list = {pieces, count};
    const size_t room = strlen(model_path) + NAME_TAIL + 2;
    QN_TRY(qn_file_check_writable(model_path));
    QN_TRY(qn_external_find_earlier(&file->earlier, model_path, NULL));
    file->path = qn_alloc(room, 1);
    if (!file->path) return QN_ERR_NO_MEMORY;
    snprintf(file->path, room, "%s.%016" PRIx64 DATA_SUFFIX, model_path, checksum_of(list));
    file->name = qn_path_name(file->path);
    file->is_new = access(file->path, F_OK) != 0;
    return qn_file_write_pieces(file->path, put_pieces, &list);
}

void qn_external_finish(qn_external_file *file, bool model_was_replaced) {
    if (file->path && strcmp(file->name, qn_path_name(file->earlier.path)) != 0)
        qn_external_drop_earlier(&file->earlier, model_was_replaced);
    if (file->path && !model_was_replaced && file->is_new) unlink(file->path);
    qn_free(file->path);
    *file = (qn_external_file){0};
}
