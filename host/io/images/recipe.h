/* How an image becomes a sample: the preprocessing that was asked for, completed from the model's input. */
#ifndef QN_IO_IMAGES_RECIPE_H
#define QN_IO_IMAGES_RECIPE_H

#include "base/tensor.h"
#include "io/images/images.h"
#include "io/images/preprocessing.h"

typedef struct qn_recipe {
    int short_side;   /* to resize to, or 0 */
    qn_extent resize; /* or to this, or 0 */
    qn_filter filter;
    qn_extent size;     /* of the sample */
    bool crops;         /* otherwise an image of another size is an error */
    bool follows_image; /* a side is that of the image, since nothing else decides it */
    bool never_crops;   /* so it must be resized to just that size */
    bool letterboxes, pads_at_end;
    uint8_t pad_value;
    bool is_bgr;
    int channels;
    bool channels_last;
    qn_type type;
    bool keeps_levels; /* of 0 to 255; otherwise they are brought to 0 to 1 and normalized */
    float mean[QN_RGB], std[QN_RGB];
} qn_recipe;

/* `input` is the shape that the model declares, with negative sizes where it leaves them open, or NULL. A side that
 * nothing else decides is that of `stored` or, if that is NULL, of the image file `first`. */
qn_status qn_recipe_create(qn_recipe *out, const qn_preprocessing *asked, const qn_extent *stored, const char *first,
                           const qn_shape *input, qn_type type);
/* The part of that which sets the type and the normalization, for a recipe that has its channels. */
qn_status qn_recipe_choose_scale(qn_recipe *recipe, const qn_preprocessing *asked, qn_type type);
static inline bool qn_is_channel_count(int64_t size) { return size == 1 || size == QN_RGB; }
static inline bool qn_takes_channels_last(const qn_shape *input) {
    return input->rank == 4 && !qn_is_channel_count(input->dim[1]) && qn_is_channel_count(input->dim[3]);
}
qn_shape qn_recipe_shape(const qn_recipe *recipe, int64_t samples);
static inline size_t qn_recipe_elements(const qn_recipe *recipe) {
    return qn_extent_area(recipe->size) * (size_t)recipe->channels;
}
/* What a pixel from 0 to `white` becomes. In float32 and in torchvision's order, so that the bits are the same. */
static inline float qn_recipe_value(const qn_recipe *recipe, int channel, float pixel, float white) {
    if (recipe->keeps_levels) return pixel * (UINT8_MAX / white);
    return (pixel / white - recipe->mean[channel]) / recipe->std[channel];
}
enum { QN_PIXEL_LEVELS = UINT8_MAX + 1 };
/* What each byte becomes, as [channels, QN_PIXEL_LEVELS] elements of the recipe's type. Fails if that cannot hold one.
 */
qn_status qn_recipe_tabulate(void *levels, const qn_recipe *recipe);
/* Whether an image of that size is neither resized nor cropped. */
bool qn_recipe_keeps_size(const qn_recipe *recipe, qn_extent size);
/* Where an image goes in a sample: the part that is kept of it, once resized, and that part's first pixel. */
typedef struct qn_image_placement {
    qn_resized_axis rows, columns;
    int top, left;
} qn_image_placement;

qn_status qn_recipe_place(qn_image_placement *out, const qn_recipe *recipe, qn_extent image);
/* Resizes and crops or pads an RGB picture, which it may overwrite, to [height, width, channels]. */
qn_status qn_recipe_fit_picture(uint8_t *pixels, const qn_recipe *recipe, qn_picture *picture);
/* The same from a file, which errors name. */
qn_status qn_recipe_read_pixels(uint8_t *pixels, const qn_recipe *recipe, const char *path);

#endif
