/* Intersection over union, of all pixels that count, as a mean over the classes that the labels have. A class that is
 * only predicted would let one stray pixel move the mean of a small set by many points. */
#include <math.h>

#include "jobs/metrics/metric.h"

/* Samples are dealt into groups, and leaving out each in turn (the jackknife) shows how far the drop could be noise.
 * Pixels cannot show that, since those of one image err together. */
enum { GROUPS = 16, NO_GROUP = -1 };
enum { OURS, REFERENCE, MODELS };
/* For each group and class: the pixels that have its label, and for each model those predicted as it, and those of
 * both. */
enum { LABELLED, PREDICTED, CORRECT = PREDICTED + MODELS, COUNTS = CORRECT + MODELS };

static size_t size(const qn_observation *seen) {
    const qn_label_form *form = &seen->program->loss.form;
    return form->is_per_pixel && !form->is_vocabulary ? (size_t)form->classes * GROUPS * COUNTS : 0;
}

/* `pixel` counts through the whole batch. */
static int64_t predict(const qn_program *program, const float *scores, int64_t pixel) {
    const qn_label_form *form = &program->loss.form;
    if (form->class_axis == QN_NO_CLASS_AXIS)
        return scores[pixel] > (program->loss.def->is_on_probabilities ? 0.5F : 0);
    const int64_t inner = qn_shape_span(&program->pixel_labels.output, form->class_axis + 1, form->rank);
    const float *own = scores + pixel / inner * form->classes * inner + pixel % inner;
    int64_t best = 0;
    for (int64_t k = 1; k < form->classes; k++) best = own[k * inner] > own[best * inner] ? k : best;
    return best;
}

static qn_status add(double *sums, const qn_observation *seen) {
    const qn_program *program = seen->program;
    const qn_pixel_labels *labels = &program->pixel_labels;
    const float *const scores[MODELS] = {seen->outputs, seen->reference};
    for (int64_t pixel = 0; pixel < seen->samples * labels->pixels; pixel++) {
        if (labels->weights[pixel] == 0) continue;
        double *group = sums + program->rows[pixel / labels->pixels] % GROUPS * program->loss.form.classes * COUNTS;
        const int64_t label = labels->classes[pixel];
        group[label * COUNTS + LABELLED]++;
        for (int model = 0; model < (seen->has_reference ? MODELS : 1); model++) {
            const int64_t predicted = predict(program, scores[model], pixel);
            group[predicted * COUNTS + PREDICTED + model]++;
            group[predicted * COUNTS + CORRECT + model] += predicted == label;
        }
    }
    return QN_OK;
}

typedef struct means {
    double iou[MODELS], pixels;
    int64_t classes;
} means;

static means means_without(const double *sums, int64_t classes, int left_out) {
    means out = {{0}, 0, 0};
    for (int64_t k = 0; k < classes; k++) {
        double of[COUNTS] = {0};
        for (int group = 0; group < GROUPS; group++)
            for (int i = 0; group != left_out && i < COUNTS; i++) of[i] += sums[(group * classes + k) * COUNTS + i];
        if (of[LABELLED] == 0) continue;
        out.classes++;
        out.pixels += of[LABELLED];
        for (int m = 0; m < MODELS; m++)
            out.iou[m] += of[CORRECT + m] / (of[LABELLED] + of[PREDICTED + m] - of[CORRECT + m]);
    }
    for (int m = 0; m < MODELS; m++) out.iou[m] /= (double)out.classes;
    return out;
}

/* Half the width of the drop's 95% interval. The last factor is about what Student's t has over the normal. */
static double reach_of_noise(const double *sums, int64_t classes, double pixels) {
    double n = 0, sum = 0, squares = 0;
    for (int group = 0; group < GROUPS; group++) {
        const means rest = means_without(sums, classes, group);
        const double drop = rest.iou[REFERENCE] - rest.iou[OURS];
        if (rest.pixels < pixels) n++, sum += drop, squares += drop * drop;
    }
    return n < 2 ? 1 : sqrt(fmax(squares - sum * sum / n, 0) * (n - 1) / n) * QN_Z95 * (1 + 1.5 / (n - 1));
}

static void finish(qn_score *score, const double *sums, const qn_observation *seen) {
    const int64_t classes = seen->program->loss.form.classes;
    const means all = means_without(sums, classes, NO_GROUP);
    qn_reading *reading = &score->of[QN_METRIC_MEAN_IOU];
    score->labelled_classes = all.classes;
    score->has[QN_METRIC_MEAN_IOU] = all.classes > 0;
    reading->value = all.iou[OURS];
    if (!seen->has_reference || all.classes == 0) return;
    const double drop = all.iou[REFERENCE] - all.iou[OURS], reach = reach_of_noise(sums, classes, all.pixels);
    *reading = (qn_reading){all.iou[OURS], drop, fmax(drop - reach, -1), fmin(drop + reach, 1)};
}

const qn_metric_def qn_metric_mean_iou = {
    .name = "mean_iou", .listing = QN_LISTED_IF_FOUND, .size = size, .add = add, .finish = finish};
