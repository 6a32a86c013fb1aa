#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    TRY(qn_quantize(&call->result, call->context, call->model[0], call->data, call->eval_data, call->output,
                    call->options));
    call->check_failed = qn_result_number(call->result, "ok") != 1;
    return QN_OK;
}

const command quantize_command = {
    .name = "quantize",
    .usage = "MODEL -o OUT --data FILE [--eval-data FILE] [--steps N]",
    .summary = "Prepare, calibrate, train if asked, freeze, export and verify",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_OUTPUT | FLAGS_DATA | FLAGS_VERIFY | FLAGS_QUANTIZE,
    .is_shared = true,
    .job_writes_output = true,
    .run = run,
};
