#include <math.h>
#include <string.h>

#include "io/summary/summary.h"

static const char *spell(const char *measure) {
    static const char *const spellings[][2] = {{"top1", "top-1"}, {"mean_iou", "mean IoU"}, {"r2", "R^2"}};
    for (int i = 0; i < QN_COUNTOF(spellings); i++)
        if (strcmp(measure, spellings[i][0]) == 0) return spellings[i][1];
    return measure;
}

void qn_print_drop(FILE *out, const qn_result *result, const char *path) {
    const char *measure = qn_text_at(result, "%smeasure", path);
    const double drop = 100 * qn_number_at(result, "%sdrop", path),
                 limit = 100 * qn_number_at(result, "%smax_drop", path);
    const double low = 100 * qn_number_at(result, "%sinterval.0", path),
                 high = 100 * qn_number_at(result, "%sinterval.1", path);
    const char *excuse = drop > limit && qn_number_at(result, "%sok", path) == 1
                             ? "; the excess may be noise, and the outputs hold"
                             : "";
    if (strcmp(measure, "kl_divergence") == 0) {
        fprintf(out, "the KL divergence is %.4f, and may be %.4f\n", isnan(drop) ? INFINITY : drop / 100, limit / 100);
        return;
    }
    if (strcmp(measure, "metric") == 0) {
        fprintf(out, "the metric %s by %.4g, and may fall by %.4g\n", drop < 0 ? "rose" : "fell", fabs(drop) / 100,
                limit / 100);
        return;
    }
    if (strcmp(measure, "perplexity") == 0) {
        fprintf(out, "perplexity %s by %.2f%% (95%% interval of the rise: %.2f to %.2f), and may rise by %.2f%%%s\n",
                drop < 0 ? "fell" : "rose", isnan(drop) ? INFINITY : fabs(drop), low, high, limit, excuse);
        return;
    }
    if (isnan(low)) {
        fprintf(out, "the %s is %.2f%%, and may be %.2f%%\n",
                strcmp(measure, "score_error") == 0 ? "error of the scores about their mean" : "output error",
                isnan(drop) ? INFINITY : drop, limit);
        return;
    }
    fprintf(out, "%s %s by %.2f points (95%% interval of the fall: %.2f to %.2f), and may fall by %.2f%s\n",
            spell(measure), drop < 0 ? "rose" : "fell", fabs(drop), low, high, limit, excuse);
}

void qn_print_gate(FILE *out, const qn_result *result, const char *path) {
    const char *cause = qn_text_at(result, "%scause", path);
    fprintf(out, "gate %s: ", qn_number_at(result, "%sok", path) == 1 ? "passed" : "FAILED");
    if (cause[0])
        fprintf(out, "%s\n", cause);
    else
        qn_print_drop(out, result, path);
}
