#include "session/pixel_labels.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "session/program.h"

enum { PADDING = -1 };

/* One sample's labels as they are stored. */
typedef struct stored_labels {
    qn_type type;
    const void *values;
    qn_extent size;
    const void *weights; /* its row of the loss's mask, or NULL */
} stored_labels;

static const qn_named_array *array_named(const qn_program *program, const char *name) {
    return qn_arrays_entry(&program->chunk.data->arrays, name);
}

/* The axes of a sample other than `skipped` and those of size 1, as [1, ...]. */
static qn_shape grid_of(const qn_shape *shape, int skipped) {
    qn_shape grid = {1, {1}};
    for (int d = 1; d < shape->rank; d++)
        if (d != skipped && shape->dim[d] != 1) grid.dim[grid.rank++] = shape->dim[d];
    return grid;
}

/* All of a grid's axes but the last count as rows. */
static qn_extent extent_of(qn_shape grid) {
    return (qn_extent){(int)qn_shape_span(&grid, 0, grid.rank - 1), (int)grid.dim[grid.rank - 1]};
}

/* The recipe of the image that the labels lie on, or NULL if they are used as they are. */
static const qn_recipe *recipe_to_follow(const qn_program *program, const qn_label_form *form) {
    const qn_named_array *labels = array_named(program, QN_LABELS);
    for (const qn_feed *feed = program->feeds; !form->is_one_hot && feed < program->feeds + program->feed_count;
         feed++) {
        const bool lies_on_image = !labels || grid_of(qn_array_shape(labels), QN_NO_CLASS_AXIS).rank == 3;
        if (!feed->source) return lies_on_image ? &feed->recipe : NULL;
        if (labels && feed->is_pixels && feed->pixels.is_refitted &&
            qn_extent_equal(extent_of(grid_of(qn_array_shape(labels), QN_NO_CLASS_AXIS)), feed->pixels.layout.size))
            return &feed->pixels.recipe;
    }
    return NULL;
}

/* That of the labels once they have followed their image. */
static qn_shape label_grid(const qn_program *program, const qn_label_form *form) {
    const qn_recipe *recipe = recipe_to_follow(program, form);
    if (recipe) return grid_of(&(qn_shape){3, {1, recipe->size.height, recipe->size.width}}, QN_NO_CLASS_AXIS);
    return grid_of(qn_array_shape(array_named(program, QN_LABELS)), QN_NO_CLASS_AXIS);
}

/* Whether one whole stride leads from the fine grid of an image to the coarse one, rounding both up or both down. */
static bool is_strided(const qn_shape *fine, const qn_shape *coarse) {
    if (fine->rank != 3 || coarse->rank != 3 || qn_shape_count(coarse) == 0) return false;
    const int64_t stride = llround((double)(fine->dim[1] + fine->dim[2]) / (double)(coarse->dim[1] + coarse->dim[2]));
    const int64_t spare_rows = coarse->dim[1] * stride - fine->dim[1],
                  spare_columns = coarse->dim[2] * stride - fine->dim[2];
    return stride > 1 && llabs(spare_rows) < stride && llabs(spare_columns) < stride && spare_rows * spare_columns >= 0;
}

bool qn_pixel_labels_fit(const qn_program *program, const qn_label_form *form, const qn_shape *output) {
    const qn_named_array *array = array_named(program, QN_LABELS);
    const int axis = form->class_axis;
    if (output->rank != form->rank || (axis != QN_NO_CLASS_AXIS && output->dim[axis] != form->classes)) return false;
    if (output->dim[0] != program->batch || qn_shape_count(output) == 0) return false;
    if (array && (qn_array_row_bytes(array) > INT32_MAX || qn_array_row_bytes(array) == 0)) return false;
    if (array && form->is_one_hot) return qn_rows_have_same_shape(qn_array_shape(array), output);
    const qn_shape labels = label_grid(program, form), scores = grid_of(output, axis);
    return qn_shape_equal(&labels, &scores) || is_strided(&labels, &scores);
}

qn_status qn_fail_for_pixel_labels(const qn_program *program, const qn_shape *output) {
    qn_shape grid = label_grid(program, &(qn_label_form){0});
    grid.dim[0] = output->dim[0];
    return qn_fail(QN_ERR_INVALID,
                   "the labels of a batch have shape %s, which is neither that of the model's '%s', %s, nor that "
                   "without its axis of classes",
                   qn_shape_text(&grid).text, program->graph->outputs.port[0].value->name, qn_shape_text(output).text);
}

qn_status qn_pixel_labels_prepare(qn_program *program, const qn_shape *output) {
    qn_pixel_labels *to = &program->pixel_labels;
    const qn_label_form *form = &program->loss.form;
    const qn_data *data = program->chunk.data;
    const qn_named_array *array = array_named(program, QN_LABELS);
    if (!qn_pixel_labels_fit(program, form, output))
        return qn_fail_in(qn_fail_for_pixel_labels(program, output), "%s", qn_data_name(data));
    qn_shape weighted = array ? *qn_array_shape(array) : (qn_shape){1, {(int64_t)data->images->count}};
    if (form->is_one_hot) weighted.rank = 1;
    QN_TRY(qn_loss_check_mask(data, &weighted));
    const qn_shape grid = grid_of(output, form->class_axis);
    to->output = *output;
    to->pixels = qn_shape_count(&grid);
    const size_t count = (size_t)(to->pixels * program->batch);
    QN_TRY(qn_reserve(&to->classes, &to->class_capacity, count, sizeof *to->classes));
    return qn_reserve(&to->weights, &to->weight_capacity, count, sizeof *to->weights);
}

/* For each of `count` places on an axis of the output, the place among the `length` stored labels, or PADDING. The
 * sample has `size` places, and from `offset` on holds what `axis` keeps. */
static void map_axis(int *map, int count, int size, qn_resized_axis axis, int offset, int length) {
    const double step = length / (double)axis.resized;
    double centre = step / 2; /* moved by adding, as in Pillow, so that ties fall as they do there */
    int64_t reached = 0;
    for (int i = 0; i < count; i++) {
        const int64_t kept = (2 * (int64_t)i + 1) * size / (2 * (int64_t)count) - offset;
        for (; kept < axis.count && reached < axis.first + kept; reached++) centre += step;
        map[i] = kept < 0 || kept >= axis.count ? PADDING : QN_MIN((int)centre, length - 1);
    }
}

/* The place of the one 1 among a pixel's classes, PADDING if all are 0, and otherwise NaN. */
static double one_hot_class(const qn_program *program, const stored_labels *from, int64_t pixel) {
    const qn_shape *output = &program->pixel_labels.output;
    const qn_label_form *form = &program->loss.form;
    const int64_t inner = qn_shape_span(output, form->class_axis + 1, output->rank);
    double found = PADDING;
    for (int64_t k = 0; k < form->classes; k++) {
        const double value =
            qn_element_get(from->type, from->values, (pixel / inner * form->classes + k) * inner + pixel % inner);
        if (value != 0) found = value == 1 && found == PADDING ? (double)k : NAN;
    }
    return found;
}

/* Which of its sample's labels a token's scores are for, or PADDING. `token` counts through the batch. */
static int64_t label_of_token(const qn_program *program, int64_t token, int64_t own) {
    const qn_label_form *form = &program->loss.form;
    const qn_value *output = program->graph->outputs.port[0].value;
    const int64_t each = form->class_axis == QN_NO_CLASS_AXIS ? 1 : form->classes, shift = form->is_shifted;
    if (own == PADDING || (form->class_axis != QN_NO_CLASS_AXIS && form->class_axis != form->rank - 1)) return own;
    const bool counts = token % program->pixel_labels.pixels + shift < program->pixel_labels.pixels &&
                        !qn_is_padding(&program->padding, output, token * each) &&
                        !qn_is_padding(&program->padding, output, (token + shift) * each);
    return counts ? own + shift : PADDING;
}

static qn_status set_label(const qn_program *program, int64_t to, const stored_labels *from, int64_t pixel) {
    const qn_label_form *form = &program->loss.form;
    if (form->is_shifted || program->padding.has_any) pixel = label_of_token(program, to, pixel);
    double label = pixel == PADDING   ? PADDING
                   : form->is_one_hot ? one_hot_class(program, from, pixel)
                                      : qn_element_get(from->type, from->values, pixel);
    const bool counts = !(label < 0) && label != (double)form->ignored;
    if (form->class_axis == QN_NO_CLASS_AXIS && label == UINT8_MAX) label = 1; /* white, in a mask of black and white */
    if (form->is_one_hot && isnan(label))
        return qn_fail(QN_ERR_INVALID, "its labels are not one-hot, as the first are");
    if (counts && !(label < (double)form->classes && label == floor(label)))
        return qn_fail(QN_ERR_INVALID,
                       "it has label %g, but the model has classes 0 to %" PRId64
                       "; set ignore-label if such labels are not to count",
                       label, form->classes - 1);
    float weight = counts;
    if (counts && from->weights) {
        const qn_named_array *mask = array_named(program, QN_LOSS_MASK);
        const int64_t each = qn_shape_span(qn_array_shape(mask), 1, qn_array_shape(mask)->rank);
        weight = (float)qn_element_get(qn_array_type(mask), from->weights,
                                       pixel / ((int64_t)qn_extent_area(from->size) / each));
    }
    program->pixel_labels.classes[to] = counts ? (int32_t)label : 0;
    program->pixel_labels.weights[to] = weight;
    return QN_OK;
}

/* `map` has room for the rows and the columns of the output's grid. */
static qn_status resample(const qn_program *program, int slot, const stored_labels *from, qn_extent grid, int *map) {
    const qn_recipe *recipe = recipe_to_follow(program, &program->loss.form);
    const qn_extent stored = from->size, size = recipe ? recipe->size : stored;
    qn_image_placement place = {.rows = {size.height, 0, size.height}, .columns = {size.width, 0, size.width}};
    int *rows = map, *columns = map + grid.height;
    int64_t to = slot * program->pixel_labels.pixels;
    if (recipe) QN_TRY(qn_recipe_place(&place, recipe, stored));
    map_axis(rows, grid.height, size.height, place.rows, place.top, stored.height);
    map_axis(columns, grid.width, size.width, place.columns, place.left, stored.width);
    for (int y = 0; y < grid.height; y++)
        for (int x = 0; x < grid.width; x++) {
            const bool is_padding = rows[y] == PADDING || columns[x] == PADDING;
            QN_TRY(set_label(program, to++, from, is_padding ? PADDING : (int64_t)rows[y] * stored.width + columns[x]));
        }
    return QN_OK;
}

/* Several threads read at once, so a row of a file gets room of its own, which the caller frees. */
static qn_status read_row(const void **values, void **room, const qn_named_array *array, int64_t row) {
    if (array->tensor) return qn_array_row(values, array, row);
    *values = *room = qn_alloc(qn_array_store_room_bytes(array->store), 1);
    return *room ? qn_array_store_read_row_into(*room, array->store, row) : QN_ERR_NO_MEMORY;
}

static qn_status take_labels(const qn_program *program, int slot, stored_labels from) {
    const qn_label_form *form = &program->loss.form;
    const qn_named_array *mask = array_named(program, QN_LOSS_MASK);
    const qn_recipe *recipe = recipe_to_follow(program, form);
    qn_extent grid = extent_of(grid_of(&program->pixel_labels.output, form->class_axis));
    if (recipe && (int64_t)qn_extent_area(recipe->size) == program->pixel_labels.pixels) grid = recipe->size;
    if (form->is_one_hot) from.size = grid;
    void *room = NULL;
    int *map = qn_alloc((size_t)grid.height + (size_t)grid.width, sizeof *map);
    qn_status status = map ? QN_OK : QN_ERR_NO_MEMORY;
    if (status == QN_OK && mask)
        status = read_row(&from.weights, &room, mask, program->rows[slot] - program->chunk.first);
    if (status == QN_OK) status = resample(program, slot, &from, grid, map);
    qn_free(room);
    qn_free(map);
    return status;
}

/* Labels of another size than their image could be cropped or padded to the sample's, but not in the same place. */
static qn_status check_size(qn_extent labels, const char *path) {
    qn_extent image;
    QN_TRY(qn_picture_measure(&image, path));
    if (qn_extent_equal(labels, image)) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "the mask is %dx%d, but its image is %dx%d", labels.height, labels.width,
                   image.height, image.width);
}

static qn_status take_mask_file(const qn_program *program, int slot, const qn_image_file *file) {
    qn_mask mask;
    qn_status status = qn_mask_read(&mask, file->mask);
    if (status == QN_OK) status = check_size(mask.size, file->path);
    if (status == QN_OK) status = take_labels(program, slot, (stored_labels){QN_U16, mask.labels, mask.size, NULL});
    qn_free(mask.labels);
    return status == QN_OK ? QN_OK : qn_fail_in(status, "%s", file->mask);
}

static qn_status take_sample(const qn_program *program, int slot) {
    const qn_named_array *array = array_named(program, QN_LABELS);
    const qn_images *images = program->chunk.data->images;
    const int64_t row = program->rows[slot];
    if (!array) return take_mask_file(program, slot, &images->file[row]);
    stored_labels from = {.type = qn_array_type(array),
                          .size = extent_of(grid_of(qn_array_shape(array), QN_NO_CLASS_AXIS))};
    if (images && recipe_to_follow(program, &program->loss.form)) QN_TRY(check_size(from.size, images->file[row].path));
    void *room = NULL;
    qn_status status = read_row(&from.values, &room, array, row - program->chunk.first);
    if (status == QN_OK) status = take_labels(program, slot, from);
    qn_free(room);
    return status;
}

static qn_status take_named_sample(const void *context, int slot, int thread) {
    (void)thread;
    const qn_program *program = context;
    const qn_data *data = program->samples.data;
    const qn_status status = take_sample(program, slot);
    if (status == QN_OK) return QN_OK;
    return qn_fail_in(status, "%s: %s", qn_data_name(data), qn_data_sample_name(data, program->rows[slot]).text);
}

qn_status qn_pixel_labels_gather(qn_program *program) {
    const qn_pixel_labels *labels = &program->pixel_labels;
    qn_device *device = program->plans.device;
    const size_t sample_bytes = (size_t)labels->pixels * (sizeof *labels->classes + sizeof *labels->weights);
    int threads = 1;
    QN_TRY(qn_threads_to_gather(&threads, device, program->batch, sample_bytes));
    return qn_team_for_each(device->team, threads, program->batch, take_named_sample, program);
}

void qn_pixel_labels_release(qn_pixel_labels *labels) {
    qn_free(labels->classes);
    qn_free(labels->weights);
}
