#include <math.h>
#include <stdio.h>

#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    return qn_evaluate(&call->result, call->context, call->model[0], call->data, call->options);
}

void print_evaluation(const qn_result *result, const char *path) {
    const double top1 = number_at(result, "%stop1", path), loss = number_at(result, "%sloss", path);
    const double iou = number_at(result, "%smean_iou", path), r2 = number_at(result, "%sr2", path);
    const double perplexity = number_at(result, "%sperplexity", path);
    if (!isnan(perplexity))
        printf("loss %.6f  perplexity %.2f", loss, perplexity);
    else if (!isnan(top1))
        printf("loss %.6f  top-1 %.2f%%  top-5 %.2f%%", loss, 100 * top1, 100 * number_at(result, "%stop5", path));
    else if (!isnan(iou))
        printf("loss %.6f  mean IoU %.2f%%", loss, 100 * iou);
    else if (!isnan(r2))
        printf("mean squared error %.6g  R^2 %.2f%%", loss, 100 * r2);
    else if (!isnan(loss))
        printf("loss %.6g", loss);
    else
        printf("no labels, so no loss or accuracy");
    printf("  (%.0f samples, on %s)\n", number_at(result, "%ssamples", path), text_at(result, "%sdevice", path));
}

static void print(const invocation *call) { print_evaluation(call->result, ""); }

const command eval_command = {
    .name = "eval",
    .usage = "MODEL --data FILE",
    .summary = "Measure the loss, and top-1 and top-5, mean IoU, perplexity or R^2",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_DATA,
    .is_shared = true,
    .run = run,
    .print = print,
};
