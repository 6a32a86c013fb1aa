#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    TRY(qn_quantize(&call->result, call->context, call->model[0], call->data, call->eval_data, call->output,
                    call->options));
    call->check_failed =
        qn_result_number(call->result, "verify.ok") != 1 || qn_result_number(call->result, "gate.ok") == 0;
    return QN_OK;
}

static void print(const invocation *call) {
    const qn_result *result = call->result;
    if (qn_result_text(result, "train.optimizer")) print_training(result, "train.");
    printf("float  ");
    print_evaluation(result, "float.");
    printf("int8   ");
    print_evaluation(result, "int8.");
    if (qn_result_number(result, "held_out") == 0)
        puts("There are under 1,000 samples, so none was held out: these figures are from the calibration data.");
    else if (!call->eval_data_path)
        puts("These samples were held out from --data.");
    if (qn_result_number(result, "gate.ok") >= 0)
        printf("gate %s: top-1 fell by %.2f points, and may fall by %.2f\n",
               qn_result_number(result, "gate.ok") ? "passed" : "FAILED", 100 * qn_result_number(result, "gate.drop"),
               100 * qn_result_number(result, "gate.max_drop"));
    print_verification(result, "verify.");
    print_written(call);
    if (strcmp(qn_result_text(result, "format"), "qdq") != 0)
        printf("This arithmetic has no exact QDQ form, so the file is quench's own %s model.\n",
               qn_result_text(result, "format"));
}

const command quantize_command = {
    .name = "quantize",
    .usage = "MODEL -o OUT --data FILE [--eval-data FILE] [--steps N]",
    .summary = "Prepare, calibrate, train if asked, freeze, export and verify",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_OUTPUT | FLAGS_DATA | FLAGS_PREPARE | FLAGS_CALIBRATE | FLAGS_TRAIN | FLAGS_LOSS | FLAGS_VERIFY |
             FLAGS_QUANTIZE | FLAGS_FREEZE,
    .run = run,
    .print = print,
};
