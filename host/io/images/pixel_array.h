/* Preprocessing the rows of an array, so that they give the samples that the same images would give from files. */
#ifndef QN_IO_IMAGES_PIXEL_ARRAY_H
#define QN_IO_IMAGES_PIXEL_ARRAY_H

#include "io/images/recipe.h"

/* How a sample's pixels lie in a row. One that is not an image has one channel, and no size. */
typedef struct qn_pixel_layout {
    qn_extent size;
    int64_t area;
    int channels;
    bool channels_last;
} qn_pixel_layout;

/* [N, C, H, W] and [N, H, W, C] are images if C is 1 or 3, and [N, H, W] is grey. Channels come first in a shape that
 * can be read both ways, unless `prefers_last`. */
qn_pixel_layout qn_pixel_layout_of(const qn_shape *array, bool prefers_last);
/* That of the bytes which qn_recipe_fit_picture writes. */
static inline qn_pixel_layout qn_pixel_layout_when_fitted(const qn_recipe *recipe) {
    return (qn_pixel_layout){recipe->size, (int64_t)qn_extent_area(recipe->size), recipe->channels, true};
}

typedef struct qn_pixel_array {
    qn_type type;
    float white; /* what stands for it in the array: 255, or 1 in floats */
    qn_pixel_layout layout;
    bool is_refitted; /* its pixels change, by resizing, cropping, or another count or order of channels */
    qn_recipe recipe;
} qn_pixel_array;

/* For an array that already has the shape which the input takes, and is only normalized. */
qn_status qn_pixel_array_as_shaped(qn_pixel_array *out, const qn_preprocessing *asked, qn_type stored_type,
                                   const qn_shape *shape, qn_type type);
/* For an array of images that is brought to the shape qn_recipe_shape(&out->recipe). `input` is as for a recipe. */
qn_status qn_pixel_array_for_input(qn_pixel_array *out, const qn_preprocessing *asked, qn_type stored_type,
                                   const qn_shape *shape, const qn_shape *input, qn_type type);
/* Writes one sample. Fails if the row holds anything but pixels. */
qn_status qn_pixel_array_convert(void *sample, const qn_pixel_array *array, const void *row);
/* For an array that is refitted, the first half of that: bytes that are yet to be normalized. */
qn_status qn_pixel_array_refit(uint8_t *pixels, const qn_pixel_array *array, const void *row);

#endif
