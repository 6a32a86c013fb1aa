/* From ONNX's messages to tensors. External data is looked for beside `model_path`. An absent message is an error. */
#ifndef QN_IO_ONNX_TENSORS_H
#define QN_IO_ONNX_TENSORS_H

#include "base/seekable.h"
#include "base/tensor.h"
#include "io/onnx/limits.h"
#include "io/onnx/messages.h"

qn_status qn_onnx_read_tensor(qn_tensor **out, const char *model_path, const QnOnnx__Tensor *proto);
/* The same for an initializer whose raw bytes were left in the model's file; see io/onnx/skim.h. */
qn_status qn_onnx_read_left_out(qn_tensor **out, const qn_seekable *file, const QnOnnx__Tensor *proto);
/* Gives the dense tensor. */
qn_status qn_onnx_read_sparse(qn_tensor **out, const char *model_path, const QnOnnx__Sparse *proto,
                              qn_onnx_growth *growth);

/* The bytes of a tensor that lies outside the model, as they are stored. */
qn_status qn_onnx_read_external(qn_tensor **out, const char *model_path, const QnOnnx__Tensor *proto);
/* What such a tensor says under that key, or NULL. */
const char *qn_onnx_external_entry(const QnOnnx__Tensor *proto, const char *key);

#endif
