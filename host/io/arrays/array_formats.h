/* What the readers of arrays share. Their errors leave out the path, which qn_arrays_open adds. */
#ifndef QN_IO_ARRAYS_ARRAY_FORMATS_H
#define QN_IO_ARRAYS_ARRAY_FORMATS_H

#include "io/arrays/arrays.h"

/* Deflate cannot expand its input by more than this. */
enum { QN_DEFLATE_MAX_RATIO = 1032 };

/* Bytes that are read once, in order: a file, or a member of an archive. */
typedef struct qn_array_stream {
    /* Reads up to `size` bytes, at most 2^30; fewer only at the end. */
    qn_status (*read)(size_t *got, void *handle, void *to, size_t size);
    /* Opens the same bytes again, to be read at any offset; they begin at *start. NULL if they are compressed. */
    qn_status (*open_in_place)(qn_seekable *out, uint64_t *start, const struct qn_array_stream *stream);
    void *handle;
    const char *path;
    uint64_t member;    /* its index in the archive */
    bool has_checksum;  /* although it is not compressed */
    uint64_t position;  /* how many bytes were read */
    uint64_t left;      /* how many bytes remain, at most */
    bool left_is_exact; /* false under gzip, which does not say */
} qn_array_stream;

/* Whether the array may be held in memory; if so the budget pays for it. */
bool qn_array_budget_take(qn_array_budget *budget, const qn_array_layout *layout);

/* Reads exactly `size` bytes of `what`. */
qn_status qn_array_stream_read(qn_array_stream *stream, void *to, size_t size, const char *what);
/* Adds the array whose values are all that is left. Allocates nothing if the stream cannot hold them. */
qn_status qn_array_stream_values(qn_arrays *out, const char *name, qn_array_stream *stream,
                                 const qn_array_layout *layout, qn_array_budget *budget);

/* Adds the array whose values lie in a plain file from byte `start` on. */
qn_status qn_arrays_add_in_place(qn_arrays *out, const char *name, const char *path, uint64_t start,
                                 const qn_array_layout *layout, qn_array_budget *budget);

enum { QN_ARRAY_MAGIC_BYTES = 4, QN_MOST_ARRAYS_IN_FILE = 10000 };

bool qn_idx_has_magic(const uint8_t *start);
bool qn_npy_has_magic(const uint8_t *start);
bool qn_npz_has_magic(const uint8_t *start);
bool qn_safetensors_starts_so(const uint8_t *start);
/* Whether the file starts with what could be a count of samples, and whether its size suits that count. */
bool qn_data_bin_starts_so(const uint8_t *start, uint64_t file_bytes);
bool qn_data_bin_fits(const uint8_t *start, uint64_t file_bytes);

qn_status qn_idx_read_header(qn_array_layout *layout, qn_array_stream *stream);
qn_status qn_npy_read_header(qn_array_layout *layout, qn_array_stream *stream);
/* On failure `out` may hold the arrays read so far. */
qn_status qn_npz_read(qn_arrays *out, const char *path, uint64_t file_bytes, qn_array_budget *budget);
qn_status qn_safetensors_read(qn_arrays *out, const char *path, const uint8_t *start, uint64_t file_bytes,
                              qn_array_budget *budget);
qn_status qn_data_bin_read(qn_arrays *out, const char *path, const uint8_t *start, uint64_t file_bytes,
                           qn_array_budget *budget);

/* All of a .npy file that comes before the values. */
typedef struct qn_npy_header {
    char bytes[320];
    size_t size;
} qn_npy_header;

/* The type itself, or float32 for the floats that NumPy lacks. */
qn_type qn_npy_type_for(qn_type type);
void qn_npy_make_header(qn_npy_header *out, const qn_tensor *tensor);

#endif
