/* ONNX's external data: tensors that lie in other files of the model's folder. */
#ifndef QN_IO_ONNX_EXTERNAL_H
#define QN_IO_ONNX_EXTERNAL_H

#include "base/tensor.h"

/* ONNX's number for a tensor that lies outside. */
enum { QN_ONNX_EXTERNAL = 1 };

/* A tensor's entries, as the model spells them; NULL where absent. */
typedef struct qn_external_place {
    const char *location, *offset, *length;
} qn_external_place;

/* 4-bit elements are left packed. Refuses a place outside the model's folder, or past the end of its file. */
qn_status qn_external_read(qn_tensor **out, const char *model_path, qn_external_place place, qn_type type,
                           const qn_shape *shape);

/* Zero it first, and finish it whatever happens. */
typedef struct qn_external_file {
    char *path;
    const char *name; /* the last part of `path` */
    bool is_new;
} qn_external_file;

/* Writes "<model>.<checksum>.data". Other data gets another name, so an earlier model at `model_path` stays whole
 * until the one rename that replaces it. */
qn_status qn_external_write(qn_external_file *file, const char *model_path, const uint8_t *bytes, size_t size);
/* Removes the data that no model at that path needs: that of the earlier ones if it was replaced, else the new. */
void qn_external_finish(qn_external_file *file, bool model_was_replaced);

#endif
