#include "cli/cli.h"

static qn_status run(invocation *call) {
    qn_data *outputs = NULL;
    TRY(qn_data_load(&call->data, call->inputs_path, call->options));
    TRY(open_job(call));
    TRY(qn_run(&outputs, call->context, call->model[0], call->data, NULL, call->options));
    const qn_status status = qn_data_save(outputs, call->output);
    qn_data_destroy(outputs);
    return status;
}

const command run_command = {
    .name = "run",
    .usage = "MODEL --inputs IN.npz -o OUT.npz",
    .summary = "Run one forward pass on whole tensors",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_OUTPUT | FLAGS_RUN,
    .run = run,
};
