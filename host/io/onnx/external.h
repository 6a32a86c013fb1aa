/* ONNX's external data: tensors that lie in other files of the model's folder. */
#ifndef QN_IO_ONNX_EXTERNAL_H
#define QN_IO_ONNX_EXTERNAL_H

#include <limits.h>

#include "base/file.h"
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

/* Whether `path` lies beside `model_path`, and has a name that qn_external_write could give it. */
bool qn_external_is_named_after(const char *path, const char *model_path);

/* The data that quench wrote for a model that is about to be replaced. Only what that model reads is counted: a file
 * with a like name may be that of a model which was renamed. */
typedef struct qn_external_earlier {
    char path[PATH_MAX]; /* empty if there is none */
} qn_external_earlier;

/* `successor` is the new model, if that is written in another folder, and else NULL; data that both read is kept. */
qn_status qn_external_find_earlier(qn_external_earlier *out, const char *model_path, const char *successor);
void qn_external_drop_earlier(const qn_external_earlier *earlier, bool model_was_replaced);

/* Zero it first, and finish it whatever happens. */
typedef struct qn_external_file {
    char *path;
    const char *name; /* the last part of `path` */
    bool is_new;
    qn_external_earlier earlier;
} qn_external_file;

/* Writes the pieces as "<model>.<checksum>.data". Other data gets another name, so an earlier model at `model_path`
 * stays whole until the one rename that replaces it. */
qn_status qn_external_write(qn_external_file *file, const char *model_path, const qn_byte_span *pieces, size_t count);
/* Removes the data that no model at that path needs: that of the earlier one if it was replaced, else the new. */
void qn_external_finish(qn_external_file *file, bool model_was_replaced);

#endif
