#include "io/images/images.h"

#include <string.h>
#include <strings.h>

#include "base/options.h"

static qn_preprocessing read_preprocessing(const qn_options *options) {
    qn_preprocessing p = {.is_imagenet = qn_option_is(options, "preprocess", "imagenet")};
    double sides[QN_MOST_OPTION_NUMBERS] = {0};
    const int resize_count = qn_option_numbers(sides, options, "resize");
    if (resize_count == 1) p.short_side = (int)sides[0];
    if (resize_count == 2) p.resize = (qn_extent){(int)sides[0], (int)sides[1]};
    const int crop_count = qn_option_numbers(sides, options, "crop");
    if (crop_count) p.crop = (qn_extent){(int)sides[0], (int)sides[crop_count - 1]};
    p.mean_count = qn_option_numbers(p.mean, options, "mean");
    p.std_count = qn_option_numbers(p.std, options, "std");
    if (qn_option_is(options, "filter", "bicubic")) p.filter = QN_BICUBIC;
    if (qn_option_is(options, "filter", "lanczos")) p.filter = QN_LANCZOS;
    return p;
}

const char *qn_preprocessing_option(const qn_options *options) {
    static const char *const keys[] = {"preprocess", "resize", "crop", "filter", "mean", "std"};
    for (int i = 0; i < QN_COUNTOF(keys); i++)
        if (qn_option_text(options, keys[i], NULL)) return keys[i];
    return NULL;
}

qn_status qn_images_create(qn_images **out, const qn_options *options) {
    *out = qn_alloc(1, sizeof **out);
    if (!*out) return QN_ERR_NO_MEMORY;
    (*out)->preprocessing = read_preprocessing(options);
    (*out)->threads = (int)qn_option_int(options, "threads", 0);
    return QN_OK;
}

void qn_images_destroy(qn_images *images) {
    if (!images) return;
    qn_pool_release(&images->paths);
    qn_free(images->file);
    qn_free(images);
}

qn_status qn_images_add(qn_images *images, const char *path, int32_t label) {
    QN_TRY(qn_reserve(&images->file, &images->capacity, images->count + 1, sizeof *images->file));
    const size_t size = strlen(path) + 1;
    char *copy = qn_pool_alloc(&images->paths, size, 1);
    if (!copy) return QN_ERR_NO_MEMORY;
    images->file[images->count++] = (qn_image_file){memcpy(copy, path, size), label, 0};
    return QN_OK;
}

bool qn_has_extension(const char *name, const char *extensions) {
    const char *dot = strrchr(name, '.');
    for (qn_list_item item; dot && qn_list_next(&item, &extensions);)
        if (strlen(dot + 1) == item.length && strncasecmp(dot + 1, item.text, item.length) == 0) return true;
    return false;
}
