/* Reading and writing single nodes, with their attributes and metadata. */
#ifndef QN_IO_ONNX_NODES_H
#define QN_IO_ONNX_NODES_H

#include "base/seekable.h"
#include "graph/attribute.h"
#include "io/onnx/limits.h"
#include "io/onnx/messages.h"

typedef struct qn_onnx_reader {
    qn_graph *graph;
    qn_onnx_builder *b;
    qn_onnx_growth *growth;
    const qn_seekable *file; /* see qn_onnx_skimmed */
} qn_onnx_reader;

/* Appends a node from qn_onnx_flatten to the graph, which must have the values that it reads. */
qn_status qn_onnx_read_node(const qn_onnx_reader *r, const QnOnnx__Node *proto);
/* The value of that name, which nothing may define yet. */
qn_status qn_onnx_define(qn_value **out, qn_graph *graph, const char *name);
/* An entry without a value counts as deleted. */
qn_status qn_onnx_read_properties(qn_graph *graph, qn_property **list, QnOnnx__Property *const *protos, size_t count);

/* An If comes out flat, as the graph holds it. */
QnOnnx__Node *qn_onnx_write_node(qn_onnx_builder *b, const qn_node *node);
QnOnnx__Tensor *qn_onnx_write_tensor(qn_onnx_builder *b, const char *name, const qn_tensor *tensor);
QnOnnx__Property **qn_onnx_write_properties(qn_onnx_builder *b, size_t *count, const qn_property *list);

#endif
