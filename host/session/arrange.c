#include "session/arrange.h"

#include <inttypes.h>
#include <string.h>

#include "io/grouped_source.h"
#include "passes/passes.h"
#include "passes/tail/tail.h"
#include "passes/tokens/ports.h"
#include "session/array_names.h"
#include "session/binding.h"
#include "session/feed.h"
#include "session/shape_fit.h"

enum { MOST_SAMPLES_OF_FOLDER = 1 << 24, SHORTEST_PADDED_LINE = 8 };

typedef struct arrangement {
    qn_data *view;
    const qn_graph *model;
    const char **names; /* of the data's own arrays, or of those in its folder's files */
    qn_sample_places places;
} arrangement;

static qn_status add_place(arrangement *a, qn_sample_place place) {
    qn_sample_places *places = &a->places;
    QN_TRY(qn_reserve(&places->item, &places->capacity, places->count + 1, sizeof *places->item));
    place.row = (int64_t)places->count;
    places->item[places->count++] = place;
    return QN_OK;
}

/* The input that reads the array of that name, or NULL. */
static const qn_port *reader_of(const qn_graph *model, const char *name) {
    if (strcmp(name, QN_LABELS) == 0 || strcmp(name, QN_LOSS_MASK) == 0) return NULL;
    for (size_t i = 0; i < model->inputs.count; i++)
        if (strcmp(model->inputs.port[i].value->name, name) == 0) return &model->inputs.port[i];
    return model->inputs.count == 1 ? model->inputs.port : NULL;
}

/* Whether the first axis of a file's array counts samples. One that has just the shape that the input fixes may be a
 * batch, or a sample for an input without a batch axis. Either way the model runs once on it, so only labels matter. */
static bool holds_batch(const arrangement *a, const qn_shape *shape, const qn_port *input, int64_t labels) {
    qn_shape unused;
    if (!input->has_shape || shape->rank == QN_MAX_RANK) return true;
    const qn_shape known = qn_shape_of_input(a->view, input), *declared = &known,
                   as_sample = qn_shape_with_batch(shape, 1);
    if (declared->dim[0] > 1 && qn_fits_as_stack(&unused, declared, shape)) return true;
    const bool may_be_sample = qn_fits_as_batch(&unused, declared, &as_sample);
    if (!qn_fits_as_batch(&unused, declared, shape))
        return !may_be_sample && (shape->rank > declared->rank || (shape->rank == declared->rank && shape->rank == 4));
    if (may_be_sample) return shape->rank >= declared->rank;
    return declared->dim[0] != shape->dim[0] || labels == shape->dim[0];
}

/* The samples of a file that holds a batch, or else QN_WHOLE_FILE. */
static int64_t rows_of_file(const arrangement *a, const qn_arrays *arrays) {
    int64_t rows = QN_WHOLE_FILE, labels = 0;
    for (size_t i = 0; i < arrays->count; i++)
        if (strcmp(a->names[i], QN_LABELS) == 0) labels = qn_array_shape(&arrays->item[i])->dim[0];
    for (size_t i = 0; i < arrays->count; i++) {
        const qn_shape *shape = qn_array_shape(&arrays->item[i]);
        const qn_port *input = reader_of(a->model, a->names[i]);
        if (!input || shape->rank == 0) continue;
        if (!holds_batch(a, shape, input, labels) || (rows != QN_WHOLE_FILE && rows != shape->dim[0]))
            return QN_WHOLE_FILE;
        rows = shape->dim[0];
    }
    return rows;
}

/* The first array that does not have that many samples, or NULL. An input's number serves them all; a label does not.
 */
static const qn_named_array *first_misfit(const arrangement *a, const qn_arrays *arrays, int64_t rows) {
    for (size_t i = 0; i < arrays->count; i++) {
        const qn_shape *shape = qn_array_shape(&arrays->item[i]);
        if (shape->rank ? shape->dim[0] != rows : rows != 1 && strcmp(a->names[i], QN_LABELS) == 0)
            return &arrays->item[i];
    }
    return NULL;
}

static qn_status place_whole_file(arrangement *a, const qn_array_file *file) {
    for (size_t i = 0; i < file->arrays.count; i++)
        if (qn_array_shape(&file->arrays.item[i])->rank == QN_MAX_RANK)
            return qn_fail(QN_ERR_UNSUPPORTED, "a sample may have %d axes at most", QN_MAX_RANK - 1);
    return add_place(a, (qn_sample_place){.file = file, .row_in_file = QN_WHOLE_FILE});
}

static qn_status place_file(arrangement *a, const qn_array_file *file, size_t limit) {
    const int64_t rows = rows_of_file(a, &file->arrays);
    const qn_named_array *misfit = first_misfit(a, &file->arrays, rows);
    if (rows == QN_WHOLE_FILE || (rows == 1 && misfit)) return place_whole_file(a, file);
    if (misfit)
        return qn_fail(QN_ERR_INVALID, "it holds %" PRId64 " samples, but its array '%s' has shape %s", rows,
                       misfit->name, qn_shape_text(qn_array_shape(misfit)).text);
    if (QN_MIN(a->places.count + (size_t)rows, limit) > MOST_SAMPLES_OF_FOLDER)
        return qn_fail(QN_ERR_UNSUPPORTED, "the folder has more than the limit of %d samples", MOST_SAMPLES_OF_FOLDER);
    for (int64_t row = 0; row < rows && a->places.count < limit; row++)
        QN_TRY(add_place(a, (qn_sample_place){.file = file, .row_in_file = row}));
    return QN_OK;
}

/* Labels from a file of their own are for all of the folder's samples, of which a limit may have left some unread. */
static qn_status cut_labels(const arrangement *a, bool is_limited) {
    const int64_t count = (int64_t)a->places.count;
    qn_arrays *arrays = &a->view->arrays;
    for (qn_named_array *array = arrays->item; array < arrays->item + arrays->count; array++) {
        const int64_t own = qn_array_shape(array)->dim[0];
        if (own < count || (own > count && !is_limited))
            return qn_fail(QN_ERR_INVALID, "%s: there are %" PRId64 " samples, but %" PRId64 " in '%s'",
                           qn_data_name(a->view), count, own, array->name);
        if (own == count) continue;
        QN_TRY(qn_array_load(array)); /* since a store is shared with the origin, and must stay whole */
        QN_TRY(qn_array_keep_first(array, count));
    }
    return QN_OK;
}

static qn_status place_files(arrangement *a, const qn_array_folder *folder) {
    const size_t limit = a->view->limit ? (size_t)a->view->limit : SIZE_MAX;
    for (size_t i = 0; i < folder->count && a->places.count < limit; i++) {
        const qn_status status = place_file(a, &folder->file[i], limit);
        if (status != QN_OK) return qn_fail_in(status, "%s", folder->file[i].path);
    }
    if (a->places.count == 0) return qn_fail(QN_ERR_INVALID, "%s: there are no samples", qn_data_name(a->view));
    return cut_labels(a, a->places.count == limit);
}

/* Each length needs a plan of its own, so lines are padded to powers of two, but not beyond the longest. */
static int64_t padded_length(int64_t tokens, int64_t most) {
    int64_t length = SHORTEST_PADDED_LINE;
    while (length < tokens) length *= 2;
    return QN_MIN(length, most);
}

/* Only an attention mask can hide padding from the model. A job that keeps the order shows each sample's outputs. */
static qn_status place_lines(arrangement *a, const qn_json_lines *lines, bool keeps_order) {
    const qn_port *mask = qn_token_input(a->model, QN_ATTENTION_MASK);
    const qn_port *ids = reader_of(a->model, lines->column[lines->ids].name);
    const int64_t fixed = ids && ids->has_shape && ids->shape.rank == 2 ? ids->shape.dim[1] : -1;
    a->places.mask = mask ? mask->value->name : NULL;
    for (const qn_json_line *line = lines->line; line < lines->line + lines->count; line++) {
        if (fixed >= 0 && (line->tokens > fixed || (line->tokens < fixed && !mask)))
            return qn_fail(QN_ERR_INVALID, "%s: %s has %" PRId64 " tokens, but the model takes %" PRId64 "%s",
                           qn_data_name(a->view), line->name, line->tokens, fixed,
                           line->tokens < fixed ? ", and has no attention mask that would hide padding" : "");
        const int64_t own = mask && !keeps_order ? padded_length(line->tokens, lines->most_tokens) : line->tokens;
        QN_TRY(add_place(a, (qn_sample_place){.tokens = fixed >= 0 ? fixed : own}));
    }
    return cut_labels(a, (int64_t)lines->count == a->view->limit);
}

static qn_status place_image(arrangement *a, const qn_port *input, const char *path) {
    qn_sample_place place = {0};
    qn_recipe recipe;
    QN_TRY(qn_picture_measure(&place.stored, path));
    QN_TRY(qn_recipe_for_input(&recipe, a->view, input, place.stored));
    place.fitted = recipe.size;
    return add_place(a, place);
}

/* Only where the model and the options leave the size to the image. Faults of the recipe are left to the job. */
static qn_status place_images(arrangement *a) {
    const qn_images *images = a->view->images;
    const qn_port *input = NULL;
    qn_recipe recipe;
    int64_t count = 0;
    for (size_t i = 0; i < a->model->inputs.count; i++)
        if (qn_input_takes_images(a->view, a->model, &a->model->inputs.port[i])) input = &a->model->inputs.port[i];
    if (!input || qn_recipe_for_input(&recipe, a->view, input, (qn_extent){1, 1}) != QN_OK || !recipe.follows_image ||
        input->shape.rank == 2)
        return QN_OK;
    QN_TRY(qn_stored_source.count(&count, a->view));
    for (const qn_image_file *file = images->file; file < images->file + count; file++) {
        const qn_status status = place_image(a, input, file->path);
        if (status != QN_OK) return qn_fail_in(status, "%s: %s", qn_data_name(a->view), file->path);
    }
    return QN_OK;
}

static bool has_declared_shape(const qn_named_array *array, const qn_port *input) {
    return input->has_shape && qn_shape_equal(qn_array_shape(array), &input->shape);
}

/* An array of just the shape that its input fixes serves all samples, if other inputs have another number of them. */
static void find_shared_arrays(const qn_data *view, const qn_graph *model) {
    const qn_port *const end = model->inputs.port + model->inputs.count;
    int64_t count = view->images ? (int64_t)view->images->count : 0;
    for (const qn_port *input = model->inputs.port; input < end; input++) {
        const qn_named_array *array = qn_arrays_entry(&view->arrays, input->value->name);
        if (array && !qn_array_serves_all(array) && !has_declared_shape(array, input))
            count = qn_array_shape(array)->dim[0];
    }
    for (const qn_port *input = model->inputs.port; count > 0 && input < end; input++) {
        qn_named_array *array = qn_arrays_entry(&view->arrays, input->value->name);
        if (array && reader_of(model, array->name) && has_declared_shape(array, input))
            array->is_shared = qn_array_shape(array)->dim[0] != count;
    }
}

static qn_status runs_with_first_size(bool *runs, qn_graph *model, int64_t size) {
    model->inputs.port->has_example = true;
    model->inputs.port->example = (qn_shape){3, {size, -1, -1}};
    const qn_status status = qn_infer_shapes(model);
    *runs = status == QN_OK;
    return status == QN_ERR_NO_MEMORY ? status : QN_OK;
}

/* An input [?, ?, ?] may be a batch of grey images or of sequences. It is one colour image, as detectors are often
 * exported, if the model runs with a first size of 3 and not with 2. */
static qn_status find_one_image(qn_data *view, const qn_graph *model) {
    const qn_shape all_open = {3, {-1, -1, -1}};
    bool takes_two = true, takes_three = false;
    qn_graph *copy = NULL;
    if (model->inputs.count != 1 || !qn_shape_equal(&model->inputs.port->shape, &all_open)) return QN_OK;
    QN_TRY(qn_graph_clone(&copy, model));
    qn_status status = copy->tail ? QN_OK : qn_cut_tail(copy, NULL);
    if (status == QN_OK) status = runs_with_first_size(&takes_two, copy, 2);
    if (status == QN_OK && !takes_two) status = runs_with_first_size(&takes_three, copy, QN_RGB);
    qn_graph_destroy(copy);
    view->is_for_one_image = takes_three;
    return status == QN_ERR_NO_MEMORY ? status : QN_OK;
}

static qn_status arrange(arrangement *a, const qn_data *data, bool keeps_order) {
    const qn_arrays *named = data->folder ? &data->folder->file->arrays : &data->arrays;
    a->names = qn_alloc(named->count, sizeof *a->names);
    if (!a->names) return QN_ERR_NO_MEMORY;
    QN_TRY(qn_name_arrays(a->names, named, data, a->model));
    for (size_t i = 0; i < data->arrays.count; i++) {
        const qn_named_array *array = &data->arrays.item[i];
        QN_TRY(qn_arrays_share(&a->view->arrays, data->folder ? array->name : a->names[i], array));
    }
    find_shared_arrays(a->view, a->model);
    QN_TRY(find_one_image(a->view, a->model));
    if (data->folder) QN_TRY(place_files(a, data->folder));
    if (data->lines) QN_TRY(place_lines(a, data->lines, keeps_order));
    if (data->images) QN_TRY(place_images(a));
    return a->places.count ? qn_data_group(a->view, &a->places, a->names, keeps_order) : QN_OK;
}

qn_status qn_arrange_data(qn_arranged_data *out, const qn_data *data, const qn_graph *model, bool keeps_order) {
    *out = (qn_arranged_data){.data = data};
    if (!data || data->ops->is_stream) return QN_OK;
    QN_TRY(qn_data_create_view(&out->view, data));
    arrangement a = {.view = out->view, .model = model};
    out->data = out->view;
    const qn_status status = arrange(&a, data, keeps_order);
    qn_free(a.names);
    qn_free(a.places.item);
    return status;
}
