/* Which of a data set's arrays goes to which of a model's inputs, and which of them are preprocessed. */
#ifndef QN_SESSION_BINDING_H
#define QN_SESSION_BINDING_H

#include "graph/graph.h"
#include "io/data.h"
#include "passes/tokens/ports.h"

/* Image files go to the one input that has no array. */
bool qn_input_takes_images(const qn_data *data, const qn_graph *graph, const qn_port *input);
/* The role of an input that has no array and follows from the ids, as it does at the start of a text: a cache is empty,
 * positions count the real tokens, and token types are 0. QN_OTHER_INPUT for any other. */
qn_token_role qn_implied_role(const qn_data *data, const qn_graph *graph, const qn_port *input);
/* The array of the input's name or, labels aside, the only array for the only input. Beside the arrays that a
 * caller's loss or metric reads, that is the unnamed one. For an implied input it is the attention mask, or else the
 * ids. NULL if there is none. */
const qn_named_array *qn_array_for_input(const qn_data *data, const qn_graph *graph, const qn_port *input);
/* Whether the preprocessing options, if any were given, are meant for this input's array. Of several arrays they are
 * meant for those most like photographs, so that a mask or a table beside an image is left alone. */
bool qn_input_is_preprocessed(const qn_data *data, const qn_graph *graph, const qn_port *input);
/* The shape that an input declares, with what a view knows beyond that. */
static inline qn_shape qn_shape_of_input(const qn_data *data, const qn_port *input) {
    qn_shape shape = input->shape;
    if (data->is_for_one_image && shape.rank == 3) shape.dim[0] = QN_RGB;
    return shape;
}
/* The error for an input that gets neither images nor an array. */
qn_status qn_fail_without_array(const qn_data *data, const qn_graph *graph, const qn_port *input);
/* Fails for that, for images or an array that no input, loss or metric reads, and if preprocessing was asked for
 * and is meant for no input. */
qn_status qn_check_binding(const qn_data *data, const qn_graph *graph);

#endif
