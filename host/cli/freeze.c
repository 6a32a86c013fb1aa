#include "cli/cli.h"

static qn_status run(invocation *call) { return apply_and_save(call, "freeze"); }

const command freeze_command = {
    .name = "freeze",
    .usage = "PREPARED -o FROZEN",
    .summary = "Fix the scales, and replace weights by their codes",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_OUTPUT,
    .run = run,
};
