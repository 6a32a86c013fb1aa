#include "cli/cli.h"

static qn_status run(invocation *call) { return qn_devices(&call->result); }

const command devices_command = {
    .name = "devices",
    .usage = "",
    .summary = "List the devices found, and why any was not",
    .run = run,
};
