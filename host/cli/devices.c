#include <stdio.h>

#include "cli/cli.h"

static qn_status run(invocation *call) { return qn_devices(&call->result); }

static void print(const invocation *call) {
    const qn_result *result = call->result;
    for (int i = 0; i < qn_result_number(result, "devices"); i++)
        printf("%-9s %s\n", text_at(result, "devices.%d.name", i), text_at(result, "devices.%d.description", i));
    for (int i = 0; i < qn_result_number(result, "missing"); i++)
        printf("%-9s not available: %s\n", text_at(result, "missing.%d.name", i),
               text_at(result, "missing.%d.reason", i));
    printf("auto takes %s\n", qn_result_text(result, "auto"));
}

const command devices_command = {
    .name = "devices",
    .usage = "",
    .summary = "List the devices found, and why any was not",
    .run = run,
    .print = print,
};
