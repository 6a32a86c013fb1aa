/* NumPy's .npz: a zip archive with a member NAME.npy for each array. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <zip.h>

#include "base/file.h"
#include "base/memory.h"
#include "io/arrays/array_formats.h"

#define SUFFIX ".npy"
/* 1 January 1980, the first day that zip can hold. Every member is dated so, to make the bytes repeatable. */
enum { DOS_EPOCH_DATE = 1 << 5 | 1 };

static const uint8_t empty_archive[22] = {'P', 'K', 5, 6};

bool qn_npz_has_magic(const uint8_t *start) {
    return memcmp(start, "PK\3\4", QN_ARRAY_MAGIC_BYTES) == 0 ||
           memcmp(start, empty_archive, QN_ARRAY_MAGIC_BYTES) == 0;
}

static qn_status fail_with(zip_error_t *error, const char *what) {
    if (zip_error_code_zip(error) == ZIP_ER_MEMORY) return qn_fail_no_memory();
    return qn_fail(QN_ERR_INVALID, "%s: %s", what, zip_error_strerror(error));
}

static qn_status read_member_bytes(size_t *got, void *member, void *to, size_t size) {
    const zip_int64_t count = zip_fread(member, to, size);
    if (count < 0) return fail_with(zip_file_get_error(member), "cannot unpack");
    *got = (size_t)count;
    return QN_OK;
}

/* The file was just read, and starts as an archive does. Which code a cut-off one gives depends on libzip's version. */
static qn_status open_archive(zip_t **out, const char *path) {
    int code = 0;
    *out = zip_open(path, ZIP_RDONLY, &code);
    if (*out) return QN_OK;
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const qn_status status = fail_with(&error, "the zip archive is truncated or damaged");
    zip_error_fini(&error);
    return status;
}

/* libzip does not say where a member lies, but leaves its file just after a byte that it has read. */
static qn_status locate_byte(uint64_t *offset, zip_file_t *member, FILE *file, uint64_t index) {
    uint8_t byte = 0;
    if (zip_fseek(member, (zip_int64_t)index, SEEK_SET) != 0 || zip_fread(member, &byte, 1) != 1)
        return fail_with(zip_file_get_error(member), "cannot seek");
    *offset = (uint64_t)ftello(file) - 1;
    return QN_OK;
}

/* Both ends are located, which would show it if libzip were to read ahead. */
static qn_status locate_member(uint64_t *start, zip_t *archive, FILE *file, const qn_array_stream *stream) {
    const uint64_t last = stream->position + stream->left - 1;
    uint64_t end = 0;
    zip_file_t *member = zip_fopen_index(archive, stream->member, 0);
    if (!member) return fail_with(zip_get_error(archive), "cannot unpack");
    qn_status status = locate_byte(start, member, file, 0);
    if (status == QN_OK) status = locate_byte(&end, member, file, last);
    zip_fclose(member);
    if (status != QN_OK || end == *start + last) return status;
    return qn_fail(QN_ERR_UNSUPPORTED, "libzip %s does not show where it lies; deflate it", zip_libzip_version());
}

/* Its bytes are then read from the archive's file itself, which several threads can do at once. */
static qn_status open_stored_member(qn_seekable *out, uint64_t *start, const qn_array_stream *stream) {
    QN_TRY(qn_seekable_open(out, stream->path));
    FILE *file = fopen(stream->path, "rbe");
    if (!file) return qn_fail(QN_ERR_INVALID, "cannot open: %s", strerror(errno));
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_filep_create(file, 0, -1, &error); /* which takes over the file */
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
    const qn_status status = archive ? locate_member(start, archive, file, stream) : fail_with(&error, "cannot unpack");
    if (archive)
        zip_discard(archive);
    else if (source)
        zip_source_free(source);
    else
        fclose(file);
    zip_error_fini(&error);
    return status;
}

typedef struct archive_reader {
    qn_arrays *out;
    zip_t *archive;
    const char *path;
    uint64_t file_bytes;
    qn_array_budget *budget;
} archive_reader;

static qn_status read_member(const archive_reader *r, const zip_stat_t *entry, const char *name) {
    const bool stored = entry->comp_method == ZIP_CM_STORE;
    if (!stored && entry->comp_method != ZIP_CM_DEFLATE)
        return qn_fail(QN_ERR_UNSUPPORTED, "compression method %d is not supported; store or deflate it",
                       entry->comp_method);
    if (entry->comp_size > r->file_bytes || entry->size > entry->comp_size * (stored ? 1 : QN_DEFLATE_MAX_RATIO))
        return qn_fail(QN_ERR_INVALID, "it claims more bytes than the archive can hold");
    zip_file_t *member = zip_fopen_index(r->archive, entry->index, 0);
    if (!member) return fail_with(zip_get_error(r->archive), "cannot unpack");
    qn_array_stream stream = {.read = read_member_bytes,
                              .open_in_place = stored ? open_stored_member : NULL,
                              .handle = member,
                              .path = r->path,
                              .member = entry->index,
                              .has_checksum = true,
                              .left = entry->size,
                              .left_is_exact = true};
    qn_array_layout layout = {0};
    qn_status status = qn_npy_read_header(&layout, &stream);
    if (status == QN_OK) status = qn_array_stream_values(r->out, name, &stream, &layout, r->budget);
    zip_fclose(member);
    return status;
}

static qn_status read_entry(const archive_reader *r, zip_uint64_t index) {
    zip_stat_t entry;
    if (zip_stat_index(r->archive, index, 0, &entry) != 0) return fail_with(zip_get_error(r->archive), "cannot unpack");
    const char *slash = strrchr(entry.name, '/');
    if (slash && !slash[1]) return QN_OK; /* a folder */
    char *name = qn_copy_text(entry.name);
    if (!name) return QN_ERR_NO_MEMORY;
    char *dot = strrchr(name, '.');
    if (dot && strcmp(dot, SUFFIX) == 0) *dot = 0;
    const qn_status status = read_member(r, &entry, name);
    qn_free(name);
    return status == QN_OK ? QN_OK : qn_fail_in(status, "%s", entry.name);
}

qn_status qn_npz_read(qn_arrays *out, const char *path, uint64_t file_bytes, qn_array_budget *budget) {
    archive_reader reader = {out, NULL, path, file_bytes, budget};
    QN_TRY(open_archive(&reader.archive, path));
    const zip_int64_t count = zip_get_num_entries(reader.archive, 0);
    qn_status status = QN_OK;
    if (count > QN_MOST_ARRAYS_IN_FILE)
        status = qn_fail(QN_ERR_UNSUPPORTED, "it has more than the limit of %d arrays", QN_MOST_ARRAYS_IN_FILE);
    for (zip_int64_t i = 0; i < count && status == QN_OK; i++) status = read_entry(&reader, (zip_uint64_t)i);
    zip_discard(reader.archive);
    return status;
}

/* libzip reads the header and the values only when the archive is closed, so `scratch` must last until then. */
static qn_status add_member(zip_t *archive, const qn_named_array *array, qn_pool *scratch) {
    const size_t name_size = strlen(array->name) + sizeof SUFFIX;
    char *name = qn_pool_alloc(scratch, name_size, 1);
    qn_npy_header *header = qn_pool_alloc(scratch, 1, sizeof *header);
    if (!name || !header) return QN_ERR_NO_MEMORY;
    snprintf(name, name_size, "%s" SUFFIX, array->name);
    qn_tensor written = *array->tensor;
    written.type = qn_npy_type_for(written.type);
    if (written.type != array->tensor->type) {
        written.values = qn_pool_alloc(scratch, qn_tensor_bytes(&written), 1);
        if (!written.values) return QN_ERR_NO_MEMORY;
        QN_TRY(qn_elements_convert(written.type, written.values, array->tensor->type, array->tensor->values,
                                   qn_tensor_count(&written)));
    }
    qn_npy_make_header(header, &written);
    const zip_buffer_fragment_t parts[] = {{(zip_uint8_t *)header->bytes, header->size},
                                           {written.values, qn_tensor_bytes(&written)}};
    zip_source_t *source = zip_source_buffer_fragment(archive, parts, QN_COUNTOF(parts), 0);
    const zip_int64_t index = source ? zip_file_add(archive, name, source, ZIP_FL_ENC_GUESS) : -1;
    if (index < 0) zip_source_free(source);
    if (index < 0 || zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) != 0 ||
        zip_file_set_dostime(archive, (zip_uint64_t)index, 0, DOS_EPOCH_DATE, 0) != 0)
        return fail_with(zip_get_error(archive), "cannot pack the arrays");
    return QN_OK;
}

static qn_status build_archive(zip_source_t *memory, const qn_arrays *arrays) {
    zip_t *archive = zip_open_from_source(memory, ZIP_TRUNCATE, NULL);
    if (!archive) return qn_fail_no_memory();
    zip_source_keep(memory); /* the archive took the caller's reference */
    qn_pool scratch = {0};
    qn_status status = QN_OK;
    for (size_t i = 0; i < arrays->count && status == QN_OK; i++)
        status = add_member(archive, &arrays->item[i], &scratch);
    if (status == QN_OK && zip_close(archive) != 0)
        status = fail_with(zip_get_error(archive), "cannot pack the arrays");
    if (status != QN_OK) zip_discard(archive);
    qn_pool_release(&scratch);
    return status;
}

static qn_status save_archive(zip_source_t *memory, const char *path) {
    zip_stat_t whole;
    if (zip_source_stat(memory, &whole) != 0 || zip_source_open(memory) != 0)
        return fail_with(zip_source_error(memory), "cannot pack the arrays");
    void *bytes = qn_alloc(whole.size, 1);
    qn_status status = bytes ? QN_OK : QN_ERR_NO_MEMORY;
    if (status == QN_OK && zip_source_read(memory, bytes, whole.size) != (zip_int64_t)whole.size)
        status = fail_with(zip_source_error(memory), "cannot pack the arrays");
    zip_source_close(memory);
    if (status == QN_OK) status = qn_file_write(path, bytes, whole.size);
    qn_free(bytes);
    return status;
}

qn_status qn_arrays_write(const qn_arrays *arrays, const char *path) {
    /* libzip deletes an archive that has no members. */
    if (arrays->count == 0) return qn_file_write(path, empty_archive, sizeof empty_archive);
    zip_source_t *memory = zip_source_buffer_create(NULL, 0, 0, NULL);
    qn_status status = memory ? build_archive(memory, arrays) : qn_fail_no_memory();
    status = status == QN_OK ? save_archive(memory, path) : qn_fail_in(status, "%s", path);
    zip_source_free(memory);
    return status;
}
