/* ONNX files. Every error names the file. */
#ifndef QN_IO_ONNX_H
#define QN_IO_ONNX_H

#include "graph/attribute.h"

enum { QN_OLDEST_OPSET = 9, QN_NEWEST_OPSET = 27 };

/* Unsupported operators load, so that they can be listed. */
qn_status qn_onnx_read(qn_graph **out, const char *path);
qn_status qn_onnx_write(const qn_graph *graph, const char *path);

/* Our attribute types, indexed by ONNX's numbers for them. */
#define QN_ONNX_ATTRIBUTE_TYPES "?fist?FI"

#endif
