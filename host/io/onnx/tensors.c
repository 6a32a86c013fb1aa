#include "io/onnx/tensors.h"

#include <string.h>

#include "io/onnx/external.h"

/* ONNX stores a tensor as raw bytes, or in one of five lists of numbers, whose items may be wider than its elements. */
static void find_elements(const void **items, size_t *count, size_t *item_size, const QnOnnx__Tensor *proto) {
    const size_t size = qn_type_size((qn_type)proto->type);
#define ELEMENTS(list) (*items = proto->list, *count = proto->n_##list, *item_size = sizeof *proto->list)
    if (proto->has_raw)
        *items = proto->raw.data, *count = proto->raw.len % size ? SIZE_MAX : proto->raw.len / size, *item_size = size;
    else if (proto->type == QN_F32)
        ELEMENTS(floats);
    else if (proto->type == QN_F64)
        ELEMENTS(doubles);
    else if (proto->type == QN_I64)
        ELEMENTS(int64s);
    else if (proto->type == QN_U32 || proto->type == QN_U64)
        ELEMENTS(uint64s);
    else
        ELEMENTS(int32s);
#undef ELEMENTS
}

/* Elements fill each item's first byte from its low bits up. Works in place too. */
static void unpack(qn_tensor *tensor, const uint8_t *items, size_t item_size) {
    const size_t width = (size_t)qn_type_bits(tensor->type);
    const int codes = 1 << width;
    for (size_t i = qn_tensor_bytes(tensor); i-- > 0;) {
        const int code = items[i * width / 8 * item_size] >> (i * width % 8) & (codes - 1);
        ((int8_t *)tensor->values)[i] = (int8_t)(qn_type_holds(tensor->type, code) ? code : code - codes);
    }
}

static qn_status read_shape(qn_shape *shape, const QnOnnx__Tensor *proto) {
    if (!qn_type_size((qn_type)proto->type))
        return qn_fail(QN_ERR_UNSUPPORTED, "element type %d is not supported", proto->type);
    return qn_shape_init(shape, (int64_t)proto->n_dims, proto->dims);
}

static qn_status fail_to_match(const qn_shape *shape) {
    return qn_fail(QN_ERR_INVALID, "its data does not match its shape %s", qn_shape_text(shape).text);
}

const char *qn_onnx_external_entry(const QnOnnx__Tensor *proto, const char *key) {
    for (size_t i = 0; i < proto->n_external; i++)
        if (strcmp(qn_or_empty(proto->external[i]->key), key) == 0) return proto->external[i]->value;
    return NULL;
}

qn_status qn_onnx_read_external(qn_tensor **out, const char *model_path, const QnOnnx__Tensor *proto) {
    const qn_external_place place = {qn_onnx_external_entry(proto, "location"), qn_onnx_external_entry(proto, "offset"),
                                     qn_onnx_external_entry(proto, "length")};
    qn_shape shape;
    QN_TRY(read_shape(&shape, proto));
    return qn_external_read(out, model_path, place, (qn_type)proto->type, &shape);
}

qn_status qn_onnx_read_tensor(qn_tensor **out, const char *model_path, const QnOnnx__Tensor *proto) {
    if (!proto) return qn_fail(QN_ERR_INVALID, "empty");
    const qn_type type = (qn_type)proto->type;
    const size_t size = qn_type_size(type);
    if (proto->location == QN_ONNX_EXTERNAL) {
        QN_TRY(qn_onnx_read_external(out, model_path, proto));
        if (qn_type_is_packed(type)) unpack(*out, (*out)->values, 1);
        return QN_OK;
    }
    qn_shape shape;
    QN_TRY(read_shape(&shape, proto));
    const void *items = NULL;
    size_t count = 0, item_size = 0;
    find_elements(&items, &count, &item_size, proto);
    const bool is_packed = qn_type_is_packed(type);
    if (count != (size_t)(is_packed ? (qn_shape_count(&shape) * qn_type_bits(type) + 7) / 8 : qn_shape_count(&shape)))
        return fail_to_match(&shape);
    QN_TRY(qn_tensor_create(out, type, shape.rank, shape.dim, item_size == size && !is_packed ? items : NULL));
    if (is_packed) unpack(*out, items, item_size);
    for (size_t i = 0; item_size != size && !is_packed && i < count; i++)
        memcpy((char *)(*out)->values + i * size, (const char *)items + i * item_size, size);
    return QN_OK;
}

qn_status qn_onnx_read_left_out(qn_tensor **out, const qn_seekable *file, const QnOnnx__Tensor *proto) {
    qn_tensor form = {.type = (qn_type)proto->type};
    QN_TRY(read_shape(&form.shape, proto));
    if (proto->raw_length != qn_tensor_file_bytes(&form)) return fail_to_match(&form.shape);
    QN_TRY(qn_tensor_zeros(out, form.type, &form.shape));
    const qn_status status = file->read(file, (*out)->values, proto->raw_length, proto->raw_offset);
    if (status == QN_OK && qn_type_is_packed(form.type)) unpack(*out, (*out)->values, 1);
    if (status == QN_OK) return QN_OK;
    qn_tensor_destroy(*out);
    *out = NULL;
    return status;
}

/* The position of one value among the elements, or -1. Its index is either that position or a row of coordinates. */
static int64_t position_of(const qn_tensor *indices, int64_t entry, const qn_shape *shape) {
    const int64_t *index = indices->values;
    if (indices->shape.rank == 1) return index[entry] < qn_shape_count(shape) ? index[entry] : -1;
    int64_t position = 0;
    for (int d = 0; d < shape->rank; d++) {
        const int64_t coordinate = index[entry * shape->rank + d];
        if (coordinate < 0 || coordinate >= shape->dim[d]) return -1;
        position = position * shape->dim[d] + coordinate;
    }
    return position;
}

static qn_status scatter(qn_tensor *dense, const qn_tensor *values, const qn_tensor *given) {
    const int64_t count = qn_tensor_count(values);
    const size_t size = qn_type_size(dense->type);
    const qn_shape list = {1, {count}}, rows = {2, {count, dense->shape.rank}};
    if (qn_type_is_float(given->type) ||
        !(qn_shape_equal(&given->shape, &list) || qn_shape_equal(&given->shape, &rows)))
        return qn_fail(QN_ERR_INVALID, "its indices do not match its %lld values", (long long)count);
    qn_tensor *indices = NULL;
    qn_status status = qn_tensor_convert(&indices, given, QN_I64);
    for (int64_t i = 0; status == QN_OK && i < count; i++) {
        const int64_t position = position_of(indices, i, &dense->shape);
        if (position < 0)
            status = qn_fail(QN_ERR_INVALID, "the index of its value %lld is outside its shape %s", (long long)i,
                             qn_shape_text(&dense->shape).text);
        else
            memcpy((char *)dense->values + (size_t)position * size, (const char *)values->values + (size_t)i * size,
                   size);
    }
    qn_tensor_destroy(indices);
    return status;
}

qn_status qn_onnx_read_sparse(qn_tensor **out, const char *model_path, const QnOnnx__Sparse *proto,
                              qn_onnx_growth *growth) {
    qn_tensor *values = NULL, *indices = NULL, *dense = NULL;
    qn_shape shape;
    if (!proto) return qn_fail(QN_ERR_INVALID, "empty");
    QN_TRY(qn_shape_init(&shape, (int64_t)proto->n_dims, proto->dims));
    QN_TRY(qn_onnx_read_tensor(&values, model_path, proto->values));
    qn_status status = qn_onnx_grow(growth, (double)qn_shape_count(&shape) * (double)qn_type_size(values->type));
    if (status == QN_OK) status = qn_tensor_zeros(&dense, values->type, &shape);
    if (status == QN_OK && qn_tensor_count(values) > 0) {
        status = qn_onnx_read_tensor(&indices, model_path, proto->indices);
        if (status == QN_OK) status = scatter(dense, values, indices);
    }
    *out = status == QN_OK ? qn_tensor_share(dense) : NULL;
    qn_tensor_destroy(dense);
    qn_tensor_destroy(indices);
    qn_tensor_destroy(values);
    return status;
}
