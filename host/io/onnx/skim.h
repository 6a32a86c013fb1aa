/* Reads an ONNX file without its large initializers. Unpacking a whole file would hold two copies of its weights. */
#ifndef QN_IO_ONNX_SKIM_H
#define QN_IO_ONNX_SKIM_H

#include "base/seekable.h"

typedef struct qn_onnx_skimmed {
    /* The model's message. An initializer whose raw bytes were left out has `raw_offset` and `raw_length`. */
    uint8_t *bytes;
    size_t size, file_size;
    qn_seekable file; /* to read those from; closed if the file was read whole, and then the two fields mean nothing */
} qn_onnx_skimmed;

/* `out` starts zeroed, and is released whatever happens. Errors name the path. */
qn_status qn_onnx_skim(qn_onnx_skimmed *out, const char *path);
void qn_onnx_skimmed_release(qn_onnx_skimmed *skimmed);

#endif
