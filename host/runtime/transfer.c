#include "runtime/transfer.h"

#include <string.h>

#include "base/spill.h"

bool qn_needs_reordering(const qn_value *value, qn_layout layout) {
    const qn_shape *shape = &value->shape;
    return layout != value->layout && shape->rank > 2 && shape->dim[1] > 1 && qn_shape_span(shape, 2, shape->rank) > 1;
}

/* Inlined, so that a constant size makes each copy one move. The inner loop takes the longer side, in blocks that stay
 * in the cache. */
static inline void transpose(char *to, const char *from, size_t rows, size_t columns, size_t size) {
    enum { BLOCK = 256 };
    const bool is_wide = columns >= rows;
    const size_t length = is_wide ? columns : rows, lines = is_wide ? rows : columns;
    const size_t to_step = (is_wide ? rows : 1) * size, from_step = (is_wide ? 1 : columns) * size;
    const size_t to_line = (is_wide ? 1 : rows) * size, from_line = (is_wide ? columns : 1) * size;
    for (size_t first = 0; first < length; first += BLOCK)
        for (size_t line = 0; line < lines; line++)
            for (size_t i = first; i < QN_MIN(first + BLOCK, length); i++)
                memcpy(to + line * to_line + i * to_step, from + line * from_line + i * from_step, size);
}

/* Between the two layouts, each sample is a transposed matrix of channels by positions. */
void qn_reorder(void *to, const void *from, qn_type type, const qn_shape *shape, qn_layout from_layout) {
    const size_t size = qn_type_size(type), channels = (size_t)shape->dim[1];
    const size_t positions = (size_t)qn_shape_span(shape, 2, shape->rank);
    const size_t rows = from_layout == QN_PLAIN ? channels : positions,
                 columns = from_layout == QN_PLAIN ? positions : channels;
    for (size_t sample = 0; sample < (size_t)shape->dim[0]; sample++) {
        const size_t at = sample * rows * columns * size;
        switch (size) {
        case 1: transpose((char *)to + at, (const char *)from + at, rows, columns, 1); break;
        case 4: transpose((char *)to + at, (const char *)from + at, rows, columns, 4); break;
        default: transpose((char *)to + at, (const char *)from + at, rows, columns, size);
        }
    }
}

qn_status qn_upload_value(qn_mem to, const qn_value *value, const void *host, qn_layout layout, void *scratch) {
    const size_t bytes = qn_value_bytes(value);
    if (!qn_needs_reordering(value, layout)) return qn_mem_upload(to, host, bytes);
    void *reordered = scratch ? scratch : qn_alloc(bytes, 1);
    if (!reordered) return QN_ERR_NO_MEMORY;
    qn_reorder(reordered, host, value->type, &value->shape, layout);
    const qn_status status = qn_mem_upload(to, reordered, bytes);
    if (!scratch) qn_free(reordered);
    return status;
}

qn_status qn_upload_initializer(qn_mem to, const qn_value *value) {
    const qn_status status = qn_upload_value(to, value, value->data->values, QN_PLAIN, NULL);
    qn_evict(value->data->values, qn_tensor_bytes(value->data));
    return status;
}

qn_status qn_download_value(void *host, qn_mem from, const qn_value *value, qn_layout layout) {
    const size_t bytes = qn_value_bytes(value);
    if (!qn_needs_reordering(value, layout)) return qn_mem_download(host, from, bytes);
    void *stored = qn_alloc(bytes, 1);
    if (!stored) return QN_ERR_NO_MEMORY;
    const qn_status status = qn_mem_download(stored, from, bytes);
    if (status == QN_OK) qn_reorder(host, stored, value->type, &value->shape, value->layout);
    qn_free(stored);
    return status;
}
