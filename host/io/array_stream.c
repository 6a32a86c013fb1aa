/* Reading an array's values, and bringing them into row-major order and the host's byte order. */
#include <inttypes.h>
#include <string.h>

#include "io/array_formats.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "quench needs a little-endian host");

enum { LARGEST_READ = 1 << 30 };

qn_status qn_array_stream_read(qn_array_stream *stream, void *to, size_t size, const char *what) {
    for (size_t done = 0; done < size;) {
        size_t got = 0;
        QN_TRY(stream->read(&got, stream->handle, (char *)to + done, QN_MIN(size - done, (size_t)LARGEST_READ)));
        if (got == 0) return qn_fail(QN_ERR_INVALID, "truncated in %s, after %zu of %zu bytes", what, done, size);
        done += got;
    }
    stream->left -= QN_MIN(stream->left, size);
    return QN_OK;
}

/* Reaching the end is also what makes zlib and libzip check their checksums. */
static qn_status expect_end(qn_array_stream *stream) {
    uint8_t byte = 0;
    size_t got = 0;
    QN_TRY(stream->read(&got, stream->handle, &byte, 1));
    return got ? qn_fail(QN_ERR_INVALID, "more bytes follow the values that the header describes") : QN_OK;
}

static void swap_bytes(qn_tensor *tensor) {
    const size_t size = qn_type_size(tensor->type);
    for (uint8_t *element = tensor->values, *end = element + qn_tensor_bytes(tensor); element < end; element += size) {
        for (size_t i = 0; i < size / 2; i++) {
            const uint8_t byte = element[i];
            element[i] = element[size - 1 - i];
            element[size - 1 - i] = byte;
        }
    }
}

static qn_status make_row_major(qn_tensor **tensor) {
    const qn_shape *shape = &(*tensor)->shape;
    const size_t size = qn_type_size((*tensor)->type);
    qn_tensor *result = NULL;
    QN_TRY(qn_tensor_zeros(&result, (*tensor)->type, shape));
    for (int64_t i = 0, count = qn_shape_count(shape); i < count; i++) {
        int64_t rest = i, target = 0;
        for (int d = 0; d < shape->rank; d++) {
            target = target * shape->dim[d] + rest % shape->dim[d];
            rest /= shape->dim[d];
        }
        memcpy((char *)result->values + (size_t)target * size, (char *)(*tensor)->values + (size_t)i * size, size);
    }
    qn_tensor_destroy(*tensor);
    *tensor = result;
    return QN_OK;
}

static qn_status fill(qn_tensor **tensor, qn_array_stream *stream, const qn_array_layout *layout) {
    QN_TRY(qn_array_stream_read(stream, (*tensor)->values, qn_tensor_bytes(*tensor), "the values"));
    QN_TRY(expect_end(stream));
    if (layout->big_endian && qn_type_size(layout->type) > 1) swap_bytes(*tensor);
    return layout->column_major ? make_row_major(tensor) : QN_OK;
}

qn_status qn_array_stream_values(qn_tensor **out, qn_array_stream *stream, const qn_array_layout *layout) {
    *out = NULL;
    const uint64_t needed = (uint64_t)qn_shape_count(&layout->shape) * qn_type_size(layout->type);
    if (needed > stream->left)
        return qn_fail(QN_ERR_INVALID, "truncated: %s %s needs %" PRIu64 " bytes, but %s %" PRIu64 " follow the header",
                       qn_type_name(layout->type), qn_shape_text(&layout->shape).text, needed,
                       stream->left_is_exact ? "only" : "at most", stream->left);
    qn_tensor *tensor = NULL;
    QN_TRY(qn_tensor_zeros(&tensor, layout->type, &layout->shape));
    const qn_status status = fill(&tensor, stream, layout);
    if (status == QN_OK)
        *out = tensor;
    else
        qn_tensor_destroy(tensor);
    return status;
}
