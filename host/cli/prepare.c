#include "cli/cli.h"

static qn_status run(invocation *call) { return apply_and_save(call, "prepare"); }

const command prepare_command = {
    .name = "prepare",
    .usage = "FLOAT -o PREPARED",
    .summary = "Place quantizers in a float model",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_OUTPUT,
    .run = run,
};
