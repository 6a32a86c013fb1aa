#include <stdio.h>

#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    TRY(qn_selftest(&call->result, call->context));
    call->check_failed = qn_result_number(call->result, "ok") != 1;
    return QN_OK;
}

static void print(const invocation *call) {
    const qn_result *result = call->result;
    for (int i = 0; i < qn_result_number(result, "kernels"); i++) {
        const double failures = number_at(result, "kernels.%d.failures", i);
        printf("%-17s %4.0f cases  ", text_at(result, "kernels.%d.name", i), number_at(result, "kernels.%d.cases", i));
        if (failures > 0)
            printf("%.0f FAILED, first %s\n", failures, text_at(result, "kernels.%d.first_failure", i));
        else
            puts("ok");
    }
    printf("selftest %s on %s (%s)\n", call->check_failed ? "FAILED" : "passed", qn_result_text(result, "device"),
           qn_result_text(result, "hardware"));
}

const command selftest_command = {
    .name = "selftest",
    .usage = "[--device NAME]",
    .summary = "Run every kernel of a device against the reference",
    .run = run,
    .print = print,
};
