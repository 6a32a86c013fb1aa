#include "cli/cli.h"

static qn_status run(invocation *call) {
    if (call->drawing_path) TRY(qn_model_draw(&call->drawing, call->model[0], call->drawing_path, call->options));
    TRY(qn_model_apply(call->model[0], "assume_shapes", call->options));
    TRY(qn_model_inspect(&call->result, call->model[0]));
    call->check_failed = qn_result_text(call->result, "refusal") != NULL;
    return QN_OK;
}

const command inspect_command = {
    .name = "inspect",
    .usage = "MODEL [--draw FILE]",
    .summary = "List layers, quantizers, what stays in float, and unsupported operators",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_INSPECT,
    .run = run,
};
