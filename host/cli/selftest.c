#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    TRY(qn_selftest(&call->result, call->context));
    call->check_failed = qn_result_number(call->result, "ok") != 1;
    return QN_OK;
}

const command selftest_command = {
    .name = "selftest",
    .usage = "[--device NAME]",
    .summary = "Run every kernel of a device against the reference",
    .run = run,
};
