#include "cli/gate.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *spell(const char *measure) {
    static const char *const spellings[][2] = {{"top1", "top-1"}, {"mean_iou", "mean IoU"}, {"r2", "R^2"}};
    for (int i = 0; i < COUNTOF(spellings); i++)
        if (strcmp(measure, spellings[i][0]) == 0) return spellings[i][1];
    return measure;
}

void print_drop(const qn_result *result, const char *path) {
    const char *measure = text_at(result, "%smeasure", path);
    const double drop = 100 * number_at(result, "%sdrop", path), limit = 100 * number_at(result, "%smax_drop", path);
    const double low = 100 * number_at(result, "%sinterval.0", path),
                 high = 100 * number_at(result, "%sinterval.1", path);
    const char *excuse =
        drop > limit && number_at(result, "%sok", path) == 1 ? "; the excess may be noise, and the outputs hold" : "";
    if (strcmp(measure, "kl_divergence") == 0) {
        printf("the KL divergence is %.4f, and may be %.4f\n", isnan(drop) ? INFINITY : drop / 100, limit / 100);
        return;
    }
    if (strcmp(measure, "perplexity") == 0) {
        printf("perplexity %s by %.2f%% (95%% interval of the rise: %.2f to %.2f), and may rise by %.2f%%%s\n",
               drop < 0 ? "fell" : "rose", isnan(drop) ? INFINITY : fabs(drop), low, high, limit, excuse);
        return;
    }
    if (isnan(low)) {
        printf("the %s is %.2f%%, and may be %.2f%%\n",
               strcmp(measure, "score_error") == 0 ? "error of the scores about their mean" : "output error",
               isnan(drop) ? INFINITY : drop, limit);
        return;
    }
    printf("%s %s by %.2f points (95%% interval of the fall: %.2f to %.2f), and may fall by %.2f%s\n", spell(measure),
           drop < 0 ? "rose" : "fell", fabs(drop), low, high, limit, excuse);
}

void print_gate(const qn_result *result, const char *path) {
    const char *cause = text_at(result, "%scause", path);
    printf("gate %s: ", number_at(result, "%sok", path) == 1 ? "passed" : "FAILED");
    if (cause[0])
        puts(cause);
    else
        print_drop(result, path);
}
