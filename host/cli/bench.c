#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    return qn_bench(&call->result, call->context, call->model[0], call->options);
}

const command bench_command = {
    .name = "bench",
    .usage = "MODEL [--mode qat|float|int8] [--batch N] [--profile]",
    .summary = "Time a training step or int8 inference",
    .least_files = 1,
    .most_files = 1,
    .run = run,
};
