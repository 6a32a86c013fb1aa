#include "io/images/recipe.h"

#include <math.h>
#include <string.h>

enum { IMAGENET_CROP = 224, IMAGENET_SHORT_SIDE = 256, LONGEST_SAMPLE_SIDE = 16384 };

/* For red, green and blue, and then for the reverse order. The last of each is their mean, for grey. */
static const double imagenet_mean[][QN_RGB + 1] = {{0.485, 0.456, 0.406, 0.449}, {0.406, 0.456, 0.485, 0.449}};
static const double imagenet_std[][QN_RGB + 1] = {{0.229, 0.224, 0.225, 0.226}, {0.225, 0.224, 0.229, 0.226}};

/* Sets the layout, and whichever sides the model fixes. */
static qn_status follow_input(qn_recipe *recipe, const qn_shape *input) {
    const int64_t *dim = input->dim, *sides = dim + 1;
    if (input->rank == 2) return QN_OK;
    if (input->rank == 3) {
        recipe->channels = 1;
    } else if (qn_takes_channels_last(input)) {
        recipe->channels = (int)dim[3];
        recipe->channels_last = true;
    } else if (input->rank == 4 && (qn_is_channel_count(dim[1]) || dim[1] < 0)) {
        recipe->channels = dim[1] == 1 ? 1 : QN_RGB;
        sides++;
    } else {
        return qn_fail(QN_ERR_INVALID, "its shape %s is not that of images with 1 or 3 channels",
                       qn_shape_text(input).text);
    }
    if (QN_MAX(sides[0], sides[1]) > LONGEST_SAMPLE_SIDE)
        return qn_fail(QN_ERR_UNSUPPORTED, "its shape %s has a side above the limit of %d", qn_shape_text(input).text,
                       LONGEST_SAMPLE_SIDE);
    recipe->size = (qn_extent){(int)QN_MAX(sides[0], 0), (int)QN_MAX(sides[1], 0)};
    return QN_OK;
}

static void fill_open_sides(qn_extent *size, qn_extent from) {
    if (!size->height) size->height = from.height;
    if (!size->width) size->width = from.width;
}

/* The sizes are torchvision's: the long side rounds down, and half an odd margin rounds to even. */
static qn_resized_axis plan_axis(const qn_recipe *recipe, int length, int short_length, int exact, int kept) {
    int64_t resized = exact ? exact : length;
    if (recipe->short_side) resized = (int64_t)recipe->short_side * length / short_length;
    const int64_t margin = resized - kept;
    return (qn_resized_axis){resized, margin / 2 + (margin % 4 == 3), kept};
}

static qn_image_placement plan_crop(const qn_recipe *recipe, qn_extent from) {
    const int short_length = QN_MIN(from.height, from.width);
    return (qn_image_placement){
        .rows = plan_axis(recipe, from.height, short_length, recipe->resize.height, recipe->size.height),
        .columns = plan_axis(recipe, from.width, short_length, recipe->resize.width, recipe->size.width)};
}

/* The sizes are Ultralytics': they round to the nearest, and the odd pixel of a margin goes to the end. */
static qn_image_placement plan_letterbox(const qn_recipe *recipe, qn_extent from) {
    const qn_extent to = recipe->size;
    const double factor = fmin((double)to.height / from.height, (double)to.width / from.width);
    const int height = (int)fmax(rint(from.height * factor), 1), width = (int)fmax(rint(from.width * factor), 1);
    return (qn_image_placement){{height, 0, height},
                                {width, 0, width},
                                recipe->pads_at_end ? 0 : (to.height - height) / 2,
                                recipe->pads_at_end ? 0 : (to.width - width) / 2};
}

static qn_status take_size(qn_recipe *recipe, qn_extent given, const char *key) {
    const qn_extent fixed = recipe->size;
    fill_open_sides(&recipe->size, given);
    if (!given.height || (recipe->size.height == given.height && recipe->size.width == given.width)) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "it takes images of %dx%d, but %s gives %dx%d", fixed.height, fixed.width, key,
                   given.height, given.width);
}

static qn_status choose_letterbox(qn_recipe *recipe, const qn_preprocessing *asked) {
    const int side = asked->short_side;
    QN_TRY(take_size(recipe, side ? (qn_extent){side, side} : asked->resize, "resize"));
    if (recipe->size.height && recipe->size.width) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "it leaves the size of images open, so letterbox needs resize to give one");
}

static qn_status follow_image(qn_recipe *recipe, const qn_extent *stored, const char *path) {
    qn_extent image = stored ? *stored : (qn_extent){0};
    const qn_status status = stored ? QN_OK : qn_picture_measure(&image, path);
    if (status != QN_OK) return qn_fail_in(status, "%s", path);
    const qn_image_placement whole = plan_crop(recipe, image);
    if (recipe->short_side && QN_MAX(whole.rows.resized, whole.columns.resized) > LONGEST_SAMPLE_SIDE)
        return qn_fail(QN_ERR_UNSUPPORTED, "resized, an image of %dx%d has a side above the limit of %d", image.height,
                       image.width, LONGEST_SAMPLE_SIDE);
    fill_open_sides(&recipe->size, (qn_extent){(int)whole.rows.resized, (int)whole.columns.resized});
    return QN_OK;
}

static qn_status choose_size(qn_recipe *recipe, const qn_preprocessing *asked, const qn_extent *stored,
                             const char *path) {
    const bool is_imagenet = asked->preset == QN_IMAGENET;
    const qn_extent given = asked->crop.height ? asked->crop : asked->resize;
    qn_extent *size = &recipe->size;
    if (asked->letterboxes) return choose_letterbox(recipe, asked);
    const bool crops_after_resize = !asked->crop.height && is_imagenet && !asked->never_crops;
    if (!crops_after_resize) QN_TRY(take_size(recipe, given, asked->crop.height ? "crop" : "resize"));
    const int side = is_imagenet ? IMAGENET_CROP : asked->short_side;
    if (!asked->never_crops) fill_open_sides(size, (qn_extent){side, side});
    recipe->crops = side || given.height;
    if (is_imagenet && !asked->short_side && !asked->resize.height)
        recipe->short_side = asked->never_crops
                                 ? IMAGENET_SHORT_SIDE
                                 : QN_MAX(size->height, size->width) * IMAGENET_SHORT_SIDE / IMAGENET_CROP;
    recipe->follows_image = !size->height || !size->width;
    return recipe->follows_image ? follow_image(recipe, stored, path) : QN_OK;
}

static qn_status choose_per_channel(float *out, int channels, const char *key, const double *given, int count,
                                    const double *preset) {
    if (channels == 1 && count == QN_RGB && (given[0] != given[1] || given[0] != given[2]))
        return qn_fail(QN_ERR_INVALID, "it has one channel, but %s has three different values", key);
    for (int c = 0; c < channels; c++) {
        if (count)
            out[c] = (float)given[QN_MIN(c, count - 1)];
        else if (preset)
            out[c] = (float)preset[channels == 1 ? QN_RGB : c];
    }
    return QN_OK;
}

qn_status qn_recipe_choose_scale(qn_recipe *recipe, const qn_preprocessing *asked, qn_type type) {
    const bool is_float = qn_type_is_float(type), is_imagenet = asked->preset == QN_IMAGENET;
    if (!is_float && !qn_type_holds(type, UINT8_MAX))
        return qn_fail(QN_ERR_INVALID, "its type %s cannot hold pixels", qn_type_name(type));
    if (!is_float && (asked->mean_count || asked->std_count || asked->preset == QN_ZERO_TO_ONE))
        return qn_fail(QN_ERR_INVALID, "it takes %s pixels as they are, so %s cannot apply", qn_type_name(type),
                       asked->preset == QN_ZERO_TO_ONE ? "preprocess 0-1" : "mean and std");
    recipe->type = type;
    recipe->keeps_levels = !is_float || asked->preset == QN_ZERO_TO_255;
    for (int c = 0; c < QN_RGB; c++) recipe->std[c] = 1;
    QN_TRY(choose_per_channel(recipe->mean, recipe->channels, "mean", asked->mean, asked->mean_count,
                              is_imagenet ? imagenet_mean[asked->is_bgr] : NULL));
    return choose_per_channel(recipe->std, recipe->channels, "std", asked->std, asked->std_count,
                              is_imagenet ? imagenet_std[asked->is_bgr] : NULL);
}

qn_status qn_recipe_create(qn_recipe *out, const qn_preprocessing *asked, const qn_extent *stored, const char *first,
                           const qn_shape *input, qn_type type) {
    *out = (qn_recipe){.short_side = asked->short_side,
                       .resize = asked->resize,
                       .filter = asked->filter,
                       .never_crops = asked->never_crops,
                       .letterboxes = asked->letterboxes,
                       .pads_at_end = asked->pads_at_end,
                       .pad_value = (uint8_t)asked->pad_value,
                       .is_bgr = asked->is_bgr,
                       .channels = QN_RGB};
    if (input) QN_TRY(follow_input(out, input));
    QN_TRY(choose_size(out, asked, stored, first));
    if (input && input->rank == 2 && input->dim[1] == (int64_t)qn_extent_area(out->size)) out->channels = 1;
    if (out->is_bgr && out->channels == 1) return qn_fail(QN_ERR_INVALID, "it has one channel, so bgr cannot apply");
    return qn_recipe_choose_scale(out, asked, type);
}

qn_shape qn_recipe_shape(const qn_recipe *recipe, int64_t samples) {
    const qn_extent size = recipe->size;
    return recipe->channels_last ? (qn_shape){4, {samples, size.height, size.width, recipe->channels}}
                                 : (qn_shape){4, {samples, recipe->channels, size.height, size.width}};
}

static qn_image_placement plan(const qn_recipe *recipe, qn_extent from) {
    return recipe->letterboxes ? plan_letterbox(recipe, from) : plan_crop(recipe, from);
}

qn_status qn_recipe_tabulate(void *levels, const qn_recipe *recipe) {
    for (int c = 0; c < recipe->channels; c++)
        for (int level = 0; level < QN_PIXEL_LEVELS; level++) {
            const float value = qn_recipe_value(recipe, c, (float)level, UINT8_MAX);
            QN_TRY(qn_element_set(recipe->type, levels, c * QN_PIXEL_LEVELS + level, value));
        }
    return QN_OK;
}

bool qn_recipe_keeps_size(const qn_recipe *recipe, qn_extent size) {
    const qn_image_placement place = plan(recipe, size);
    return qn_extent_equal(size, recipe->size) && place.rows.resized == size.height &&
           place.columns.resized == size.width;
}

qn_status qn_recipe_place(qn_image_placement *out, const qn_recipe *recipe, qn_extent image) {
    const qn_extent to = recipe->size;
    *out = plan(recipe, image);
    const long long height = out->rows.resized, width = out->columns.resized;
    if (recipe->letterboxes) return QN_OK;
    if (!recipe->crops && !qn_extent_equal(image, to))
        return qn_fail(QN_ERR_INVALID, "the image is %dx%d, not %dx%d; set preprocess imagenet, resize or crop",
                       image.height, image.width, to.height, to.width);
    if (recipe->never_crops && (height != to.height || width != to.width))
        return qn_fail(QN_ERR_INVALID, "resized, the image is %lldx%lld, not %dx%d, and crop is none", height, width,
                       to.height, to.width);
    if (height < to.height || width < to.width)
        return qn_fail(QN_ERR_INVALID, "at %lldx%lld the image is too small to crop to %dx%d; set resize to suit",
                       height, width, to.height, to.width);
    return QN_OK;
}

/* Moves the kept part from the start of `pixels` to its place, last row first, and pads around it. */
static void pad(uint8_t *pixels, const qn_recipe *recipe, const qn_image_placement *place) {
    const size_t channels = (size_t)recipe->channels, stride = (size_t)recipe->size.width * channels;
    const size_t kept = (size_t)place->columns.count * channels, before = (size_t)place->left * channels;
    for (int y = recipe->size.height; y-- > 0;) {
        uint8_t *row = pixels + (size_t)y * stride;
        const bool is_padding = y < place->top || y >= place->top + place->rows.count;
        if (!is_padding) memmove(row + before, pixels + (size_t)(y - place->top) * kept, kept);
        memset(row, recipe->pad_value, is_padding ? stride : before);
        memset(row + before + kept, recipe->pad_value, stride - before - kept);
    }
}

static void swap_red_and_blue(uint8_t *pixels, size_t count) {
    for (uint8_t *pixel = pixels; pixel < pixels + count * QN_RGB; pixel += QN_RGB) {
        const uint8_t red = pixel[0];
        pixel[0] = pixel[2];
        pixel[2] = red;
    }
}

qn_status qn_recipe_fit_picture(uint8_t *pixels, const qn_recipe *recipe, qn_picture *picture) {
    qn_image_placement place;
    QN_TRY(qn_recipe_place(&place, recipe, picture->size));
    if (recipe->channels == 1) qn_picture_make_grey(picture);
    QN_TRY(qn_picture_resize(pixels, picture, place.rows, place.columns, recipe->filter));
    if (recipe->letterboxes) pad(pixels, recipe, &place);
    if (recipe->is_bgr) swap_red_and_blue(pixels, qn_extent_area(recipe->size));
    return QN_OK;
}

qn_status qn_recipe_read_pixels(uint8_t *pixels, const qn_recipe *recipe, const char *path) {
    qn_picture picture;
    qn_status status = qn_picture_read(&picture, path);
    if (status == QN_OK) status = qn_recipe_fit_picture(pixels, recipe, &picture);
    qn_free(picture.pixels);
    return status == QN_OK ? QN_OK : qn_fail_in(status, "%s", path);
}
