#include "jobs/fingerprint.h"

#include <string.h>
#include <zlib.h>

#include "graph/attribute.h"

uint32_t qn_fingerprint_bytes(uint32_t so_far, const void *bytes, size_t size) {
    return bytes ? (uint32_t)crc32_z(so_far, bytes, size) : so_far;
}

static uint32_t add_text(uint32_t so_far, const char *text) {
    return qn_fingerprint_bytes(so_far, text, strlen(text) + 1);
}

static uint32_t add_tensor(uint32_t so_far, const qn_tensor *tensor) {
    const int32_t type = tensor->type;
    so_far = qn_fingerprint_bytes(so_far, &type, sizeof type);
    so_far = qn_fingerprint_bytes(so_far, tensor->shape.dim, (size_t)tensor->shape.rank * sizeof(int64_t));
    return qn_fingerprint_bytes(so_far, tensor->values, qn_tensor_bytes(tensor));
}

static uint32_t of_attribute(const qn_attribute *a) {
    const uint32_t name = add_text(0, a->name);
    switch (a->type) {
    case QN_ATTRIBUTE_INT: return qn_fingerprint_bytes(name, &a->integer, sizeof a->integer);
    case QN_ATTRIBUTE_FLOAT: return qn_fingerprint_bytes(name, &a->real, sizeof a->real);
    case QN_ATTRIBUTE_TEXT: return add_text(name, a->text);
    case QN_ATTRIBUTE_TENSOR: return add_tensor(name, a->tensor);
    case QN_ATTRIBUTE_INTS: return qn_fingerprint_bytes(name, a->integers, a->count * sizeof *a->integers);
    case QN_ATTRIBUTE_FLOATS: return qn_fingerprint_bytes(name, a->reals, a->count * sizeof *a->reals);
    default: return name;
    }
}

static uint32_t add_names(uint32_t so_far, qn_value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i]) so_far = add_text(so_far, values[i]->name);
    return so_far;
}

uint32_t qn_fingerprint_nodes(const qn_graph *graph) {
    uint32_t so_far = 0;
    QN_EACH_NODE (node, graph) {
        uint32_t attributes = 0;
        for (const qn_attribute *a = node->attributes; a; a = a->next) attributes += of_attribute(a);
        so_far = qn_fingerprint_bytes(add_text(so_far, node->op_type), &attributes, sizeof attributes);
        so_far = add_names(add_names(so_far, node->in, node->input_count), node->out, node->output_count);
    }
    return so_far;
}

uint32_t qn_fingerprint_initializers(const qn_graph *graph) {
    uint32_t sum = 0;
    QN_EACH_VALUE (value, graph)
        if (qn_value_is_initializer(value)) sum += add_tensor(add_text(0, value->name), value->data);
    return sum;
}

static qn_status add_sample(uint32_t *sum, const qn_data *data, int64_t row) {
    const uint32_t place = qn_fingerprint_bytes(0, &row, sizeof row);
    if (data->images) {
        const char *path = data->images->file[row].path, *slash = strrchr(path, '/');
        *sum += add_text(place, slash ? slash + 1 : path);
    }
    for (size_t i = 0; i < data->arrays.count; i++) {
        const qn_named_array *array = &data->arrays.item[i];
        const qn_shape *shape = qn_array_shape(array);
        const void *values = NULL;
        const qn_status status = qn_array_row(&values, array, row);
        if (status != QN_OK) return qn_fail_in(status, "%s", qn_data_name(data));
        *sum += qn_fingerprint_bytes(place, values,
                                     (size_t)qn_shape_span(shape, 1, shape->rank) * qn_type_size(qn_array_type(array)));
    }
    return QN_OK;
}

qn_status qn_fingerprint_data(uint32_t *out, const qn_data *data) {
    enum { MOST_SAMPLES = 256 };
    qn_samples all;
    *out = 0;
    QN_TRY(qn_samples_all(&all, data));
    for (int64_t i = 0, count = QN_MIN(all.count, MOST_SAMPLES); i < count; i++)
        QN_TRY(add_sample(out, data, i * all.count / count));
    return QN_OK;
}
