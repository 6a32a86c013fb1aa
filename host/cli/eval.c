#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    return qn_evaluate(&call->result, call->context, call->model[0], call->data, call->options);
}

const command eval_command = {
    .name = "eval",
    .usage = "MODEL --data FILE",
    .summary = "Measure the loss, and top-1 and top-5, mean IoU, perplexity or R^2",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_DATA,
    .is_shared = true,
    .run = run,
};
