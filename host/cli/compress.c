#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(qn_model_compress(&call->result, call->model[0], call->options));
    return save_model(call);
}

const command compress_command = {
    .name = "compress",
    .usage = "MODEL -o OUT [--weight-bits 8|4 [--group-size N]]",
    .summary = "Store weights as int8 or int4, without data",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_OUTPUT,
    .run = run,
};
