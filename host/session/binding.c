#include "session/binding.h"

#include <string.h>

#include "io/images/pixel_array.h"
#include "ops/default.h"

static bool is_for_loss(const char *name) { return strcmp(name, QN_LABELS) == 0 || strcmp(name, QN_LOSS_MASK) == 0; }

static size_t count_inputs(const qn_graph *graph) {
    size_t count = 0;
    for (size_t i = 0; i < graph->inputs.count; i++) count += !is_for_loss(graph->inputs.port[i].value->name);
    return count;
}

static bool lacks_array(const qn_data *data, const qn_port *input) {
    return !is_for_loss(input->value->name) && !qn_arrays_entry(&data->arrays, input->value->name);
}

bool qn_input_takes_images(const qn_data *data, const qn_graph *graph, const qn_port *input) {
    size_t without_array = 0;
    for (size_t i = 0; data->images && i < graph->inputs.count; i++)
        without_array += lacks_array(data, &graph->inputs.port[i]);
    return without_array == 1 && lacks_array(data, input);
}

/* The first array for an input with that role, or NULL. */
static const qn_named_array *array_in_role(const qn_data *data, const qn_graph *graph, qn_token_role role) {
    for (const qn_port *input = graph->inputs.port; input < graph->inputs.port + graph->inputs.count; input++)
        if (qn_token_role_of(input) == role && !lacks_array(data, input))
            return qn_arrays_entry(&data->arrays, input->value->name);
    return NULL;
}

qn_token_role qn_implied_role(const qn_data *data, const qn_graph *graph, const qn_port *input) {
    const qn_token_role role = lacks_array(data, input) ? qn_token_role_of(input) : QN_OTHER_INPUT;
    if (role != QN_CACHE && role != QN_POSITIONS && role != QN_TOKEN_TYPES) return QN_OTHER_INPUT;
    const qn_named_array *ids = array_in_role(data, graph, QN_TOKEN_IDS);
    return ids && qn_array_shape(ids)->rank > 0 && !array_in_role(data, graph, QN_CACHE) ? role : QN_OTHER_INPUT;
}

const qn_named_array *qn_array_for_input(const qn_data *data, const qn_graph *graph, const qn_port *input) {
    if (qn_implied_role(data, graph, input) != QN_OTHER_INPUT) {
        const qn_named_array *mask = array_in_role(data, graph, QN_ATTENTION_MASK);
        return mask ? mask : array_in_role(data, graph, QN_TOKEN_IDS);
    }
    if (!lacks_array(data, input)) return qn_arrays_entry(&data->arrays, input->value->name);
    const qn_named_array *only = NULL;
    size_t arrays = data->images != NULL;
    for (size_t i = 0; i < data->arrays.count; i++)
        if (!is_for_loss(data->arrays.item[i].name)) only = &data->arrays.item[i], arrays++;
    if (arrays > 1 && qn_data_has_callbacks(data) && count_inputs(graph) == 1)
        return qn_arrays_entry(&data->arrays, "");
    return arrays == 1 && count_inputs(graph) == 1 ? only : NULL;
}

/* Colour counts for more than grey, and then bytes for more than other types. 0 for what shows no sign of pixels. */
static int likeness_to_photographs(const qn_data *data, const qn_graph *graph, const qn_port *input) {
    enum { BYTES = 1, GREY = 2, COLOUR = 4 };
    const qn_named_array *array = qn_array_for_input(data, graph, input);
    if (!array || is_for_loss(array->name) || qn_array_shape(array)->rank == 0) return 0;
    const bool is_bytes = qn_array_type(array) == QN_U8;
    if (count_inputs(graph) == 1) return BYTES;
    if (!is_bytes && (!qn_type_is_float(qn_array_type(array)) || qn_array_shape(array)->rank != 4)) return 0;
    const qn_pixel_layout layout = qn_pixel_layout_of(qn_array_shape(array), false);
    if (!layout.size.height) return is_bytes && qn_type_is_float(input->type) ? BYTES : 0;
    return (layout.channels == QN_RGB ? COLOUR : GREY) + (is_bytes ? BYTES : 0);
}

bool qn_input_is_preprocessed(const qn_data *data, const qn_graph *graph, const qn_port *input) {
    const int own = data->preprocessing.key && !data->images ? likeness_to_photographs(data, graph, input) : 0;
    for (size_t i = 0; own > 0 && i < graph->inputs.count; i++)
        if (likeness_to_photographs(data, graph, &graph->inputs.port[i]) > own) return false;
    return own > 0;
}

static bool is_read(const qn_data *data, const qn_graph *graph, const qn_named_array *array) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (qn_array_for_input(data, graph, &graph->inputs.port[i]) == array) return true;
    return qn_data_has_callbacks(data) || (is_for_loss(array->name) && qn_data_has_labels(data));
}

static const qn_named_array *first_unread(const qn_data *data, const qn_graph *graph) {
    for (size_t i = 0; i < data->arrays.count; i++)
        if (!is_read(data, graph, &data->arrays.item[i])) return &data->arrays.item[i];
    return NULL;
}

qn_status qn_fail_without_array(const qn_data *data, const qn_graph *graph, const qn_port *input) {
    enum { MOST_LISTED = 4 };
    qn_short_text unread = {""};
    for (size_t i = 0, listed = 0; i < data->arrays.count && listed < MOST_LISTED; i++) {
        const qn_named_array *array = &data->arrays.item[i];
        const size_t used = strlen(unread.text);
        if (array->name[0] && !is_read(data, graph, array))
            snprintf(unread.text + used, sizeof unread.text - used, "%s'%.36s'", listed++ ? ", " : "; nothing reads ",
                     array->name);
    }
    return qn_fail(QN_ERR_INVALID, "%s: no array is named '%s', as the model's input is%s", qn_data_name(data),
                   input->value->name, unread.text);
}

qn_status qn_check_binding(const qn_data *data, const qn_graph *graph) {
    const char *name = qn_data_name(data);
    bool is_any_preprocessed = data->images != NULL, takes_images = false;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const qn_port *input = &graph->inputs.port[i];
        if (qn_input_takes_images(data, graph, input))
            takes_images = true;
        else if (!qn_array_for_input(data, graph, input))
            return qn_fail_without_array(data, graph, input);
        is_any_preprocessed |= qn_input_is_preprocessed(data, graph, input);
    }
    if (data->images && !takes_images)
        return qn_fail(QN_ERR_INVALID, "%s: no input of the model is left for its images", name);
    const qn_named_array *unread = first_unread(data, graph);
    const qn_value *namesake = unread ? qn_graph_find(graph, unread->name) : NULL;
    if (namesake && qn_value_first_reader(namesake, &qn_op_default))
        return qn_fail(QN_ERR_UNSUPPORTED,
                       "%s: the input '%s' has a default, which only a single run can replace; leave its array out",
                       name, unread->name);
    if (unread)
        return qn_fail(QN_ERR_INVALID, "%s: nothing reads its array '%s', since the model has no such input; %s", name,
                       unread->name,
                       qn_arrays_entry(&data->arrays, QN_LABELS) ? "leave it out"
                                                                 : "name it '" QN_LABELS
                                                                   "' if it holds the labels, or else leave it out");
    if (data->preprocessing.key && !is_any_preprocessed)
        return qn_fail(QN_ERR_INVALID, "%s: none of its arrays holds images or bytes, so %s cannot apply", name,
                       data->preprocessing.key);
    return QN_OK;
}
