#include "io/images/pixel_array.h"

#include <math.h>

#include "base/memory.h"

/* How far from a whole level a float may be, and still stand for it. In float16, level / 255 is off by up to 0.07. */
#define LEVEL_TOLERANCE 0.1

static qn_pixel_layout layout_without_image(const qn_shape *array) {
    return (qn_pixel_layout){.area = qn_shape_span(array, 1, array->rank), .channels = 1};
}

qn_pixel_layout qn_pixel_layout_of(const qn_shape *array, bool prefers_last) {
    const int64_t *dim = array->dim;
    const bool may_be_first = array->rank == 4 && qn_is_channel_count(dim[1]);
    const bool is_last = array->rank == 4 && qn_is_channel_count(dim[3]) && (prefers_last || !may_be_first);
    if (array->rank != 3 && !may_be_first && !is_last) return layout_without_image(array);
    const int64_t *sides = array->rank == 3 || is_last ? dim + 1 : dim + 2;
    if (QN_MAX(sides[0], sides[1]) > INT32_MAX || QN_MIN(sides[0], sides[1]) == 0) return layout_without_image(array);
    const int64_t channels = array->rank == 3 ? 1 : dim[is_last ? 3 : 1];
    return (qn_pixel_layout){{(int)sides[0], (int)sides[1]}, sides[0] * sides[1], (int)channels, is_last};
}

static qn_pixel_array describe(const qn_preprocessing *asked, qn_type stored_type, qn_pixel_layout layout) {
    const bool is_fraction = qn_type_is_float(stored_type) && asked->preset != QN_ZERO_TO_255;
    return (qn_pixel_array){.type = stored_type, .white = is_fraction ? 1 : UINT8_MAX, .layout = layout};
}

qn_status qn_pixel_array_as_shaped(qn_pixel_array *out, const qn_preprocessing *asked, qn_type stored_type,
                                   const qn_shape *shape, qn_type type) {
    *out = describe(asked, stored_type, qn_pixel_layout_of(shape, false));
    out->recipe = (qn_recipe){.channels = out->layout.channels, .channels_last = out->layout.channels_last};
    return qn_recipe_choose_scale(&out->recipe, asked, type);
}

qn_status qn_pixel_array_for_input(qn_pixel_array *out, const qn_preprocessing *asked, qn_type stored_type,
                                   const qn_shape *shape, const qn_shape *input, qn_type type) {
    *out = describe(asked, stored_type, qn_pixel_layout_of(shape, input && qn_takes_channels_last(input)));
    const qn_extent size = out->layout.size;
    const qn_recipe *recipe = &out->recipe;
    if (!size.height)
        return qn_fail(QN_ERR_INVALID,
                       "its array of shape %s does not hold images of 1 or 3 channels, so %s cannot apply",
                       qn_shape_text(shape).text, asked->key);
    QN_TRY(qn_recipe_create(&out->recipe, asked, &size, NULL, input, type));
    /* A model that takes vectors says nothing of their order, so the array's own is the best evidence. */
    if (input && input->rank == 2) out->recipe.channels_last = out->layout.channels_last;
    out->is_refitted =
        !qn_recipe_keeps_size(recipe, size) || recipe->channels != out->layout.channels || recipe->is_bgr;
    return QN_OK;
}

static int64_t index_in(int channels, bool channels_last, int64_t area, int64_t pixel, int channel) {
    return channels_last ? pixel * channels + channel : channel * area + pixel;
}

static inline qn_status read_pixel(float *out, const qn_pixel_array *array, const void *row, int64_t index) {
    if (array->type == QN_U8) {
        *out = ((const uint8_t *)row)[index];
        return QN_OK;
    }
    const double value = qn_element_get(array->type, row, index);
    *out = (float)value;
    if (value >= 0 && value <= array->white) return QN_OK;
    return qn_fail(QN_ERR_INVALID,
                   "it holds %g, but preprocessing takes %s pixels from 0 to %g; store pixels as uint8, or give "
                   "samples that are ready for the model without any preprocessing flag",
                   value, qn_type_name(array->type), (double)array->white);
}

/* The usual case, in a loop that the compiler can vectorize. */
static void normalize_plane(float *restrict to, const uint8_t *restrict plane, int64_t area, qn_recipe recipe,
                            int channel) {
    for (int64_t i = 0; i < area; i++) to[i] = qn_recipe_value(&recipe, channel, plane[i], UINT8_MAX);
}

/* Normalizes, and changes the layout if the recipe's is another. */
static qn_status normalize(void *sample, const qn_recipe *recipe, const qn_pixel_array *array, const void *row) {
    const qn_pixel_layout *from = &array->layout;
    const bool has_planes = from->channels == 1 || (!from->channels_last && !recipe->channels_last);
    if (has_planes && array->type == QN_U8 && recipe->type == QN_F32) {
        for (int c = 0; c < from->channels; c++)
            normalize_plane((float *)sample + c * from->area, (const uint8_t *)row + c * from->area, from->area,
                            *recipe, c);
        return QN_OK;
    }
    for (int c = 0; c < from->channels; c++)
        for (int64_t i = 0; i < from->area; i++) {
            float pixel = 0;
            QN_TRY(read_pixel(&pixel, array, row, index_in(from->channels, from->channels_last, from->area, i, c)));
            const int64_t to = index_in(from->channels, recipe->channels_last, from->area, i, c);
            const float value = qn_recipe_value(recipe, c, pixel, array->white);
            if (recipe->type == QN_F32)
                ((float *)sample)[to] = value;
            else
                QN_TRY(qn_element_set(recipe->type, sample, to, value));
        }
    return QN_OK;
}

/* As a decoder would give it: RGB bytes, with grey repeated. */
static qn_status make_picture(qn_picture *out, const qn_pixel_array *array, const void *row) {
    const qn_pixel_layout *from = &array->layout;
    QN_TRY(qn_picture_allocate(out, (uint32_t)from->size.height, (uint32_t)from->size.width));
    for (int64_t i = 0; i < from->area; i++)
        for (int c = 0; c < QN_RGB; c++) {
            const int64_t index = index_in(from->channels, from->channels_last, from->area, i, c % from->channels);
            float pixel = 0;
            QN_TRY(read_pixel(&pixel, array, row, index));
            const float level = pixel * (UINT8_MAX / array->white);
            const uint8_t byte = (uint8_t)(level + 0.5F);
            if (fabsf(level - (float)byte) > LEVEL_TOLERANCE)
                return qn_fail(QN_ERR_INVALID,
                               "it holds %g, which is none of the 256 levels that resizing, cropping and a change of "
                               "channels work on; store pixels as uint8",
                               (double)pixel);
            out->pixels[i * QN_RGB + c] = byte;
        }
    return QN_OK;
}

qn_status qn_pixel_array_refit(uint8_t *pixels, const qn_pixel_array *array, const void *row) {
    qn_picture picture = {0};
    qn_status status = make_picture(&picture, array, row);
    if (status == QN_OK) status = qn_recipe_fit_picture(pixels, &array->recipe, &picture);
    qn_free(picture.pixels);
    return status;
}

qn_status qn_pixel_array_convert(void *sample, const qn_pixel_array *array, const void *row) {
    const qn_recipe *recipe = &array->recipe;
    if (!array->is_refitted) return normalize(sample, recipe, array, row);
    const qn_pixel_array fitted = {.type = QN_U8, .white = UINT8_MAX, .layout = qn_pixel_layout_when_fitted(recipe)};
    uint8_t *pixels = qn_alloc(qn_recipe_elements(recipe), 1);
    qn_status status = pixels ? qn_pixel_array_refit(pixels, array, row) : QN_ERR_NO_MEMORY;
    if (status == QN_OK) status = normalize(sample, recipe, &fitted, pixels);
    qn_free(pixels);
    return status;
}
