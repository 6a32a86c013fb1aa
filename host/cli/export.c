#include <stdio.h>
#include <string.h>

#include "cli/foreign.h"

static qn_status run(invocation *call) {
    if (keeps_stage(call)) return save_model(call);
    if (!call->format || strcmp(call->format, "qdq") == 0) {
        TRY(apply_and_save(call, "export"));
        const char *changed = qn_model_property(call->model[0], NULL, "quench.changed_ties");
        if (changed)
            fprintf(stderr, "QDQ rounds ties to even, where the model rounded them away from zero: %s\n", changed);
        return QN_OK;
    }
    if (strcmp(call->format, "int8") == 0) return apply_and_save(call, "to_int8");
    TRY(qn_model_apply(call->model[0], "to_int8", call->options));
    return apply_and_save(call, "to_mobile");
}

const command export_command = {
    .name = "export",
    .usage = "MODEL -o OUT [--format FORMAT]",
    .summary = "Write a frozen model with int8 weights, or any model in another format",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_OUTPUT | FLAGS_EXPORT,
    .run = run,
};
