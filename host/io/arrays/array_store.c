#include "io/arrays/array_store.h"

#include <string.h>

#include "base/memory.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "quench needs a little-endian host");

enum { TILE = 1024 };

void qn_layout_fix_byte_order(const qn_array_layout *layout, void *values, size_t bytes) {
    const size_t size = qn_type_size(layout->type);
    if (!layout->big_endian || size == 1) return;
    for (uint8_t *element = values, *end = element + bytes; element < end; element += size) {
        for (size_t i = 0; i < size / 2; i++) {
            const uint8_t byte = element[i];
            element[i] = element[size - 1 - i];
            element[size - 1 - i] = byte;
        }
    }
}

void qn_layout_make_row_major(const qn_array_layout *layout, int first_axis, void *to, const void *from) {
    const qn_shape *shape = &layout->shape;
    const size_t size = qn_type_size(layout->type);
    for (int64_t i = 0, count = qn_shape_span(shape, first_axis, shape->rank); i < count; i++) {
        int64_t rest = i, target = 0;
        for (int d = first_axis; d < shape->rank; d++) {
            target = target * shape->dim[d] + rest % shape->dim[d];
            rest /= shape->dim[d];
        }
        memcpy((char *)to + (size_t)target * size, (const char *)from + (size_t)i * size, size);
    }
}

qn_status qn_array_store_create(qn_array_store **out, const qn_array_layout *layout) {
    *out = qn_alloc(1, sizeof **out);
    if (!*out) return QN_ERR_NO_MEMORY;
    (*out)->layout = *layout;
    return QN_OK;
}

void qn_array_store_destroy(qn_array_store *store) {
    if (!store || store->shares-- > 0) return;
    qn_free(store->offsets);
    qn_seekable_close(&store->bytes);
    qn_free(store->row);
    qn_free(store);
}

/* By tiles, so that both files are read and written in runs. `tile` has a line to spare. */
static qn_status transpose(const qn_seekable *to, const qn_array_store *store, uint64_t rows, char *tile) {
    const uint64_t size = qn_type_size(store->layout.type), all_rows = (uint64_t)store->layout.shape.dim[0];
    const uint64_t columns = qn_layout_row_bytes(&store->layout) / size;
    char *line = tile + size * TILE * TILE;
    for (uint64_t top = 0; top < rows; top += TILE)
        for (uint64_t left = 0; left < columns; left += TILE) {
            const uint64_t height = QN_MIN(rows - top, TILE), width = QN_MIN(columns - left, TILE);
            for (uint64_t x = 0; x < width; x++) {
                const uint64_t offset = store->start + ((left + x) * all_rows + top) * size;
                QN_TRY(store->bytes.read(&store->bytes, line, height * size, offset));
                for (uint64_t y = 0; y < height; y++) memcpy(tile + (y * width + x) * size, line + y * size, size);
            }
            for (uint64_t y = 0; y < height; y++)
                QN_TRY(
                    qn_seekable_write(to, tile + y * width * size, width * size, ((top + y) * columns + left) * size));
        }
    return QN_OK;
}

qn_status qn_array_store_gather_rows(qn_array_store *store, int64_t rows) {
    qn_seekable gathered;
    QN_TRY(qn_seekable_open_scratch(&gathered, (uint64_t)rows * qn_layout_row_bytes(&store->layout)));
    char *tile = qn_alloc((size_t)(TILE + 1) * TILE, qn_type_size(store->layout.type));
    const qn_status status = tile ? transpose(&gathered, store, (uint64_t)rows, tile) : QN_ERR_NO_MEMORY;
    qn_free(tile);
    qn_seekable_close(&store->bytes);
    store->bytes = gathered;
    store->start = 0;
    return status;
}

qn_status qn_array_store_read_row_into(void *room, const qn_array_store *store, int64_t row) {
    const qn_array_layout *layout = &store->layout;
    const size_t bytes = qn_layout_row_bytes(layout);
    char *as_stored = (char *)room + (layout->column_major ? bytes : 0);
    const uint64_t offset = store->offsets ? store->offsets[row] : store->start + (uint64_t)row * bytes;
    QN_TRY(store->bytes.read(&store->bytes, as_stored, bytes, offset));
    qn_layout_fix_byte_order(layout, as_stored, bytes);
    if (layout->column_major) qn_layout_make_row_major(layout, 1, room, as_stored);
    return QN_OK;
}

qn_status qn_array_store_read_row(const void **values, qn_array_store *store, int64_t row) {
    if (!store->row) store->row = qn_alloc(qn_array_store_room_bytes(store), 1);
    *values = store->row;
    return store->row ? qn_array_store_read_row_into(store->row, store, row) : QN_ERR_NO_MEMORY;
}

qn_status qn_array_store_read_all(qn_tensor **out, qn_array_store *store) {
    const size_t bytes = qn_layout_row_bytes(&store->layout);
    QN_TRY(qn_tensor_zeros(out, store->layout.type, &store->layout.shape));
    const int64_t rows = store->layout.shape.rank ? store->layout.shape.dim[0] : 1;
    for (int64_t row = 0; bytes > 0 && row < rows; row++) {
        const void *values = NULL;
        const qn_status status = qn_array_store_read_row(&values, store, row);
        if (status != QN_OK) {
            qn_tensor_destroy(*out);
            *out = NULL;
            return status;
        }
        memcpy((char *)(*out)->values + (size_t)row * bytes, values, bytes);
    }
    return QN_OK;
}
