#include "cli/cli.h"

static qn_status run(invocation *call) {
    const qn_model *prepared = call->file_count == 2 ? call->model[0] : NULL;
    TRY(open_job(call));
    TRY(qn_verify(&call->result, call->context, prepared, call->model[call->file_count - 1], call->data,
                  call->options));
    call->check_failed = qn_result_number(call->result, "ok") != 1;
    return QN_OK;
}

const command verify_command = {
    .name = "verify",
    .usage = "[PREPARED] INT8 --data FILE",
    .summary = "Check that an int8 model computes what was trained",
    .least_files = 1,
    .most_files = 2,
    .flags = FLAGS_DATA | FLAGS_VERIFY,
    .run = run,
};
