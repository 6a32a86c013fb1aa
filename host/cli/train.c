#include <stdio.h>

#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    TRY(qn_train(&call->result, call->context, call->model[0], call->data, call->options));
    return save_model(call);
}

void print_training(const qn_result *result, const char *path) {
    const double steps = number_at(result, "%ssteps", path);
    printf("trained %.0f steps on %s", steps, text_at(result, "%sdevice", path));
    if (steps > 0)
        printf(": loss %.4f at first, %.4f at last", number_at(result, "%sfirst_loss", path),
               number_at(result, "%slast_loss", path));
    putchar('\n');
    if (number_at(result, "%svalidation.samples", path) > 0)
        printf("%s on %.0f held-out samples went from %.4g to %.4g, so the training is %s\n",
               text_at(result, "%svalidation.measure", path), number_at(result, "%svalidation.samples", path),
               number_at(result, "%svalidation.before", path), number_at(result, "%svalidation.after", path),
               number_at(result, "%svalidation.kept", path) == 1 ? "kept" : "undone");
}

static void print(const invocation *call) {
    print_training(call->result, "");
    print_written(call);
}

const command train_command = {
    .name = "train",
    .usage = "MODEL -o OUT --data FILE [--steps N | --epochs N]",
    .summary = "Train a float model, or a calibrated one with quantization",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_OUTPUT | FLAGS_DATA,
    .is_shared = true,
    .run = run,
    .print = print,
};
