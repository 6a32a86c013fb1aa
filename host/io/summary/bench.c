#include "io/summary/summary.h"

static void print_cost(FILE *out, const qn_result *result, const char *list, int i) {
    const double ms = qn_number_at(result, "profile.%s.%d.ms", list, i);
    const double megabytes = qn_number_at(result, "profile.%s.%d.bytes", list, i) / 1e6;
    const double millions = qn_number_at(result, "profile.%s.%d.operations", list, i) / 1e6;
    fprintf(out, "%-17s %9.3f %5.1f%% %9.2f %7.1f %11.2f %8.1f  ", qn_text_at(result, "profile.%s.%d.kernel", list, i),
            ms, 100 * ms / qn_result_number(result, "profile.ms"), megabytes, megabytes / ms, millions, millions / ms);
}

static void print_heading(FILE *out, const char *last_column) {
    fprintf(out, "\n%-17s %9s %6s %9s %7s %11s %8s  %s\n", "kernel", "ms", "share", "MB", "GB/s", "million ops",
            "Gop/s", last_column);
}

static void print_profile(FILE *out, const qn_result *result) {
    print_heading(out, "node");
    for (int i = 0; i < qn_result_number(result, "profile.calls"); i++) {
        print_cost(out, result, "calls", i);
        fprintf(out, "%s\n", qn_text_at(result, "profile.calls.%d.node", i));
    }
    print_heading(out, "launches");
    for (int i = 0; i < qn_result_number(result, "profile.kernels"); i++) {
        print_cost(out, result, "kernels", i);
        fprintf(out, "%.0f\n", qn_number_at(result, "profile.kernels.%d.launches", i));
    }
    fprintf(out, "\n%.0f launches a step, which take %.3f ms one at a time\n",
            qn_result_number(result, "profile.launches"), qn_result_number(result, "profile.ms"));
}

static void print(FILE *out, const qn_summary *s) {
    const qn_result *result = s->result;
    fprintf(out, "%s at batch %.0f on %s (%s)\n", qn_result_text(result, "mode"), qn_result_number(result, "batch"),
            qn_result_text(result, "device"), qn_result_text(result, "hardware"));
    fprintf(out, "%.3f ms a step (median of %.0f, from %.3f to %.3f), peak memory %.1f MiB\n",
            qn_result_number(result, "ms_per_step"), qn_result_number(result, "steps"),
            qn_result_number(result, "ms_fastest"), qn_result_number(result, "ms_slowest"),
            qn_result_number(result, "peak_bytes") / (1 << 20));
    fprintf(out, "%.0f samples, %s%s: %.3f MB uploaded a step\n", qn_result_number(result, "loading.samples"),
            qn_result_text(result, "loading.way"), qn_result_number(result, "loading.as_bytes") > 0 ? " as bytes" : "",
            qn_result_number(result, "loading.bytes_per_step") / 1e6);
    if (qn_result_number(result, "ms_without_loading") >= 0)
        fprintf(out, "%.3f ms without loading the batch\n", qn_result_number(result, "ms_without_loading"));
    if (qn_result_number(result, "profile.launches") >= 0) print_profile(out, result);
}

QN_SUMMARY(bench, print);
