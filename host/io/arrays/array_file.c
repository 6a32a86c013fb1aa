/* Opening a file of arrays: telling its format, and unpacking gzip. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "io/arrays/array_formats.h"

enum { GZIP_BUFFER_BYTES = 256 * 1024 };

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

static bool has_magic(const uint8_t *start) {
    return qn_idx_has_magic(start) || qn_npy_has_magic(start) || qn_npz_has_magic(start) ||
           memcmp(start, "\x1F\x8B\x08", 3) == 0;
}

bool qn_arrays_recognize(const uint8_t *start, uint64_t file_bytes) {
    return has_magic(start) || qn_data_bin_starts_so(start, file_bytes);
}

static qn_status open_in_place(qn_seekable *out, uint64_t *start, const qn_array_stream *stream) {
    *start = 0;
    return qn_seekable_open(out, stream->path);
}

static qn_status detect_format(qn_array_format *format, gzFile file) {
    uint8_t start[QN_FILE_START_BYTES] = {0};
    size_t got = 0;
    QN_TRY(read_file(&got, file, start, sizeof start));
    if (got == 0) return qn_fail(QN_ERR_INVALID, "the file is empty");
    if (qn_idx_has_magic(start))
        *format = QN_FORMAT_IDX;
    else if (qn_npy_has_magic(start))
        *format = QN_FORMAT_NPY;
    else if (qn_npz_has_magic(start) && gzdirect(file))
        *format = QN_FORMAT_NPZ;
    else if (!gzdirect(file))
        return qn_fail(QN_ERR_INVALID, "it is gzipped, but not IDX or .npy; unpack any other kind of data first");
    else
        return qn_fail(QN_ERR_INVALID, "not an IDX, .npy or .npz file");
    return gzrewind(file) == 0 ? QN_OK : qn_fail(QN_ERR_SYSTEM, "cannot rewind: %s", strerror(errno));
}

static qn_status read_open_file(qn_arrays *out, qn_array_format *format, gzFile file, const char *path, uint64_t size,
                                qn_array_budget *budget) {
    gzbuffer(file, GZIP_BUFFER_BYTES);
    const bool plain = gzdirect(file);
    QN_TRY(detect_format(format, file));
    if (*format == QN_FORMAT_NPZ) return qn_npz_read(out, path, size, budget);
    qn_array_stream stream = {.read = read_file,
                              .open_in_place = plain ? open_in_place : NULL,
                              .handle = file,
                              .path = path,
                              .left = plain ? size : size * QN_DEFLATE_MAX_RATIO,
                              .left_is_exact = plain};
    qn_array_layout layout = {0};
    QN_TRY(*format == QN_FORMAT_IDX ? qn_idx_read_header(&layout, &stream) : qn_npy_read_header(&layout, &stream));
    return qn_array_stream_values(out, "", &stream, &layout, budget);
}

static qn_status read_start(uint8_t *start, const char *path, uint64_t size) {
    qn_seekable file;
    QN_TRY(qn_seekable_open(&file, path));
    const qn_status status = file.read(&file, start, QN_MIN(size, QN_FILE_START_BYTES), 0);
    qn_seekable_close(&file);
    return status;
}

static qn_status open_arrays(qn_arrays *out, qn_array_format *format, const char *path, qn_array_budget *budget) {
    struct stat info;
    if (stat(path, &info) != 0) return qn_fail(QN_ERR_INVALID, "cannot open: %s", strerror(errno));
    if (!S_ISREG(info.st_mode))
        return qn_fail(QN_ERR_INVALID, "is %s", S_ISDIR(info.st_mode) ? "a folder, not a file" : "not a regular file");
    const uint64_t size = (uint64_t)info.st_size;
    uint8_t start[QN_FILE_START_BYTES] = {0};
    QN_TRY(read_start(start, path, size));
    if (qn_safetensors_starts_so(start)) { /* as may data.bin, by chance */
        *format = QN_FORMAT_SAFETENSORS;
        const qn_status status = qn_safetensors_read(out, path, start, size, budget);
        if (status != QN_ERR_INVALID || !qn_data_bin_fits(start, size)) return status;
        qn_arrays_release(out);
    }
    /* A count of samples may look like a magic number, so one that suits the size comes first. */
    *format = QN_FORMAT_DATA_BIN;
    if (qn_data_bin_starts_so(start, size) && (qn_data_bin_fits(start, size) || !has_magic(start)))
        return qn_data_bin_read(out, path, start, size, budget);
    gzFile file = gzopen(path, "rbe");
    if (!file) return qn_fail(QN_ERR_INVALID, "cannot open: %s", strerror(errno));
    const qn_status status = read_open_file(out, format, file, path, size, budget);
    gzclose(file);
    return status;
}

qn_status qn_arrays_open(qn_arrays *out, qn_array_format *format, const char *path, qn_array_budget budget) {
    *out = (qn_arrays){0};
    qn_array_format detected = QN_FORMAT_IDX;
    const qn_status status = open_arrays(out, &detected, path, &budget);
    if (status != QN_OK) {
        qn_arrays_release(out);
        return qn_fail_in(status, "%s", path);
    }
    if (format) *format = detected;
    return QN_OK;
}
