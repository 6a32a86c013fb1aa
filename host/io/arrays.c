/* Lists of named arrays, and telling which format a file of arrays has. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/memory.h"
#include "io/array_formats.h"

enum { GZIP_BUFFER_BYTES = 256 * 1024 };

qn_status qn_arrays_add(qn_arrays *arrays, const char *name, const qn_tensor *tensor) {
    if (qn_arrays_find(arrays, name)) return qn_fail(QN_ERR_INVALID, "there are two arrays named \"%s\"", name);
    QN_TRY(qn_reserve(&arrays->item, &arrays->capacity, arrays->count + 1, sizeof *arrays->item));
    char *copy = qn_copy_text(name);
    if (!copy) return QN_ERR_NO_MEMORY;
    arrays->item[arrays->count++] = (qn_named_array){copy, qn_tensor_share(tensor)};
    return QN_OK;
}

const qn_tensor *qn_arrays_find(const qn_arrays *arrays, const char *name) {
    for (size_t i = 0; i < arrays->count; i++)
        if (strcmp(arrays->item[i].name, name) == 0) return arrays->item[i].tensor;
    return NULL;
}

void qn_arrays_release(qn_arrays *arrays) {
    for (size_t i = 0; i < arrays->count; i++) {
        qn_free(arrays->item[i].name);
        qn_tensor_destroy(arrays->item[i].tensor);
    }
    qn_free(arrays->item);
    *arrays = (qn_arrays){0};
}

/* zlib reads a file that is not gzipped as it is. */
static qn_status read_file(size_t *got, void *file, void *to, size_t size) {
    const int count = gzread(file, to, (unsigned)size);
    int code = Z_OK;
    gzerror(file, &code);
    if (code == Z_ERRNO) return qn_fail(QN_ERR_SYSTEM, "cannot read: %s", strerror(errno));
    if (code == Z_MEM_ERROR) return qn_fail_no_memory();
    if (code == Z_BUF_ERROR) return qn_fail(QN_ERR_INVALID, "the gzip data is truncated");
    if (code != Z_OK || count < 0) return qn_fail(QN_ERR_INVALID, "the gzip data is damaged");
    *got = (size_t)count;
    return QN_OK;
}

bool qn_arrays_have_magic(const uint8_t *start) {
    return qn_idx_has_magic(start) || qn_npy_has_magic(start) || qn_npz_has_magic(start) ||
           memcmp(start, "\x1F\x8B", 2) == 0;
}

static qn_status detect_format(qn_array_format *format, gzFile file) {
    uint8_t start[QN_ARRAY_MAGIC_BYTES] = {0};
    size_t got = 0;
    QN_TRY(read_file(&got, file, start, sizeof start));
    if (got == 0) return qn_fail(QN_ERR_INVALID, "the file is empty");
    if (qn_idx_has_magic(start))
        *format = QN_FORMAT_IDX;
    else if (qn_npy_has_magic(start))
        *format = QN_FORMAT_NPY;
    else if (qn_npz_has_magic(start) && gzdirect(file))
        *format = QN_FORMAT_NPZ;
    else
        return qn_fail(QN_ERR_INVALID, "not an IDX, .npy or .npz file");
    return gzrewind(file) == 0 ? QN_OK : qn_fail(QN_ERR_SYSTEM, "cannot rewind: %s", strerror(errno));
}

static qn_status read_open_file(qn_arrays *out, qn_array_format *format, gzFile file, const char *path, uint64_t size) {
    gzbuffer(file, GZIP_BUFFER_BYTES);
    const bool plain = gzdirect(file);
    QN_TRY(detect_format(format, file));
    if (*format == QN_FORMAT_NPZ) return qn_npz_read(out, path, size);
    qn_array_stream stream = {read_file, file, plain ? size : size * QN_DEFLATE_MAX_RATIO, plain};
    qn_tensor *tensor = NULL;
    QN_TRY(*format == QN_FORMAT_IDX ? qn_idx_read(&tensor, &stream) : qn_npy_read(&tensor, &stream));
    const qn_status status = qn_arrays_add(out, "", tensor);
    qn_tensor_destroy(tensor);
    return status;
}

qn_status qn_arrays_read(qn_arrays *out, qn_array_format *format, const char *path) {
    *out = (qn_arrays){0};
    struct stat info;
    const bool found = stat(path, &info) == 0;
    if (found && !S_ISREG(info.st_mode))
        return qn_fail(QN_ERR_INVALID, "%s: is %s", path,
                       S_ISDIR(info.st_mode) ? "a folder, not a file" : "not a regular file");
    gzFile file = found ? gzopen(path, "rbe") : NULL;
    if (!file) return qn_fail(QN_ERR_INVALID, "%s: cannot open: %s", path, strerror(errno));
    qn_array_format detected = QN_FORMAT_IDX;
    const qn_status status = read_open_file(out, &detected, file, path, (uint64_t)info.st_size);
    gzclose(file);
    if (status != QN_OK) {
        qn_arrays_release(out);
        return qn_fail_in(status, "%s", path);
    }
    if (format) *format = detected;
    return QN_OK;
}
