#include "session/token_labels.h"

#include "session/binding.h"

/* The first rows decide, up to about this many labels that count. */
enum { MOST_LABELS_SEEN = 1 << 16 };

/* Hugging Face's causal models take a copy of the ids, with -100 for what is not to count, and shift it themselves. */
static qn_status find_copies(bool *are_copies, const qn_program *program, const qn_label_form *form) {
    const qn_data *data = program->chunk.data;
    const qn_named_array *labels = qn_arrays_entry(&data->arrays, QN_LABELS),
                         *ids = qn_array_for_input(data, program->graph, qn_token_input(program->graph, QN_TOKEN_IDS));
    const qn_shape *shape = qn_array_shape(labels);
    int64_t same = 0;
    *are_copies = false;
    if (ids == labels || !qn_shape_equal(qn_array_shape(ids), shape)) return QN_OK;
    for (int64_t row = 0; row < shape->dim[0] && same < MOST_LABELS_SEEN; row++) {
        const void *given = NULL, *expected = NULL;
        QN_TRY(qn_array_row(&given, ids, row));
        QN_TRY(qn_array_row(&expected, labels, row));
        for (int64_t i = 0; i < qn_shape_span(shape, 1, shape->rank); i++) {
            const double label = qn_element_get(qn_array_type(labels), expected, i);
            if (label < 0 || label == (double)form->ignored) continue;
            if (label != qn_element_get(qn_array_type(ids), given, i)) return QN_OK;
            same++;
        }
    }
    *are_copies = same > 0;
    return QN_OK;
}

qn_status qn_read_token_labels(qn_label_form *form, const qn_program *program, const qn_options *options) {
    const bool are_tokens =
        form->is_per_pixel && form->rank == 3 && form->class_axis == 2 && !qn_data_has_mask_files(program->chunk.data);
    const bool has_ids = qn_token_input(program->graph, QN_TOKEN_IDS) != NULL;
    const int64_t vocabulary = qn_vocabulary_size(program->graph);
    form->is_shifted = qn_option_is(options, "shift-labels", "true");
    if (form->is_shifted && !are_tokens)
        return qn_fail(QN_ERR_INVALID, "the labels are not classes of tokens, so shift-labels cannot apply");
    if (!are_tokens) return QN_OK;
    if (has_ids && !qn_option_given(options, "shift-labels")) QN_TRY(find_copies(&form->is_shifted, program, form));
    form->is_vocabulary = form->is_shifted || form->classes == vocabulary;
    return QN_OK;
}
