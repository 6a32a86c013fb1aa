#include "io/data.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/options.h"
#include "base/random.h"

qn_status qn_data_create(qn_data **out) {
    *out = qn_alloc(1, sizeof **out);
    return *out ? QN_OK : QN_ERR_NO_MEMORY;
}

void qn_data_destroy(qn_data *data) {
    if (!data) return;
    qn_arrays_release(&data->arrays);
    qn_free(data->source);
    qn_free(data);
}

qn_status qn_data_add(qn_data *data, const char *name, const qn_tensor *tensor) {
    return qn_arrays_add(&data->arrays, name, tensor);
}

const qn_tensor *qn_data_find(const qn_data *data, const char *name) { return qn_arrays_find(&data->arrays, name); }

qn_status qn_data_save(const qn_data *data, const char *path) { return qn_arrays_write(&data->arrays, path); }

static qn_status read_labels(qn_data *data, const char *path) {
    qn_arrays file = {0};
    qn_array_format format;
    if (qn_data_find(data, QN_LABELS))
        return qn_fail(QN_ERR_INVALID, "%s: it has labels of its own, so those of %s cannot apply", data->source, path);
    QN_TRY(qn_arrays_read(&file, &format, path));
    const qn_tensor *labels = file.count == 1 ? file.item[0].tensor : qn_arrays_find(&file, QN_LABELS);
    const qn_status status = labels ? qn_data_add(data, QN_LABELS, labels)
                                    : qn_fail(QN_ERR_INVALID, "%s: no array is named '" QN_LABELS "'", path);
    qn_arrays_release(&file);
    return status;
}

static qn_status keep_first(qn_data *data, int64_t limit) {
    qn_samples all;
    QN_TRY(qn_samples_all(&all, data));
    for (size_t i = 0; i < data->arrays.count && limit < all.count; i++) {
        qn_tensor *whole = data->arrays.item[i].tensor, *part = NULL;
        qn_shape shape = whole->shape;
        shape.dim[0] = limit;
        QN_TRY(qn_tensor_create(&part, whole->type, shape.rank, shape.dim, whole->values));
        data->arrays.item[i].tensor = part;
        qn_tensor_destroy(whole);
    }
    return QN_OK;
}

static qn_status read_data(qn_data *data, const char *path, const qn_options *options) {
    qn_array_format format;
    data->source = qn_copy_text(path);
    if (!data->source) return QN_ERR_NO_MEMORY;
    QN_TRY(qn_arrays_read(&data->arrays, &format, path));
    data->holds_pixels = format == QN_FORMAT_IDX && data->arrays.item[0].tensor->type == QN_U8;
    const char *labels = qn_option_text(options, "labels", NULL);
    char *beside = NULL;
    if (!labels && format == QN_FORMAT_IDX) QN_TRY(qn_idx_find_labels(&beside, path));
    const qn_status status = labels || beside ? read_labels(data, labels ? labels : beside) : QN_OK;
    qn_free(beside);
    const int64_t limit = qn_option_int(options, "limit", 0);
    return status == QN_OK && limit ? keep_first(data, limit) : status;
}

qn_status qn_data_load(qn_data **out, const char *path, const qn_options *options) {
    QN_TRY(qn_data_create(out));
    const qn_status status = read_data(*out, path, options);
    if (status == QN_OK) return QN_OK;
    qn_data_destroy(*out);
    *out = NULL;
    return status;
}

qn_status qn_samples_all(qn_samples *out, const qn_data *data) {
    *out = (qn_samples){.data = data};
    for (size_t i = 0; i < data->arrays.count; i++) {
        const qn_named_array *array = &data->arrays.item[i];
        const int64_t count = array->tensor->shape.rank ? array->tensor->shape.dim[0] : 0;
        if (i > 0 && count != out->count)
            return qn_fail(QN_ERR_INVALID, "%s: there are %" PRId64 " samples, but %" PRId64 " in '%s'",
                           qn_data_name(data), out->count, count, array->name);
        out->count = count;
    }
    return out->count ? QN_OK : qn_fail(QN_ERR_INVALID, "%s: there are no samples", qn_data_name(data));
}

void qn_samples_split(qn_samples *kept, qn_samples *held_out, qn_samples all, int64_t count) {
    *kept = (qn_samples){all.data, all.count - count, count, all.count / count, false};
    *held_out = (qn_samples){all.data, count, count, all.count / count, true};
}

int64_t qn_samples_row(const qn_samples *samples, int64_t index) {
    if (samples->blocks == 0) return index;
    const int64_t size = samples->block_size, block = samples->is_held_out ? index : index / (size - 1);
    if (block >= samples->blocks) return index + samples->blocks;
    const int64_t held = (int64_t)(qn_random_bits(0, 0, (uint64_t)block) % (uint64_t)size), offset = index % (size - 1);
    return block * size + (samples->is_held_out ? held : offset + (offset >= held));
}
