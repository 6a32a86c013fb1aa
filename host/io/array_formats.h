/* What the readers of IDX, .npy and .npz share. Their errors leave out the path, which qn_arrays_read adds. */
#ifndef QN_IO_ARRAY_FORMATS_H
#define QN_IO_ARRAY_FORMATS_H

#include "io/arrays.h"

/* Deflate cannot expand its input by more than this. */
enum { QN_DEFLATE_MAX_RATIO = 1032 };

/* Bytes that are read once, in order: a file, or a member of an archive. */
typedef struct qn_array_stream {
    /* Reads up to `size` bytes, at most 2^30; fewer only at the end. */
    qn_status (*read)(size_t *got, void *handle, void *to, size_t size);
    void *handle;
    uint64_t left;      /* how many bytes remain, at most */
    bool left_is_exact; /* false under gzip, which does not say */
} qn_array_stream;

/* What a header says of the values that follow it. */
typedef struct qn_array_layout {
    qn_type type;
    qn_shape shape;
    bool big_endian, column_major;
} qn_array_layout;

/* Reads exactly `size` bytes of `what`. */
qn_status qn_array_stream_read(qn_array_stream *stream, void *to, size_t size, const char *what);
/* Reads the values, which must be all that is left. Allocates nothing if the stream cannot hold them. */
qn_status qn_array_stream_values(qn_tensor **out, qn_array_stream *stream, const qn_array_layout *layout);

bool qn_idx_has_magic(const uint8_t *start);
bool qn_npy_has_magic(const uint8_t *start);
bool qn_npz_has_magic(const uint8_t *start);

qn_status qn_idx_read(qn_tensor **out, qn_array_stream *stream);
qn_status qn_npy_read(qn_tensor **out, qn_array_stream *stream);
/* On failure `out` may hold the members read so far. */
qn_status qn_npz_read(qn_arrays *out, const char *path, uint64_t file_bytes);

/* All of a .npy file that comes before the values. */
typedef struct qn_npy_header {
    char bytes[320];
    size_t size;
} qn_npy_header;

void qn_npy_make_header(qn_npy_header *out, const qn_tensor *tensor);

#endif
