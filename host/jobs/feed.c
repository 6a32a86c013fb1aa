#include "jobs/feed.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Without a name that matches, the only input takes the only array, labels aside. */
static const qn_tensor *find_array(const qn_data *data, const qn_graph *graph, const char *name) {
    const qn_tensor *named = qn_arrays_find(&data->arrays, name), *only = NULL;
    size_t arrays = data->images != NULL, inputs = 0;
    for (size_t i = 0; i < data->arrays.count; i++)
        if (strcmp(data->arrays.item[i].name, QN_LABELS) != 0) only = data->arrays.item[i].tensor, arrays++;
    for (size_t i = 0; i < graph->inputs.count; i++)
        inputs += strcmp(graph->inputs.port[i].value->name, QN_LABELS) != 0;
    return named || arrays != 1 || inputs != 1 || strcmp(name, QN_LABELS) == 0 ? named : only;
}

static bool fit_shape(qn_shape *out, const qn_shape *declared, const qn_shape *given) {
    *out = *declared;
    if (declared->rank == 0 || given->rank == 0) return declared->rank == given->rank;
    out->dim[0] = given->dim[0];
    if (declared->rank == 2 && declared->dim[1] == qn_shape_span(given, 1, given->rank)) return true;
    int from = 1;
    for (int d = 1; d < declared->rank; d++) {
        const int given_left = given->rank - from, declared_left = declared->rank - d;
        if (declared->dim[d] == 1 && (given_left == 0 || given->dim[from] != 1)) continue;
        for (int spare = given_left - declared_left; spare > 0 && given->dim[from] == 1; spare--) from++;
        while (declared->dim[d] > 1 && from < given->rank && given->dim[from] == 1) from++;
        if (from == given->rank || (declared->dim[d] >= 0 && declared->dim[d] != given->dim[from])) return false;
        out->dim[d] = given->dim[from++];
    }
    return qn_shape_span(given, from, given->rank) == 1;
}

/* The images go to the one input that has no array. */
static bool takes_images(const qn_data *data, const qn_graph *graph, const char *name) {
    size_t without_array = 0;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const char *input = graph->inputs.port[i].value->name;
        without_array += strcmp(input, QN_LABELS) != 0 && !qn_arrays_find(&data->arrays, input);
    }
    return data->images && without_array == 1 && strcmp(name, QN_LABELS) != 0 && !qn_arrays_find(&data->arrays, name);
}

qn_status qn_feed_match(qn_feed *feed, qn_port *port, const qn_graph *graph, const qn_data *data) {
    const char *name = port->value->name;
    *feed = (qn_feed){.input = port->value, .data = data};
    qn_shape given;
    if (takes_images(data, graph, name)) {
        const qn_status status =
            qn_recipe_create(&feed->recipe, data->images, port->has_shape ? &port->shape : NULL, port->value->type);
        if (status != QN_OK) return qn_fail_in(status, "%s: the model's input '%s'", qn_data_name(data), name);
        given = qn_recipe_shape(&feed->recipe, (int64_t)data->images->count);
    } else {
        feed->source = find_array(data, graph, name);
        if (!feed->source)
            return qn_fail(QN_ERR_INVALID, "%s: no array is named '%s', as the model's input is", qn_data_name(data),
                           name);
        feed->is_pixels = data->holds_pixels && feed->source == qn_data_find(data, "");
        given = feed->source->shape;
    }
    port->has_example = true;
    port->example = given;
    if (port->has_shape && !fit_shape(&port->example, &port->shape, &given))
        return qn_fail(QN_ERR_INVALID, "%s: the data has shape %s, but the model's input '%s' has shape %s",
                       qn_data_name(data), qn_shape_text(&given).text, name, qn_shape_text(&port->shape).text);
    return QN_OK;
}

qn_status qn_feed_match_labels(qn_feed *feed, const qn_value *input, const qn_data *data) {
    const qn_tensor *labels = qn_data_find(data, QN_LABELS);
    if (!labels) return qn_fail(QN_ERR_INVALID, "%s: there are no labels to train on", qn_data_name(data));
    if (qn_tensor_count(labels) != labels->shape.dim[0])
        return qn_fail(QN_ERR_INVALID, "%s: the labels have shape %s, not one class number for each sample",
                       qn_data_name(data), qn_shape_text(&labels->shape).text);
    *feed = (qn_feed){.input = input, .data = data, .source = labels};
    return QN_OK;
}

qn_status qn_feed_check_labels(const qn_feed *feed, int64_t classes) {
    for (int64_t i = 0, count = qn_tensor_count(feed->source); i < count; i++) {
        const double label = qn_tensor_get(feed->source, i);
        if (!(label >= 0 && label < (double)classes && label == floor(label)))
            return qn_fail(QN_ERR_INVALID, "%s: %s has label %g, but the model has classes 0 to %" PRId64,
                           qn_data_name(feed->data), qn_data_sample_name(feed->data, i).text, label, classes - 1);
    }
    return QN_OK;
}

static qn_status convert_floats(float *to, const qn_feed *feed, int64_t first, int64_t count) {
    const qn_tensor *source = feed->source;
    if (feed->is_pixels) {
        const uint8_t *pixels = (const uint8_t *)source->values + first;
        for (int64_t i = 0; i < count; i++) to[i] = (float)pixels[i] / UINT8_MAX;
        return QN_OK;
    }
    if (source->type == QN_F32) memcpy(to, (const float *)source->values + first, (size_t)count * sizeof *to);
    for (int64_t i = 0; source->type != QN_F32 && i < count; i++) to[i] = (float)qn_tensor_get(source, first + i);
    for (int64_t i = 0; i < count; i++)
        if (isnan(to[i]))
            return qn_fail(QN_ERR_INVALID, "sample %" PRId64 " holds NaN",
                           (first + i) / qn_shape_span(&source->shape, 1, source->shape.rank));
    return QN_OK;
}

static qn_status convert(void *to, const qn_feed *feed, int64_t first, int64_t count) {
    const qn_type type = feed->input->type;
    if (type == QN_F32) return convert_floats(to, feed, first, count);
    const char *from = (const char *)feed->source->values + (size_t)first * qn_type_size(feed->source->type);
    return qn_elements_convert(type, to, feed->source->type, from, count);
}

qn_status qn_feed_open(qn_feed *feed, int batch) {
    const qn_images *images = feed->data->images;
    if (feed->source) return QN_OK;
    return qn_loader_create(&feed->loader, images, &feed->recipe, batch ? (size_t)batch : images->count);
}

void qn_feed_close(qn_feed *feed) {
    qn_loader_destroy(feed->loader);
    feed->loader = NULL;
}

void qn_feed_read_ahead(const qn_feed *feed, const int64_t *rows) {
    if (feed->loader) qn_loader_start(feed->loader, rows);
}

qn_status qn_feed_gather(void *batch, const qn_feed *feed, const int64_t *rows, int count) {
    if (!feed->source) {
        const qn_status status = qn_loader_read(batch, feed->loader, rows);
        return status == QN_OK ? QN_OK : qn_fail_in(status, "%s", qn_data_name(feed->data));
    }
    const int64_t length = qn_shape_span(&feed->source->shape, rows ? 1 : 0, feed->source->shape.rank);
    const size_t row_bytes = (size_t)length * qn_type_size(feed->input->type);
    for (int i = 0; i < (rows ? count : 1); i++) {
        const qn_status status =
            convert((char *)batch + (size_t)i * row_bytes, feed, rows ? rows[i] * length : 0, length);
        if (status != QN_OK) return qn_fail_in(status, "%s: input '%s'", qn_data_name(feed->data), feed->input->name);
    }
    return QN_OK;
}
