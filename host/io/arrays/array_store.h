/* An array whose values stay in a file, and are read a row at a time. Errors leave out the path. */
#ifndef QN_IO_ARRAYS_ARRAY_STORE_H
#define QN_IO_ARRAYS_ARRAY_STORE_H

#include "base/seekable.h"
#include "base/tensor.h"

/* What a header says of the values that follow it. */
typedef struct qn_array_layout {
    qn_type type;
    qn_shape shape;
    bool big_endian, column_major;
} qn_array_layout;

/* The rows lie one after the other, unless there are `offsets`. `column_major` is the order within each. */
typedef struct qn_array_store {
    qn_array_layout layout;
    qn_seekable bytes;
    uint64_t start;
    uint64_t *offsets; /* where each row starts, or NULL */
    int shares;        /* how many owners it has beside the first */
    char *row;         /* room for one, or for two if they must be reordered */
} qn_array_store;

static inline uint64_t qn_layout_row_bytes(const qn_array_layout *layout) {
    return (uint64_t)qn_shape_span(&layout->shape, 1, layout->shape.rank) * qn_type_size(layout->type);
}
/* The shape with a first axis of that size before its own, of which it has fewer than QN_MAX_RANK. */
static inline qn_shape qn_shape_with_batch(const qn_shape *shape, int64_t batch) {
    qn_shape out = {shape->rank + 1, {batch}};
    for (int d = 0; d < shape->rank; d++) out.dim[d + 1] = shape->dim[d];
    return out;
}
/* Brings values as a file holds them into the host's byte order, in place. */
void qn_layout_fix_byte_order(const qn_array_layout *layout, void *values, size_t bytes);
/* Copies an array of the axes from `first_axis` on from column-major to row-major order. */
void qn_layout_make_row_major(const qn_array_layout *layout, int first_axis, void *to, const void *from);

/* Has `bytes` closed. */
qn_status qn_array_store_create(qn_array_store **out, const qn_array_layout *layout);
void qn_array_store_destroy(qn_array_store *store);
/* For a file that is column-major as a whole: moves the first `rows` to a scratch file, each in one piece. */
qn_status qn_array_store_gather_rows(qn_array_store *store, int64_t rows);
/* The values are row-major, in the host's byte order, and last until the next read. */
qn_status qn_array_store_read_row(const void **values, qn_array_store *store, int64_t row);
/* The same into the start of the caller's `room`, which any number of threads may do at once. */
qn_status qn_array_store_read_row_into(void *room, const qn_array_store *store, int64_t row);
static inline size_t qn_array_store_room_bytes(const qn_array_store *store) {
    return (store->layout.column_major ? 2 : 1) * qn_layout_row_bytes(&store->layout);
}
qn_status qn_array_store_read_all(qn_tensor **out, qn_array_store *store);

#endif
