#include <string.h>

#include "io/model_format.h"
#include "io/summary/summary.h"

static void print_closeness(FILE *out, const qn_result *result) {
    const double agreement = qn_result_number(result, "int8.agreement");
    const double divergence = qn_result_number(result, "int8.kl_divergence");
    if (divergence >= 0) /* the output error of logits is mostly that of an offset, which decides nothing */
        fprintf(out, "       KL divergence %.4f", divergence);
    else
        fprintf(out, "       output error %.2f%%", 100 * qn_result_number(result, "int8.output_error"));
    if (agreement >= 0) fprintf(out, ", %.2f%% of predictions as in float", 100 * agreement);
    fputc('\n', out);
}

static void print_search(FILE *out, const qn_result *result) {
    fprintf(out, "search %s after %.0f trials on %.0f samples: %s\n",
            qn_result_number(result, "search.ok") ? "chose" : "found nothing good enough, and took the closest",
            qn_result_number(result, "search.trials"), qn_result_number(result, "search.samples"),
            qn_result_text(result, "search.chosen"));
    for (int i = 0; i < qn_result_number(result, "search.float_layers"); i++)
        fprintf(out, "  left in float: %s\n", qn_text_at(result, "search.float_layers.%d", i));
    fprintf(out, "  %.1f%% of the multiplications run %s\n", 100 * qn_result_number(result, "integer_share"),
            strcmp(qn_result_text(result, "verify.number_format"), "fp8") == 0 ? "in fp8" : "on integers");
    fprintf(out, "  --config %s repeats it\n", qn_result_text(result, "search.config"));
}

static void print(FILE *out, const qn_summary *s) {
    const qn_result *result = s->result;
    if (qn_result_text(result, "search.chosen")) print_search(out, result);
    if (strcmp(qn_text_at(result, "activations"), "dynamic") == 0)
        fputs("dynamic activations: each run finds their ranges from its whole batch\n", out);
    const bool is_weight_only = strcmp(qn_text_at(result, "activations"), "float") == 0;
    if (is_weight_only)
        fputs("weights in groups: each product rounds its input to 8 bits, and all else stays in float\n", out);
    qn_print_remedies(out, result, "calibrate.");
    if (qn_result_text(result, "train.optimizer")) qn_print_training(out, result, "train.");
    fprintf(out, "float  ");
    qn_print_evaluation(out, result, "float.");
    fprintf(out, "%-7s", is_weight_only ? "groups" : qn_result_text(result, "verify.number_format"));
    qn_print_evaluation(out, result, "int8.");
    print_closeness(out, result);
    if (qn_result_number(result, "held_out") == 0)
        fputs("No sample was held out: these figures are from the calibration data.\n", out);
    else if (qn_result_number(result, "has_eval_data") == 0)
        fputs("These samples were held out from --data.\n", out);
    qn_print_gate(out, result, "gate.");
    if (qn_result_text(result, "advice")) fprintf(out, "  %s\n", qn_result_text(result, "advice"));
    qn_print_verification(out, result, "verify.");
    if (qn_result_number(result, "sensitivity.layers") > 0)
        fprintf(out, "most sensitive layer: %s\n", qn_result_text(result, "sensitivity.layers.0.name"));
    if (qn_result_number(result, "sensitivity.groups") > 0)
        fprintf(out, "  of %.0f that were tried alone, out of %.0f; --sensitivity-runs sets that budget\n",
                qn_result_number(result, "sensitivity.tried"), qn_result_number(result, "sensitivity.layers"));
    qn_print_delivery(out, s);
    if (strcmp(qn_result_text(result, "format"), "qdq") != 0 && !qn_writer_for(s->output))
        fprintf(out, "This arithmetic has no exact QDQ form, so the file is quench's own %s model.\n",
                qn_result_text(result, "format"));
}

QN_SUMMARY(quantize, print);
