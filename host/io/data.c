#include "io/data.h"

#include <inttypes.h>

#include "base/memory.h"
#include "io/images/loader.h"

qn_status qn_data_create(qn_data **out) {
    *out = qn_alloc(1, sizeof **out);
    if (!*out) return QN_ERR_NO_MEMORY;
    (*out)->ops = &qn_stored_source;
    return QN_OK;
}

qn_status qn_data_create_view(qn_data **out, const qn_data *origin) {
    QN_TRY(qn_data_create(out));
    qn_data view = *origin;
    view.ops = &qn_stored_source;
    view.origin = origin;
    view.arrays = (qn_arrays){0};
    view.state = NULL;
    view.folder = NULL;
    view.lines = NULL;
    view.decoded = NULL;
    view.warning = NULL;
    **out = view;
    return QN_OK;
}

void qn_data_destroy(qn_data *data) {
    static const qn_data nothing;
    if (!data) return;
    const qn_data *lender = data->origin ? data->origin : &nothing;
    if (data->ops->release) data->ops->release(data->state);
    qn_arrays_release(&data->arrays);
    qn_array_folder_destroy(data->folder);
    qn_json_lines_destroy(data->lines);
    qn_tensor_destroy(data->decoded);
    qn_free(data->warning);
    if (data->images != lender->images) qn_images_destroy(data->images);
    if (data->sample_paths != lender->sample_paths) qn_free(data->sample_paths);
    if (data->source != lender->source) qn_free(data->source);
    if (data->labels_source != lender->labels_source) qn_free(data->labels_source);
    qn_free(data);
}

void qn_data_set_loss(qn_data *data, qn_loss *loss, void *user) {
    data->callbacks.loss = loss;
    data->callbacks.loss_user = user;
}

void qn_data_set_metric(qn_data *data, qn_metric *metric, void *user) {
    data->callbacks.metric = metric;
    data->callbacks.metric_user = user;
}

void qn_data_set_calibration(qn_data *data, const qn_data *calibration) { data->calibration = calibration; }

qn_status qn_data_require_stored(const qn_data *data, const char *action) {
    if (!data->ops->is_stream && !data->folder && !data->lines) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "cannot %s a %s, since it has no whole arrays", action,
                   data->folder  ? "folder of arrays"
                   : data->lines ? "file of JSON Lines"
                                 : "source of batches");
}

qn_status qn_data_require_second_pass(const qn_data *data) {
    if (!data->is_one_pass) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "the job needs another pass over the source of batches, which cannot start again");
}

qn_status qn_data_add(qn_data *data, const char *name, const qn_tensor *tensor) {
    QN_TRY(qn_data_require_stored(data, "add an array to"));
    return qn_arrays_add(&data->arrays, name, tensor);
}

qn_status qn_data_add_image_labels(qn_data *data) {
    const qn_images *images = data->images;
    qn_tensor *labels = NULL;
    QN_TRY(qn_tensor_zeros(&labels, QN_I64, &(qn_shape){1, {(int64_t)images->count}}));
    for (size_t i = 0; i < images->count; i++) ((int64_t *)labels->values)[i] = images->file[i].label;
    const qn_status status = qn_data_add(data, QN_LABELS, labels);
    qn_tensor_destroy(labels);
    return status;
}

static qn_status decode_images(qn_tensor **out, const qn_data *data) {
    const qn_images *images = data->images;
    qn_recipe recipe;
    qn_loader *loader = NULL;
    QN_TRY(qn_recipe_create(&recipe, &data->preprocessing, NULL, images->file[0].path, NULL, QN_F32));
    const qn_shape shape = qn_recipe_shape(&recipe, (int64_t)images->count);
    QN_TRY(qn_tensor_zeros(out, QN_F32, &shape));
    qn_status status = qn_loader_create(&loader, images, &recipe, images->count);
    if (status == QN_OK) status = qn_loader_read((*out)->values, loader, NULL);
    qn_loader_destroy(loader);
    if (status == QN_OK) return QN_OK;
    qn_tensor_destroy(*out);
    *out = NULL;
    return status;
}

/* Reads the whole array into memory, where it stays. Gives NULL if there is none of that name. */
static qn_status fetch(const qn_tensor **out, const qn_data *data, const char *name) {
    QN_TRY(qn_data_require_stored(data, "read or save all of"));
    qn_named_array *array = qn_arrays_entry(&data->arrays, name);
    const bool names_images = !array && data->images && !name[0];
    qn_status status = array ? qn_array_load(array) : QN_OK;
    if (names_images && !data->decoded) status = decode_images(&((qn_data *)data)->decoded, data);
    *out = array ? array->tensor : names_images ? data->decoded : NULL;
    return status == QN_OK ? QN_OK : qn_fail_in(status, "%s", qn_data_name(data));
}

const qn_tensor *qn_data_find(const qn_data *data, const char *name) {
    const qn_tensor *tensor = NULL;
    return fetch(&tensor, data, name) == QN_OK ? tensor : NULL;
}

const char *qn_data_array_name(const qn_data *data, int index) {
    return index >= 0 && (size_t)index < data->arrays.count ? data->arrays.item[index].name : NULL;
}

static qn_status fetch_into(qn_arrays *arrays, const qn_data *data, const char *name) {
    const qn_tensor *tensor = NULL;
    QN_TRY(fetch(&tensor, data, name));
    return qn_arrays_add(arrays, name, tensor);
}

qn_status qn_data_save(const qn_data *data, const char *path) {
    qn_arrays all = {0};
    QN_TRY(qn_data_require_stored(data, "read or save all of"));
    qn_status status = data->images ? fetch_into(&all, data, "") : QN_OK;
    for (size_t i = 0; i < data->arrays.count && status == QN_OK; i++)
        status = fetch_into(&all, data, data->arrays.item[i].name);
    if (status == QN_OK) status = qn_arrays_write(&all, path);
    qn_arrays_release(&all);
    return status;
}

qn_sample_text qn_data_sample_name(const qn_data *data, int64_t row) {
    qn_sample_text out;
    const int length = snprintf(out.text, sizeof out.text, "sample %" PRId64, row);
    const char *path = data->sample_paths ? data->sample_paths[row] : NULL;
    if (data->images && (size_t)row < data->images->count) path = data->images->file[row].path;
    if (path) snprintf(out.text + length, sizeof out.text - (size_t)length, " (%s)", path);
    return out;
}

char *qn_data_take_warning(const qn_data *data) {
    data = qn_data_root(data);
    char *warning = data->warning;
    if (warning) ((qn_data *)data)->warning = NULL;
    return warning;
}
