/* A data set of image files: where they are, their labels, and how they were asked to be preprocessed. */
#ifndef QN_IO_IMAGES_IMAGES_H
#define QN_IO_IMAGES_IMAGES_H

#include "base/memory.h"
#include "io/images/resize.h"

enum { QN_PATH_SIZE = 4096, QN_NO_LABEL = -1 };

/* What the options say. A size or a count of 0 was not given. */
typedef struct qn_preprocessing {
    bool is_imagenet;
    int short_side;
    qn_extent resize, crop;
    qn_filter filter;
    int mean_count, std_count;
    double mean[QN_RGB], std[QN_RGB];
} qn_preprocessing;

typedef struct qn_image_file {
    const char *path;
    int32_t label; /* all or none are QN_NO_LABEL */
    int32_t turn;  /* how many of its class come before it */
} qn_image_file;

typedef struct qn_images {
    qn_image_file *file;
    size_t count, capacity;
    qn_pool paths;
    qn_preprocessing preprocessing;
    int threads; /* 0 for all cores */
    char warning[QN_MESSAGE_SIZE];
} qn_images;

qn_status qn_images_create(qn_images **out, const qn_options *options);
void qn_images_destroy(qn_images *images);
qn_status qn_images_add(qn_images *images, const char *path, int32_t label);
/* The key of a preprocessing option that is set, or NULL. */
const char *qn_preprocessing_option(const qn_options *options);
/* Whether a name ends in one of the extensions, which have commas between them, in either case. */
bool qn_has_extension(const char *name, const char *extensions);

#define QN_IMAGE_EXTENSIONS "jpg,jpeg,jpe,jfif,png"

/* Adds the images of a `path label` list, and makes sure that the first `checked` exist. A file that is no list at all
 * adds none. Errors leave out `path`. */
qn_status qn_images_read_list(qn_images *images, const char *path, size_t checked);
/* Adds the images of a folder, or of its class folders, which take turns. */
qn_status qn_images_read_folder(qn_images *images, const char *path);

#endif
