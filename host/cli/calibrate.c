#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    TRY(qn_calibrate(&call->result, call->context, call->model[0], call->data, call->options));
    return save_model(call);
}

static void print_remedy(const qn_result *result, const char *path, int i) {
    const double groups = number_at(result, "%sremedies.%d.groups", path, i);
    const double added = number_at(result, "%sremedies.%d.multiplications", path, i);
    const double samples = number_at(result, "%sremedies.%d.samples", path, i);
    const double products = number_at(result, "%sremedies.%d.products", path, i);
    if (groups == 0 || products == 0) return;
    printf("%s ", number_at(result, "%sremedies.%d.applied", path, i) == 1 ? "applied" : "left out");
    for (const char *c = text_at(result, "%sremedies.%d.name", path, i); *c; c++) putchar(*c == '_' ? ' ' : *c);
    if (groups > 0) printf(" of %.0f group%s of channels", groups, groups > 1 ? "s" : "");
    if (products > 0) printf(" in %.0f product%s", products, products > 1 ? "s" : "");
    if (added > 0) printf(", with %.0f added multiplication%s", added, added > 1 ? "s" : "");
    const double without = number_at(result, "%sremedies.%d.error_without", path, i),
                 with = number_at(result, "%sremedies.%d.error_with", path, i);
    if (strcmp(text_at(result, "%sremedies.%d.measure", path, i), "kl_divergence") == 0)
        printf(": KL divergence %.4f without it and %.4f with it, on %.0f samples", without, with, samples);
    else if (samples > 0)
        printf(": output error %.2f%% without it and %.2f%% with it, on %.0f samples", 100 * without, 100 * with,
               samples);
    putchar('\n');
}

void print_remedies(const qn_result *result, const char *path) {
    for (int i = 0; i < number_at(result, "%sremedies", path); i++) print_remedy(result, path, i);
}

static void print(const invocation *call) {
    const char *calibrator = text_at(call->result, "calibrator");
    printf("calibrated on %.0f samples, on %s%s%s\n", qn_result_number(call->result, "samples"),
           qn_result_text(call->result, "device"), calibrator[0] ? ", by " : "", calibrator);
    print_remedies(call->result, "");
    print_written(call);
}

const command calibrate_command = {
    .name = "calibrate",
    .usage = "PREPARED -o OUT --data FILE",
    .summary = "Find the activation ranges of a prepared model (PTQ)",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_OUTPUT | FLAGS_DATA,
    .is_shared = true,
    .run = run,
    .print = print,
};
