#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    TRY(qn_calibrate(&call->result, call->context, call->model[0], call->data, call->options));
    return save_model(call);
}

const command calibrate_command = {
    .name = "calibrate",
    .usage = "PREPARED -o OUT --data FILE",
    .summary = "Find the activation ranges of a prepared model (PTQ)",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_OUTPUT | FLAGS_DATA,
    .is_shared = true,
    .run = run,
};
