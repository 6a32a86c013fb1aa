#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    TRY(qn_train(&call->result, call->context, call->model[0], call->data, call->options));
    return save_model(call);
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
};
