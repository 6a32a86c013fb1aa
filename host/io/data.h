/* Data sets. */
#ifndef QN_IO_DATA_H
#define QN_IO_DATA_H

#include "io/arrays/array_folder.h"
#include "io/arrays/json_lines.h"
#include "io/callback.h"
#include "io/images/images.h"
#include "io/images/preprocessing.h"
#include "io/source.h"

struct qn_data {
    const qn_source_ops *ops;
    void *state;           /* the source's own */
    const qn_data *origin; /* of a view: the set that it is made from, and that owns whatever both point to */
    qn_callbacks callbacks;
    const qn_data *calibration; /* what quantize calibrates on in its place, or NULL */
    qn_arrays arrays;           /* of a set of several chunks: those of the first */
    qn_array_folder *folder;    /* files of arrays, which only a view for some model makes into samples */
    qn_json_lines *lines;       /* likewise */
    const char **sample_paths;  /* of such a view: the file or the line of each sample */
    qn_extent image_size;       /* in a chunk of images that differ in size: that of its first; else 0 */
    qn_images *images;          /* the unnamed array, if it is image files */
    qn_tensor *decoded;         /* all of those, once qn_data_find was asked for them */
    char *warning;              /* for the first job that uses it to give */
    char *source;               /* the path it was read from, or NULL */
    char *labels_source;        /* the path that the option `labels` gave, or NULL */
    const char *classes_source; /* the path of another set whose class folders number its own, or NULL */
    qn_preprocessing preprocessing;
    int64_t limit;         /* the option of that name, or 0 */
    bool is_flat;          /* its unnamed array does not say what shape a sample has */
    bool holds_pixels;     /* its unnamed array is an IDX file's bytes, which stand for byte / 255 */
    bool is_for_one_image; /* of a view: the model's input [?, ?, ?] is [3, H, W], and no batch */
    bool is_one_pass;      /* it is a stream that cannot start again */
};

/* A set without arrays that borrows the images, the paths and the settings of `origin`, which must outlive it. */
qn_status qn_data_create_view(qn_data **out, const qn_data *origin);
/* The set that the user gave. */
static inline const qn_data *qn_data_root(const qn_data *data) {
    while (data->origin) data = data->origin;
    return data;
}
/* Whether its samples differ in shape, and can be read in any order. */
static inline bool qn_data_is_grouped(const qn_data *data) { return data->ops->chunk_end != NULL; }

/* Whether a caller's loss or metric reads the arrays that no input of the model does. */
static inline bool qn_data_has_callbacks(const qn_data *data) { return data->callbacks.loss || data->callbacks.metric; }
/* Whether each image comes with a file that labels its pixels. */
static inline bool qn_data_has_mask_files(const qn_data *data) { return data->images && data->images->file[0].mask; }
static inline bool qn_data_has_labels(const qn_data *data) {
    return qn_arrays_entry(&data->arrays, QN_LABELS) || qn_data_has_mask_files(data);
}
static inline bool qn_data_has_mask(const qn_data *data) {
    return qn_arrays_entry(&data->arrays, QN_LOSS_MASK) != NULL;
}
/* Whether evaluation computes a built-in loss on it. Where there is a callback, only that knows what labels mean. */
static inline bool qn_data_is_scored_by_labels(const qn_data *data) {
    return qn_data_has_labels(data) && !qn_data_has_callbacks(data);
}
/* Fails for a stream, a folder of arrays or JSON Lines, which have no whole arrays. `action` is what the message says
 * cannot be done. */
qn_status qn_data_require_stored(const qn_data *data, const char *action);
/* Fails for a stream that cannot start again. */
qn_status qn_data_require_second_pass(const qn_data *data);

/* What messages call it. */
static inline const char *qn_data_name(const qn_data *data) { return data->source ? data->source : "the data"; }

/* "sample 7", or "sample 7 (PATH)" for an image or a file of a folder. */
typedef struct qn_sample_text {
    char text[QN_MESSAGE_SIZE / 2];
} qn_sample_text;

qn_sample_text qn_data_sample_name(const qn_data *data, int64_t row);
/* Adds the labels of its images as the array of labels. */
qn_status qn_data_add_image_labels(qn_data *data);
/* What the user should know about how it was read, or NULL. Gives it only once; the caller frees it with qn_free. */
char *qn_data_take_warning(const qn_data *data);

#endif
