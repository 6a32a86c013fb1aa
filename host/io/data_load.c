/* Loading a data set: telling what a path holds, finding its labels, and keeping its first samples. */
#include <sys/stat.h>

#include "base/options.h"
#include "io/arrays/array_formats.h"
#include "io/images/image_labels.h"
#include "io/samples.h"

/* Arrays up to this size in all are held in memory, where shuffled rows cost no system call. */
enum { MOST_BYTES_IN_MEMORY = 64 << 20 };

static qn_array_budget budget_of(const qn_options *options) {
    return (qn_array_budget){MOST_BYTES_IN_MEMORY, qn_option_int_or(options, "limit", INT64_MAX)};
}

static qn_status warn(qn_data *data, const char *message) {
    data->warning = qn_copy_text(message);
    return data->warning ? QN_OK : QN_ERR_NO_MEMORY;
}

static qn_status keep_first(qn_data *data, int64_t limit) {
    qn_samples all;
    if (data->folder || data->lines) return QN_OK; /* its samples are not counted until a view is made */
    QN_TRY(qn_samples_all(&all, data));
    if (data->images) data->images->count = (size_t)QN_MIN(limit, all.count);
    for (size_t i = 0; i < data->arrays.count && limit < all.count; i++)
        QN_TRY(qn_array_keep_first(&data->arrays.item[i], limit));
    return QN_OK;
}

typedef enum data_kind { ARRAYS, FOLDER, ONE_IMAGE, JSON_LINES, PERHAPS_A_LIST } data_kind;

/* A file that cannot be read is left to the reader of arrays, which says why. */
static data_kind kind_of(const char *path) {
    struct stat info;
    if (stat(path, &info) != 0) return ARRAYS;
    if (S_ISDIR(info.st_mode)) return FOLDER;
    FILE *file = S_ISREG(info.st_mode) ? fopen(path, "rbe") : NULL;
    if (!file) return ARRAYS;
    uint8_t start[QN_FILE_START_BYTES] = {0};
    const size_t got = fread(start, 1, sizeof start, file);
    fclose(file);
    /* A small BMP file starts like data.bin, and the count of a data.bin may look like an image's magic number. */
    if (qn_picture_has_magic(start) && !qn_data_bin_fits(start, (uint64_t)info.st_size)) return ONE_IMAGE;
    if (got == 0 || qn_arrays_recognize(start, (uint64_t)info.st_size)) return ARRAYS;
    return qn_json_lines_recognize(start) ? JSON_LINES : PERHAPS_A_LIST;
}

/* Folders of the images then only sort them, and are no classes. */
static qn_status read_masks(qn_data *data, data_kind kind, const char *path, const qn_options *options) {
    qn_images *images = data->images;
    if (!images || (kind == ONE_IMAGE && images->count > 1))
        return qn_fail(QN_ERR_INVALID, "%s: masks in files need image files, one for each", path);
    qn_arrays_release(&data->arrays);
    images->class_count = 0;
    if (kind == ONE_IMAGE) return qn_images_set_mask(images, 0, path);
    return qn_images_find_masks(images, data->source, path, (size_t)qn_option_int_or(options, "limit", INT64_MAX));
}

static qn_status read_named_labels(qn_data *data, const char *path) {
    if (!data->images)
        return qn_fail(QN_ERR_INVALID, "%s: its lines are not numbers; give each sample's class number, not a name",
                       path);
    QN_TRY(qn_images_label_by_name(data->images, path));
    return qn_data_add_image_labels(data);
}

static qn_status adopt_labels(qn_data *data, const qn_arrays *file, const char *path) {
    qn_named_array *labels = file->count == 1 ? &file->item[0] : qn_arrays_entry(file, QN_LABELS);
    if (!labels) return qn_fail(QN_ERR_INVALID, "%s: no array is named '" QN_LABELS "'", path);
    return qn_arrays_adopt(&data->arrays, QN_LABELS, labels);
}

static qn_status read_labels(qn_data *data, const char *path, const qn_options *options) {
    const data_kind kind = kind_of(path);
    const bool are_masks = kind == FOLDER || kind == ONE_IMAGE, has_folders = data->images && data->images->class_count;
    const bool has_own = qn_data_has_labels(data) ||
                         (data->folder && qn_arrays_entry(&data->folder->file->arrays, QN_LABELS)) ||
                         (data->lines && qn_json_lines_have(data->lines, QN_LABELS));
    qn_arrays file = {0};
    if (has_own && !(are_masks && has_folders))
        return qn_fail(QN_ERR_INVALID, "%s: it has labels of its own, so those of %s cannot apply", data->source, path);
    if (are_masks) return read_masks(data, kind, path, options);
    QN_TRY(kind == ARRAYS ? qn_arrays_open(&file, NULL, path, budget_of(options)) : qn_arrays_read_text(&file, path));
    const qn_status status =
        kind == ARRAYS || file.count ? adopt_labels(data, &file, path) : read_named_labels(data, path);
    qn_arrays_release(&file);
    return status;
}

static qn_status read_array_folder(qn_data *data, const qn_options *options) {
    qn_images_destroy(data->images);
    data->images = NULL;
    QN_TRY(qn_array_folder_open(&data->folder, data->source, qn_option_int_or(options, "limit", INT64_MAX)));
    if (data->folder) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "the folder holds no " QN_IMAGE_FORMATS
                                   " files, and at its top no .npy, .npz or .safetensors files");
}

static qn_status read_images(qn_data *data, data_kind kind, const qn_options *options) {
    const char *path = data->source;
    QN_TRY(qn_images_create(&data->images, (int)qn_option_int(options, "threads")));
    qn_images *images = data->images;
    if (kind == FOLDER) QN_TRY(qn_images_read_folder(images, path));
    if (kind == FOLDER && images->count == 0) return read_array_folder(data, options);
    if (kind == ONE_IMAGE) QN_TRY(qn_images_add(images, path, QN_NO_LABEL));
    if (kind == PERHAPS_A_LIST)
        QN_TRY(qn_images_read_list(images, path, (size_t)qn_option_int_or(options, "limit", INT64_MAX)));
    if (images->count == 0)
        return qn_fail(QN_ERR_INVALID,
                       "not IDX, .npy, .npz, safetensors or data.bin, nor an image or a list of images");
    if (images->warning[0]) QN_TRY(warn(data, images->warning));
    return images->file[0].label == QN_NO_LABEL ? QN_OK : qn_data_add_image_labels(data);
}

static qn_status read_arrays(qn_data *data, const qn_options *options) {
    qn_array_format format;
    QN_TRY(qn_arrays_open(&data->arrays, &format, data->source, budget_of(options)));
    data->is_flat = format == QN_FORMAT_DATA_BIN;
    data->holds_pixels = format == QN_FORMAT_IDX && qn_array_type(&data->arrays.item[0]) == QN_U8;
    if (format != QN_FORMAT_IDX || qn_option_given(options, "labels")) return QN_OK;
    char *beside = NULL;
    QN_TRY(qn_idx_find_labels(&beside, data->source));
    const qn_status status = beside ? read_labels(data, beside, options) : QN_OK;
    qn_free(beside);
    return status;
}

static qn_status read_data(qn_data *data, const char *path, const qn_options *options) {
    data->source = qn_copy_text(path);
    if (!data->source) return QN_ERR_NO_MEMORY;
    const data_kind kind = kind_of(path);
    const qn_status status = kind == ARRAYS ? read_arrays(data, options)
                             : kind == JSON_LINES
                                 ? qn_json_lines_open(&data->lines, path, qn_option_int_or(options, "limit", INT64_MAX))
                                 : read_images(data, kind, options);
    if (status != QN_OK) return kind == ARRAYS ? status : qn_fail_in(status, "%s", path);
    const char *labels = qn_option_text(options, "labels");
    if (labels) {
        data->labels_source = qn_copy_text(labels);
        QN_TRY(data->labels_source ? read_labels(data, labels, options) : QN_ERR_NO_MEMORY);
    }
    data->limit = qn_option_int(options, "limit");
    return data->limit ? keep_first(data, data->limit) : QN_OK;
}

qn_status qn_data_load(qn_data **out, const char *path, const qn_options *options) {
    QN_TRY(qn_data_create(out));
    qn_status status = qn_preprocessing_read(&(*out)->preprocessing, options);
    if (status == QN_OK && path) status = read_data(*out, path, options);
    if (status == QN_OK) return QN_OK;
    qn_data_destroy(*out);
    *out = NULL;
    return status;
}
