/* Files of arrays: IDX, .npy and .npz. Every error names the file and the cause; a bad file is QN_ERR_INVALID. */
#ifndef QN_IO_ARRAYS_H
#define QN_IO_ARRAYS_H

#include "base/tensor.h"

typedef struct qn_named_array {
    char *name;
    qn_tensor *tensor;
} qn_named_array;

/* A list that owns its names and a reference to each tensor. A zeroed list is empty. */
typedef struct qn_arrays {
    qn_named_array *item;
    size_t count, capacity;
} qn_arrays;

/* Refuses a name that is already there. */
qn_status qn_arrays_add(qn_arrays *arrays, const char *name, const qn_tensor *tensor);
const qn_tensor *qn_arrays_find(const qn_arrays *arrays, const char *name);
void qn_arrays_release(qn_arrays *arrays);

typedef enum qn_array_format { QN_FORMAT_IDX, QN_FORMAT_NPY, QN_FORMAT_NPZ } qn_array_format;

enum { QN_ARRAY_MAGIC_BYTES = 4 };

/* Whether a file that starts so is IDX, .npy, .npz or gzip. */
bool qn_arrays_have_magic(const uint8_t *start);
/* Tells the format from the contents, not from the name. IDX, gzipped or not, and .npy give one array named "".
 * Arrays come back row-major, in the host's byte order, with the file's element type. On failure the list is empty. */
qn_status qn_arrays_read(qn_arrays *out, qn_array_format *format, const char *path);
/* Writes .npz, atomically. The same arrays give the same bytes. */
qn_status qn_arrays_write(const qn_arrays *arrays, const char *path);

/* The label file that lies beside an IDX image file, found by name (train-images-idx3-ubyte.gz gives
 * train-labels-idx1-ubyte.gz, gzipped or not), or NULL if there is none. The caller frees it with qn_free. */
qn_status qn_idx_find_labels(char **out, const char *images_path);

#endif
