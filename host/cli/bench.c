#include <stdio.h>

#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    return qn_bench(&call->result, call->context, call->model[0], call->options);
}

static void print(const invocation *call) {
    const qn_result *result = call->result;
    printf("%s at batch %.0f on %s (%s)\n", qn_result_text(result, "mode"), qn_result_number(result, "batch"),
           qn_result_text(result, "device"), qn_result_text(result, "hardware"));
    printf("%.3f ms a step (median of %.0f, from %.3f to %.3f), peak memory %.1f MiB\n",
           qn_result_number(result, "ms_per_step"), qn_result_number(result, "steps"),
           qn_result_number(result, "ms_fastest"), qn_result_number(result, "ms_slowest"),
           qn_result_number(result, "peak_bytes") / (1 << 20));
}

const command bench_command = {
    .name = "bench",
    .usage = "MODEL [--mode qat|float|int8] [--batch N]",
    .summary = "Time a training step or int8 inference",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_BENCH | FLAGS_PREPARE | FLAGS_TRAIN,
    .run = run,
    .print = print,
};
