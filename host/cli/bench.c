#include <stdio.h>

#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    return qn_bench(&call->result, call->context, call->model[0], call->options);
}

static void print_cost(const qn_result *result, const char *list, int i) {
    const double ms = number_at(result, "profile.%s.%d.ms", list, i);
    const double megabytes = number_at(result, "profile.%s.%d.bytes", list, i) / 1e6;
    const double millions = number_at(result, "profile.%s.%d.operations", list, i) / 1e6;
    printf("%-17s %9.3f %5.1f%% %9.2f %7.1f %11.2f %8.1f  ", text_at(result, "profile.%s.%d.kernel", list, i), ms,
           100 * ms / qn_result_number(result, "profile.ms"), megabytes, megabytes / ms, millions, millions / ms);
}

static void print_heading(const char *last_column) {
    printf("\n%-17s %9s %6s %9s %7s %11s %8s  %s\n", "kernel", "ms", "share", "MB", "GB/s", "million ops", "Gop/s",
           last_column);
}

static void print_profile(const qn_result *result) {
    print_heading("node");
    for (int i = 0; i < qn_result_number(result, "profile.calls"); i++) {
        print_cost(result, "calls", i);
        puts(text_at(result, "profile.calls.%d.node", i));
    }
    print_heading("launches");
    for (int i = 0; i < qn_result_number(result, "profile.kernels"); i++) {
        print_cost(result, "kernels", i);
        printf("%.0f\n", number_at(result, "profile.kernels.%d.launches", i));
    }
    printf("\n%.0f launches a step, which take %.3f ms one at a time\n", qn_result_number(result, "profile.launches"),
           qn_result_number(result, "profile.ms"));
}

static void print(const invocation *call) {
    const qn_result *result = call->result;
    printf("%s at batch %.0f on %s (%s)\n", qn_result_text(result, "mode"), qn_result_number(result, "batch"),
           qn_result_text(result, "device"), qn_result_text(result, "hardware"));
    printf("%.3f ms a step (median of %.0f, from %.3f to %.3f), peak memory %.1f MiB\n",
           qn_result_number(result, "ms_per_step"), qn_result_number(result, "steps"),
           qn_result_number(result, "ms_fastest"), qn_result_number(result, "ms_slowest"),
           qn_result_number(result, "peak_bytes") / (1 << 20));
    printf("%.0f samples, %s%s: %.3f MB uploaded a step\n", qn_result_number(result, "loading.samples"),
           qn_result_text(result, "loading.way"), qn_result_number(result, "loading.as_bytes") > 0 ? " as bytes" : "",
           qn_result_number(result, "loading.bytes_per_step") / 1e6);
    if (qn_result_number(result, "ms_without_loading") >= 0)
        printf("%.3f ms without loading the batch\n", qn_result_number(result, "ms_without_loading"));
    if (qn_result_number(result, "profile.launches") >= 0) print_profile(result);
}

const command bench_command = {
    .name = "bench",
    .usage = "MODEL [--mode qat|float|int8] [--batch N] [--profile]",
    .summary = "Time a training step or int8 inference",
    .least_files = 1,
    .most_files = 1,
    .run = run,
    .print = print,
};
