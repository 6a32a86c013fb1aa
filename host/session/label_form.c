#include "session/label_form.h"

#include <math.h>

#include "session/outputs.h"
#include "session/token_labels.h"

/* The first rows decide, up to about this many values. Each row is checked again when it is used. */
enum { MOST_VALUES_SEEN = 1 << 20 };
#define SUM_TOLERANCE 1e-3

/* What all the values seen have in common. */
typedef struct label_traits {
    bool are_binary;    /* 0 or 1 */
    bool are_mask_like; /* that, or 255, or an ignored label */
    bool sum_to_one;    /* along the axis in question, and none is negative */
} label_traits;

typedef struct choice {
    const qn_program *program;
    const qn_options *options;
    const qn_named_array *labels; /* NULL for masks in files */
    qn_shape output;              /* with its batch axis */
    qn_label_form *form;
} choice;

static void see_row(label_traits *traits, const choice *c, const void *row, int axis) {
    const qn_type type = qn_array_type(c->labels);
    const int64_t classes = axis < c->output.rank ? c->output.dim[axis] : 1;
    const int64_t inner = qn_shape_span(&c->output, axis + 1, c->output.rank);
    const double ignored = (double)qn_option_int_or(c->options, "ignore-label", UINT8_MAX);
    for (int64_t i = 0; i < qn_shape_span(&c->output, 1, c->output.rank) / QN_MAX(classes, 1); i++) {
        double sum = 0;
        for (int64_t k = 0; k < classes; k++) {
            const double value = qn_element_get(type, row, (i / inner * classes + k) * inner + i % inner);
            traits->are_binary &= value == 0 || value == 1;
            traits->are_mask_like &= value == 0 || value == 1 || value == UINT8_MAX || value == ignored;
            traits->sum_to_one &= value >= 0;
            sum += value;
        }
        traits->sum_to_one &= classes > 1 && fabs(sum - 1) <= SUM_TOLERANCE;
    }
}

/* Of labels that are shaped like the output. */
static qn_status find_traits(label_traits *out, const choice *c, int axis) {
    const qn_shape *shape = qn_array_shape(c->labels);
    const int64_t rows = QN_MIN(shape->dim[0], MOST_VALUES_SEEN / QN_MAX(qn_shape_span(shape, 1, shape->rank), 1) + 1);
    *out = (label_traits){true, true, true};
    for (int64_t row = 0; row < rows; row++) {
        const void *values = NULL;
        QN_TRY(qn_array_row(&values, c->labels, row));
        see_row(out, c, values, axis);
    }
    return QN_OK;
}

static void take_per_pixel(const choice *c, int axis) {
    qn_label_form *form = c->form;
    const bool has_classes = axis != QN_NO_CLASS_AXIS && c->output.dim[axis] > 1;
    form->is_per_pixel = true;
    form->rank = c->output.rank;
    form->class_axis = has_classes ? axis : QN_NO_CLASS_AXIS;
    form->classes = has_classes ? c->output.dim[axis] : 2;
    form->ignored =
        qn_option_int_or(c->options, "ignore-label", has_classes && form->classes <= UINT8_MAX ? UINT8_MAX : -1);
}

/* Labels that are shaped like the output are one-hot, or decide each score between 0 and 1, or else are targets. */
static qn_status read_values(bool *are_targets, const choice *c) {
    const int axes[] = {1, c->output.rank - 1};
    label_traits traits = {0};
    for (int i = 0; i < (c->output.rank > 2 ? 2 : 1); i++) {
        QN_TRY(find_traits(&traits, c, axes[i]));
        if (!traits.sum_to_one) continue;
        if (!traits.are_binary)
            return qn_fail(QN_ERR_INVALID,
                           "the labels are probabilities of classes, but not one-hot; give each sample's class, "
                           "or set loss to mean-squared-error if they are what the output should be");
        c->form->is_one_hot = true;
        if (axes[i] != 1 || qn_shape_span(&c->output, 2, c->output.rank) > 1) take_per_pixel(c, axes[i]);
        return QN_OK;
    }
    *are_targets = !traits.are_mask_like;
    if (traits.are_mask_like) take_per_pixel(c, QN_NO_CLASS_AXIS);
    return QN_OK;
}

/* Images have their classes first and sequences last, unless the shapes say otherwise. */
static qn_status find_class_axis(const choice *c) {
    const int last = c->output.rank - 1, axes[] = {last == 2 ? last : 1, last == 2 ? 1 : last, QN_NO_CLASS_AXIS};
    for (int i = 0; last > 1 && i < QN_COUNTOF(axes); i++) {
        take_per_pixel(c, axes[i]);
        if (qn_pixel_labels_fit(c->program, c->form, &c->output)) return QN_OK;
    }
    return qn_fail_for_pixel_labels(c->program, &c->output);
}

static qn_status find_form(bool *are_targets, const choice *c) {
    if (!c->labels) return find_class_axis(c);
    const qn_shape *shape = qn_array_shape(c->labels);
    if (qn_rows_have_same_shape(shape, &c->output)) return read_values(are_targets, c);
    const bool has_grids = qn_shape_span(shape, 1, shape->rank) > 1 && qn_shape_span(&c->output, 2, c->output.rank) > 1;
    return has_grids ? find_class_axis(c) : QN_OK;
}

static qn_status choose(const qn_loss_def **loss, const choice *c) {
    const qn_value *output = c->program->graph->outputs.port[0].value;
    const char *name = qn_option_given(c->options, "loss");
    bool are_targets = false;
    *loss = name ? qn_loss_named(name) : NULL;
    if (*loss && !(*loss)->emit_ranks && !c->labels)
        return qn_fail(QN_ERR_INVALID, "masks hold classes, so the loss %s cannot apply", name);
    if (!*loss || (*loss)->emit_ranks) QN_TRY(find_form(&are_targets, c));
    QN_TRY(qn_read_token_labels(c->form, c->program, c->options));
    if (!c->form->is_per_pixel && qn_option_given(c->options, "ignore-label"))
        return qn_fail(QN_ERR_INVALID, "the labels are not classes of pixels, so ignore-label cannot apply");
    if ((c->form->is_per_pixel || are_targets) && !qn_type_is_float(output->type))
        return qn_fail(QN_ERR_INVALID,
                       "the model's '%s' is %s, but a loss on the labels needs floats; leave the labels out",
                       output->name, qn_type_name(output->type));
    if (*loss) return QN_OK;
    const bool is_binary = c->form->is_per_pixel && c->form->class_axis == QN_NO_CLASS_AXIS;
    *loss = are_targets ? qn_loss_named("mean-squared-error")
                        : qn_cross_entropy_for(output, is_binary ? &qn_op_sigmoid : &qn_op_softmax);
    return QN_OK;
}

qn_status qn_choose_loss(const qn_loss_def **loss, qn_label_form *form, const qn_program *program,
                         const qn_options *options) {
    const qn_data *data = program->chunk.data;
    const qn_named_array *labels = qn_arrays_entry(&data->arrays, QN_LABELS);
    *form = (qn_label_form){.adds_batch_axis = qn_lacks_batch_axis(program, &program->output_shape)};
    if (!qn_data_has_labels(data))
        return qn_fail(QN_ERR_INVALID, "%s: there are no labels to train on", qn_data_name(data));
    if (labels && qn_array_serves_all(labels))
        return qn_fail(QN_ERR_INVALID, "%s: the labels are a single number, not one for each sample",
                       qn_data_name(data));
    const qn_status status =
        choose(loss, &(choice){program, options, labels, qn_labelled_shape(form, &program->output_shape), form});
    return status == QN_OK ? QN_OK : qn_fail_in(status, "%s", qn_data_name(data));
}

qn_status qn_check_labels(const qn_graph *model, const qn_samples *samples, int batch, const qn_options *options) {
    qn_program program = {0};
    const qn_loss_def *loss = NULL;
    qn_label_form form;
    qn_status status = qn_program_begin(&program, model, samples, batch);
    if (status == QN_OK) status = qn_choose_loss(&loss, &form, &program, options);
    if (status == QN_OK)
        status = qn_program_add_loss(&program, qn_add_loss(program.graph, loss, form, qn_data_has_mask(samples->data)));
    qn_program_release(&program);
    return status;
}
