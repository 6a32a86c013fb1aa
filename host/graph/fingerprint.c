#include "graph/fingerprint.h"

#include <string.h>
#include <zlib.h>

#include "base/spill.h"
#include "graph/attribute.h"

uint32_t qn_fingerprint_bytes(uint32_t so_far, const void *bytes, size_t size) {
    if (bytes) so_far = (uint32_t)crc32_z(so_far, bytes, size);
    qn_evict(bytes, size);
    return so_far;
}

uint32_t qn_fingerprint_text(uint32_t so_far, const char *text) {
    return qn_fingerprint_bytes(so_far, text, strlen(text) + 1);
}

static uint32_t add_tensor(uint32_t so_far, const qn_tensor *tensor) {
    const int32_t type = tensor->type;
    so_far = qn_fingerprint_bytes(so_far, &type, sizeof type);
    so_far = qn_fingerprint_bytes(so_far, tensor->shape.dim, (size_t)tensor->shape.rank * sizeof(int64_t));
    return qn_fingerprint_bytes(so_far, tensor->values, qn_tensor_bytes(tensor));
}

static uint32_t add_texts(uint32_t so_far, const char *const *texts, size_t count) {
    for (size_t i = 0; i < count; i++) so_far = qn_fingerprint_text(so_far, texts[i]);
    return so_far;
}

static uint32_t of_attribute(const qn_attribute *a) {
    const uint32_t name = qn_fingerprint_text(0, a->name);
    switch (a->type) {
    case QN_ATTRIBUTE_INT: return qn_fingerprint_bytes(name, &a->integer, sizeof a->integer);
    case QN_ATTRIBUTE_FLOAT: return qn_fingerprint_bytes(name, &a->real, sizeof a->real);
    case QN_ATTRIBUTE_TEXT: return qn_fingerprint_text(name, a->text);
    case QN_ATTRIBUTE_OTHER:
    case QN_ATTRIBUTE_TENSOR: return add_tensor(name, a->tensor);
    case QN_ATTRIBUTE_INTS: return qn_fingerprint_bytes(name, a->integers, a->count * sizeof *a->integers);
    case QN_ATTRIBUTE_FLOATS: return qn_fingerprint_bytes(name, a->reals, a->count * sizeof *a->reals);
    case QN_ATTRIBUTE_TEXTS: return add_texts(name, a->texts, a->count);
    default: return name;
    }
}

static uint32_t add_names(uint32_t so_far, qn_value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i]) so_far = qn_fingerprint_text(so_far, values[i]->name);
    return so_far;
}

uint32_t qn_fingerprint_nodes(const qn_graph *graph) {
    uint32_t so_far = 0;
    QN_EACH_NODE (node, graph) {
        uint32_t attributes = 0;
        for (const qn_attribute *a = node->attributes; a; a = a->next) attributes += of_attribute(a);
        so_far = qn_fingerprint_bytes(qn_fingerprint_text(so_far, node->op_type), &attributes, sizeof attributes);
        so_far = add_names(add_names(so_far, node->in, node->input_count), node->out, node->output_count);
    }
    return so_far;
}

uint32_t qn_fingerprint_initializers(const qn_graph *graph) {
    uint32_t sum = 0;
    QN_EACH_VALUE (value, graph)
        if (qn_value_is_initializer(value)) sum += add_tensor(qn_fingerprint_text(0, value->name), value->data);
    return sum;
}
