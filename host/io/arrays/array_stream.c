/* Taking an array's values from a stream: into memory, or, if they are too many, leaving them in a file. */
#include <inttypes.h>

#include "base/memory.h"
#include "io/arrays/array_formats.h"

enum { LARGEST_READ = 1 << 30, CHUNK_BYTES = 1 << 20 };
#define MOST_UNPACKED_BYTES ((uint64_t)1 << 38)

qn_status qn_array_stream_read(qn_array_stream *stream, void *to, size_t size, const char *what) {
    for (size_t done = 0; done < size;) {
        size_t got = 0;
        QN_TRY(stream->read(&got, stream->handle, (char *)to + done, QN_MIN(size - done, (size_t)LARGEST_READ)));
        if (got == 0) return qn_fail(QN_ERR_INVALID, "truncated in %s, after %zu of %zu bytes", what, done, size);
        done += got;
    }
    stream->position += size;
    stream->left -= QN_MIN(stream->left, size);
    return QN_OK;
}

static qn_status fail_for_surplus(void) {
    return qn_fail(QN_ERR_INVALID, "more bytes follow the values that the header describes");
}

/* Reaching the end is also what makes zlib and libzip check their checksums. */
static qn_status expect_end(qn_array_stream *stream) {
    uint8_t byte = 0;
    size_t got = 0;
    QN_TRY(stream->read(&got, stream->handle, &byte, 1));
    return got ? fail_for_surplus() : QN_OK;
}

static uint64_t bytes_of(const qn_array_layout *layout) {
    return (uint64_t)qn_shape_count(&layout->shape) * qn_type_size(layout->type);
}

bool qn_array_budget_take(qn_array_budget *budget, const qn_array_layout *layout) {
    if (bytes_of(layout) > budget->memory) return layout->shape.rank == 0;
    budget->memory -= bytes_of(layout);
    return true;
}

static qn_status read_into_memory(qn_tensor **out, qn_array_stream *stream, const qn_array_layout *layout) {
    QN_TRY(qn_tensor_zeros(out, layout->type, &layout->shape));
    qn_tensor *as_stored = *out, *reordered = NULL;
    QN_TRY(qn_array_stream_read(stream, as_stored->values, bytes_of(layout), "the values"));
    QN_TRY(expect_end(stream));
    qn_layout_fix_byte_order(layout, as_stored->values, bytes_of(layout));
    if (!layout->column_major) return QN_OK;
    QN_TRY(qn_tensor_zeros(&reordered, layout->type, &layout->shape));
    qn_layout_make_row_major(layout, 0, reordered->values, as_stored->values);
    qn_tensor_destroy(as_stored);
    *out = reordered;
    return QN_OK;
}

/* With NULL for `scratch` the bytes are only read, for their checksum. */
static qn_status copy_values(const qn_seekable *scratch, qn_array_stream *stream, uint64_t bytes) {
    void *chunk = qn_alloc(CHUNK_BYTES, 1);
    qn_status status = chunk ? QN_OK : QN_ERR_NO_MEMORY;
    for (uint64_t done = 0; done < bytes && status == QN_OK;) {
        size_t got = 0;
        status = stream->read(&got, stream->handle, chunk, QN_MIN(bytes - done, CHUNK_BYTES));
        if (status == QN_OK && got == 0)
            status = qn_fail(QN_ERR_INVALID, "truncated in the values, after %" PRIu64 " bytes", done);
        if (status == QN_OK && scratch) status = qn_seekable_write(scratch, chunk, got, done);
        done += got;
    }
    qn_free(chunk);
    return status;
}

static qn_status leave_in_file(qn_array_store **out, qn_array_stream *stream, const qn_array_layout *layout,
                               int64_t most_rows) {
    QN_TRY(qn_array_store_create(out, layout));
    qn_array_store *store = *out;
    const int64_t rows = QN_MIN(layout->shape.dim[0], most_rows);
    const uint64_t used = layout->column_major ? bytes_of(layout) : (uint64_t)rows * qn_layout_row_bytes(layout);
    const bool unpacks = !stream->open_in_place, uses_all = used == bytes_of(layout);
    if (unpacks && used > MOST_UNPACKED_BYTES)
        return qn_fail(QN_ERR_UNSUPPORTED, "it unpacks to %" PRIu64 " bytes, above the limit of 2^38", used);
    QN_TRY(unpacks ? qn_seekable_open_scratch(&store->bytes, used)
                   : stream->open_in_place(&store->bytes, &store->start, stream));
    if (!unpacks) store->start += stream->position;
    if (unpacks || (stream->has_checksum && uses_all)) {
        QN_TRY(copy_values(unpacks ? &store->bytes : NULL, stream, used));
        if (uses_all) QN_TRY(expect_end(stream));
    }
    return layout->column_major ? qn_array_store_gather_rows(store, rows) : QN_OK;
}

qn_status qn_array_stream_values(qn_arrays *out, const char *name, qn_array_stream *stream,
                                 const qn_array_layout *layout, qn_array_budget *budget) {
    const uint64_t needed = bytes_of(layout);
    if (needed > stream->left)
        return qn_fail(QN_ERR_INVALID, "truncated: %s %s needs %" PRIu64 " bytes, but %s %" PRIu64 " follow the header",
                       qn_type_name(layout->type), qn_shape_text(&layout->shape).text, needed,
                       stream->left_is_exact ? "only" : "at most", stream->left);
    if (needed < stream->left && stream->left_is_exact) return fail_for_surplus();
    qn_named_array array = {0};
    qn_status status = qn_array_budget_take(budget, layout) ? read_into_memory(&array.tensor, stream, layout)
                                                            : leave_in_file(&array.store, stream, layout, budget->rows);
    if (status == QN_OK) status = qn_arrays_adopt(out, name, &array);
    qn_array_release(&array);
    return status;
}

qn_status qn_arrays_add_in_place(qn_arrays *out, const char *name, const char *path, uint64_t start,
                                 const qn_array_layout *layout, qn_array_budget *budget) {
    qn_named_array part = {0};
    qn_status status = qn_array_store_create(&part.store, layout);
    if (status == QN_OK) {
        part.store->start = start;
        status = qn_seekable_open(&part.store->bytes, path);
    }
    if (status == QN_OK && qn_array_budget_take(budget, layout)) status = qn_array_load(&part);
    if (status == QN_OK) status = qn_arrays_adopt(out, name, &part);
    qn_array_release(&part);
    return status;
}
