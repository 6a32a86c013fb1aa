/* How an image file becomes a sample: the preprocessing that was asked for, completed from the model's input. */
#ifndef QN_IO_IMAGES_RECIPE_H
#define QN_IO_IMAGES_RECIPE_H

#include "base/tensor.h"
#include "io/images/images.h"

typedef struct qn_recipe {
    int short_side;   /* to resize to, or 0 */
    qn_extent resize; /* or to this, or 0 */
    qn_filter filter;
    qn_extent size; /* of the sample */
    bool crops;     /* otherwise an image of another size is an error */
    int channels;
    bool channels_last;
    qn_type type;
    float mean[QN_RGB], std[QN_RGB];
} qn_recipe;

/* `input` is the shape that the model declares, with negative sizes where it leaves them open, or NULL. */
qn_status qn_recipe_create(qn_recipe *out, const qn_images *images, const qn_shape *input, qn_type type);
qn_shape qn_recipe_shape(const qn_recipe *recipe, int64_t samples);
static inline size_t qn_recipe_elements(const qn_recipe *recipe) {
    return qn_extent_area(recipe->size) * (size_t)recipe->channels;
}
/* Decodes, resizes and crops to [height, width, channels]. Errors name the file. */
qn_status qn_recipe_read_pixels(uint8_t *pixels, const qn_recipe *recipe, const char *path);

#endif
