#include "session/feed.h"

#include <math.h>
#include <string.h>

#include "session/binding.h"
#include "session/shape_fit.h"

/* Gives flat samples the declared shape, if it has as many elements. Two open sizes are those of a square image, and
 * three those of a square RGB image. */
static qn_shape unflatten(const qn_shape *flat, const qn_port *port) {
    qn_shape shape = port->has_shape ? port->shape : (qn_shape){4, {-1, -1, -1, -1}};
    if (shape.rank == 4 && shape.dim[1] < 0 && shape.dim[2] < 0 && shape.dim[3] < 0) shape.dim[1] = QN_RGB;
    int64_t rest = flat->dim[1], open = 0;
    for (int d = 1; d < shape.rank; d++) {
        if (shape.dim[d] < 0)
            open++;
        else
            rest = shape.dim[d] > 0 && rest % shape.dim[d] == 0 ? rest / shape.dim[d] : 0;
    }
    const int64_t side = open == 2 ? llround(sqrt((double)rest)) : rest;
    if (shape.rank < 2 || rest == 0 || open > 2 || rest != (open == 2 ? side * side : open ? side : 1)) return *flat;
    for (int d = 1; d < shape.rank; d++)
        if (shape.dim[d] < 0) shape.dim[d] = side;
    shape.dim[0] = flat->dim[0];
    return shape;
}

/* The shape that the port declares, with a batch axis if it takes a single image. NULL if it declares none. */
static const qn_shape *shape_for_images(qn_shape *room, const qn_data *data, const qn_port *port) {
    *room = qn_shape_of_input(data, port);
    if (qn_is_one_image(room)) *room = qn_shape_with_batch(room, 1);
    return port->has_shape ? room : NULL;
}

qn_status qn_recipe_for_input(qn_recipe *out, const qn_data *data, const qn_port *port, qn_extent stored) {
    qn_shape declared;
    return qn_recipe_create(out, &data->preprocessing, stored.height ? &stored : NULL, data->images->file[0].path,
                            shape_for_images(&declared, data, port), port->type);
}

static qn_status match_images(qn_shape *given, qn_feed *feed, const qn_port *port) {
    const qn_data *data = feed->data;
    QN_TRY(qn_recipe_for_input(&feed->recipe, data, port, data->image_size));
    *given = qn_recipe_shape(&feed->recipe, (int64_t)data->images->count);
    if (feed->recipe.channels == 1 || !qn_type_is_float(port->type) ||
        qn_preprocessing_names_scale(&data->preprocessing))
        return QN_OK;
    return qn_fail(QN_ERR_INVALID, "it takes colour images as %s, on a scale that is not known; " QN_NAME_THE_SCALE,
                   qn_type_name(port->type));
}

static qn_status refuse_levels(const qn_data *data, qn_type stored, const qn_port *port, bool is_preprocessed) {
    const char *advice = QN_NAME_THE_SCALE;
    if (data->images || (data->preprocessing.key && !is_preprocessed))
        advice = "the preprocessing is for another input's images, so store this array as float32 or bool";
    else if (!data->source)
        advice = "give it as float32, or name the scale with the option preprocess (0-1, 0-255 or imagenet), or mean "
                 "and std; in C, those go to qn_data_load with a NULL path";
    return qn_fail(QN_ERR_INVALID, "it takes %s, but its array holds %s, whose scale is not known; %s",
                   qn_type_name(port->type), stored == QN_U8 ? "bytes" : "integers", advice);
}

/* `given` is the array's shape, and becomes that of the samples. */
static qn_status match_array(qn_shape *given, qn_feed *feed, const qn_port *port, const qn_graph *graph) {
    const qn_data *data = feed->data;
    const qn_preprocessing *asked = &data->preprocessing;
    const qn_type stored = qn_array_type(feed->source);
    const bool is_unnamed = !feed->source->name[0], is_idx = data->holds_pixels && is_unnamed;
    const bool is_preprocessed = qn_input_is_preprocessed(data, graph, port);
    const bool is_scaled = is_idx || (is_preprocessed && qn_preprocessing_names_scale(asked));
    if (data->is_flat && is_unnamed) *given = unflatten(given, port);
    const bool holds_levels = stored == QN_U8 || (is_preprocessed && !qn_type_is_float(stored));
    if (holds_levels && qn_type_is_float(port->type) && !is_scaled)
        return refuse_levels(data, stored, port, is_preprocessed);
    feed->is_pixels = is_preprocessed || (is_idx && qn_type_is_float(port->type));
    if (!feed->is_pixels) return QN_OK;
    if (!is_preprocessed)
        return qn_pixel_array_as_shaped(&feed->pixels, &(qn_preprocessing){0}, stored, given, port->type);
    qn_shape fitted, declared = qn_shape_of_input(data, port);
    const bool fits =
        !port->has_shape || qn_fits_as_batch(&fitted, &declared, given) || qn_fits_as_stack(&fitted, &declared, given);
    if (!asked->geometry_key && (fits || !qn_pixel_layout_of(given, false).size.height))
        return qn_pixel_array_as_shaped(&feed->pixels, asked, stored, given, port->type);
    QN_TRY(qn_pixel_array_for_input(&feed->pixels, asked, stored, given, shape_for_images(&declared, data, port),
                                    port->type));
    *given = qn_recipe_shape(&feed->pixels.recipe, given->dim[0]);
    return QN_OK;
}

/* `given` is the shape of the array that implies the input, and becomes that of the samples. */
static qn_status match_implied(qn_shape *given, qn_feed *feed, const qn_port *port, const qn_graph *graph) {
    const qn_port *mask = qn_token_input(graph, QN_ATTENTION_MASK);
    feed->follows_mask = mask && strcmp(feed->source->name, mask->value->name) == 0;
    if (feed->implied != QN_CACHE) return QN_OK;
    const int64_t samples = given->dim[0];
    *given = port->shape;
    for (int d = 0; d < given->rank; d++) given->dim[d] = d == 0 ? samples : QN_MAX(given->dim[d], 0);
    return QN_OK;
}

/* Sets the feed's kind and the port's example. */
static bool fit_to_port(qn_feed *feed, qn_port *port, const qn_shape *given) {
    const bool serves_all = feed->source && qn_array_serves_all(feed->source);
    feed->kind = serves_all ? QN_FEEDS_ALL : QN_FEEDS_BATCH;
    port->has_example = true;
    port->example = *given;
    if (!port->has_shape) return true;
    /* By dropping an axis of size 1, a stack for [2, ?, 8] could pass for a batch in which that 2 is the open size. */
    const bool is_stack =
        !serves_all && port->shape.dim[0] > 1 && qn_fits_as_stack(&port->example, &port->shape, given);
    if (!is_stack && qn_fits_as_batch(&port->example, &port->shape, given)) return true;
    if (serves_all) { /* a number also suits [1] */
        for (int d = 0; d < port->shape.rank; d++)
            if (port->shape.dim[d] != 1) return false;
        return given->rank == 0;
    }
    feed->kind = QN_FEEDS_SAMPLE;
    return qn_fits_as_stack(&port->example, &port->shape, given);
}

qn_status qn_feed_match(qn_feed *feed, qn_port *port, const qn_graph *graph, const qn_data *data) {
    const char *name = port->value->name;
    const bool takes_images = qn_input_takes_images(data, graph, port);
    *feed = (qn_feed){.input = port->value, .data = data, .implied = qn_implied_role(data, graph, port)};
    feed->source = takes_images ? NULL : qn_array_for_input(data, graph, port);
    if (!takes_images && !feed->source) return qn_fail_without_array(data, graph, port);
    qn_shape given = feed->source ? *qn_array_shape(feed->source) : (qn_shape){0};
    const qn_status status = feed->source ? (feed->implied ? match_implied : match_array)(&given, feed, port, graph)
                                          : match_images(&given, feed, port);
    if (status != QN_OK) return qn_fail_in(status, "%s: the model's input '%s'", qn_data_name(data), name);
    feed->sample_elements = qn_shape_span(&given, 1, given.rank);
    if (!fit_to_port(feed, port, &given))
        return qn_fail(QN_ERR_INVALID, "%s: the data has shape %s, but the model's input '%s' has shape %s",
                       qn_data_name(data), qn_shape_text(&given).text, name, qn_shape_text(&port->shape).text);
    return QN_OK;
}

qn_status qn_feed_match_again(qn_feed *feed, qn_port *port, const qn_graph *graph, const qn_data *data) {
    qn_feed before = *feed;
    const qn_status status = qn_feed_match(feed, port, graph, data);
    if (qn_extent_equal(before.recipe.size, feed->recipe.size))
        feed->loader = before.loader;
    else
        qn_feed_close(&before);
    return status;
}

void qn_feed_match_as_stored(qn_feed *feed, qn_port *port, const qn_data *data, const char *array) {
    *feed = (qn_feed){.input = port->value, .data = data, .source = qn_arrays_entry(&data->arrays, array)};
    port->has_example = true;
    port->example = *qn_array_shape(feed->source);
    feed->sample_elements = qn_shape_span(&port->example, 1, port->example.rank);
}

qn_status qn_feed_open(qn_feed *feed, int batch) {
    const qn_images *images = feed->data->images;
    if (feed->source || feed->loader) return QN_OK;
    const size_t all = feed->kind == QN_FEEDS_SAMPLE ? 1 : images->count;
    return qn_loader_create(&feed->loader, images, &feed->recipe, batch ? (size_t)batch : all);
}

void qn_feed_close(qn_feed *feed) {
    qn_loader_destroy(feed->loader);
    feed->loader = NULL;
}
