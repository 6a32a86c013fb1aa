#include <string.h>

#include "cli/cli.h"

static qn_status run(invocation *call) {
    return apply_and_save(call, call->format && strcmp(call->format, "int8") == 0 ? "to_int8" : "export");
}

const command export_command = {
    .name = "export",
    .usage = "FROZEN -o OUT [--format qdq|int8]",
    .summary = "Write a frozen model with int8 weights",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_OUTPUT | FLAGS_EXPORT,
    .run = run,
    .print = print_written,
};
