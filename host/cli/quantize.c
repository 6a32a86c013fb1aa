#include <stdio.h>
#include <string.h>

#include "cli/foreign.h"
#include "cli/gate.h"

static qn_status run(invocation *call) {
    TRY(open_job(call));
    TRY(qn_quantize(&call->result, call->context, call->model[0], call->data, call->eval_data, call->output,
                    call->options));
    call->check_failed = qn_result_number(call->result, "ok") != 1;
    return QN_OK;
}

static void print_closeness(const qn_result *result) {
    const double agreement = qn_result_number(result, "int8.agreement");
    const double divergence = qn_result_number(result, "int8.kl_divergence");
    if (divergence >= 0) /* the output error of logits is mostly that of an offset, which decides nothing */
        printf("       KL divergence %.4f", divergence);
    else
        printf("       output error %.2f%%", 100 * qn_result_number(result, "int8.output_error"));
    if (agreement >= 0) printf(", %.2f%% of predictions as in float", 100 * agreement);
    putchar('\n');
}

static void print_search(const qn_result *result) {
    printf("search %s after %.0f trials on %.0f samples: %s\n",
           qn_result_number(result, "search.ok") ? "chose" : "found nothing good enough, and took the closest",
           qn_result_number(result, "search.trials"), qn_result_number(result, "search.samples"),
           qn_result_text(result, "search.chosen"));
    for (int i = 0; i < qn_result_number(result, "search.float_layers"); i++)
        printf("  left in float: %s\n", text_at(result, "search.float_layers.%d", i));
    printf("  %.1f%% of the multiplications run on integers\n", 100 * qn_result_number(result, "integer_share"));
    printf("  --config %s repeats it\n", qn_result_text(result, "search.config"));
}

static void print(const invocation *call) {
    const qn_result *result = call->result;
    if (qn_result_text(result, "search.chosen")) print_search(result);
    print_remedies(result, "calibrate.");
    if (qn_result_text(result, "train.optimizer")) print_training(result, "train.");
    printf("float  ");
    print_evaluation(result, "float.");
    printf("int8   ");
    print_evaluation(result, "int8.");
    print_closeness(result);
    if (qn_result_number(result, "held_out") == 0)
        puts("No sample was held out: these figures are from the calibration data.");
    else if (!call->eval_data_path)
        puts("These samples were held out from --data.");
    print_gate(result, "gate.");
    print_verification(result, "verify.");
    if (qn_result_number(result, "sensitivity.layers") > 0)
        printf("most sensitive layer: %s\n", qn_result_text(result, "sensitivity.layers.0.name"));
    if (qn_result_number(result, "sensitivity.groups") > 0)
        printf("  of %.0f that were tried alone, out of %.0f; --sensitivity-runs sets that budget\n",
               qn_result_number(result, "sensitivity.tried"), qn_result_number(result, "sensitivity.layers"));
    print_delivery(call);
    if (strcmp(qn_result_text(result, "format"), "qdq") != 0 && !keeps_stage(call))
        printf("This arithmetic has no exact QDQ form, so the file is quench's own %s model.\n",
               qn_result_text(result, "format"));
}

const command quantize_command = {
    .name = "quantize",
    .usage = "MODEL -o OUT --data FILE [--eval-data FILE] [--steps N]",
    .summary = "Prepare, calibrate, train if asked, freeze, export and verify",
    .least_files = 1,
    .most_files = 1,
    .flags = FLAGS_OUTPUT | FLAGS_DATA | FLAGS_VERIFY | FLAGS_QUANTIZE,
    .is_shared = true,
    .job_writes_output = true,
    .run = run,
    .print = print,
};
