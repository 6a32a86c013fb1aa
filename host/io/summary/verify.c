#include <math.h>
#include <string.h>

#include "io/summary/summary.h"

enum { PATH_SIZE = sizeof "verify.runtime.float_layers" };

/* Starts a check's line, and finishes it unless the check passed. */
static bool passed(FILE *out, const qn_result *result, const char *path, const char *check) {
    const bool ok = qn_number_at(result, "%s%s.ok", path, check) == 1;
    const char *layer = qn_text_at(result, "%s%s.layer", path, check);
    fprintf(out, "  %-11s %s", check, ok ? "ok: " : "FAILED");
    if (!ok) fprintf(out, "%s%s: %s\n", layer[0] ? " at " : "", layer, qn_text_at(result, "%s%s.cause", path, check));
    if (qn_text_at(result, "%s%s.dump", path, check)[0])
        fprintf(out, "  %-11s wrote %s\n", "", qn_text_at(result, "%s%s.dump", path, check));
    return ok;
}

static void end_with_gap(FILE *out, const qn_result *result, const char *path, const char *check) {
    const double gap = qn_number_at(result, "%s%s.loss_gap", path, check),
                 error = qn_number_at(result, "%s%s.output_error", path, check);
    const double agreement = qn_number_at(result, "%s%s.agreement", path, check);
    if (!isnan(gap)) fprintf(out, ", loss gap %.2g", gap);
    const double noise = qn_number_at(result, "%s%s.loss_gap_noise", path, check); /* unknown for one sample */
    if (gap > 0 && isfinite(noise)) fprintf(out, " (noise %.2g)", noise);
    if (error > 0) fprintf(out, ", output error %.2g%%", 100 * error);
    if (error > 0 && !isnan(agreement)) fprintf(out, ", agreement %.2f%%", 100 * agreement);
    fputc('\n', out);
}

static void print_runtime(FILE *out, const qn_result *result, const char *path) {
    const double values = qn_number_at(result, "%sruntime.values", path);
    if (!passed(out, result, path, "runtime")) return;
    fprintf(out, "%s %s ", qn_text_at(result, "%sruntime.name", path), qn_text_at(result, "%sruntime.version", path));
    if (qn_number_at(result, "%sruntime.mismatches", path) == 0) {
        fprintf(out, "gives all %.0f output values, bit for bit\n", values);
    } else {
        char gate[PATH_SIZE];
        snprintf(gate, sizeof gate, "%sruntime.gate.", path);
        fputs(qn_number_at(result, "%slayers.grouped", path) > 0
                  ? "agrees with each product on the same input; float sums round differently"
                  : "equals each integer layer on the same codes; the float parts round differently",
              out);
        end_with_gap(out, result, path, "runtime");
        fprintf(out, "  %-11s there, ", "");
        qn_print_drop(out, result, gate);
    }
    const double speedup =
        qn_number_at(result, "%sruntime.float_ms", path) / qn_number_at(result, "%sruntime.int8_ms", path);
    if (speedup > 0) fprintf(out, "  %-11s the file is %.2f times as fast there as float\n", "", speedup);
}

static void print_layers(FILE *out, const qn_result *result, const char *path, bool is_fp8) {
    const double count = qn_number_at(result, "%slayers.count", path),
                 grouped = qn_number_at(result, "%slayers.grouped", path);
    if (is_fp8)
        fprintf(out, "%.0f in fp8, no weight is NaN, one scale for each activation\n", count);
    else if (grouped > 0 && qn_number_at(result, "%slayers.headroom", path) == 0)
        fprintf(out, "%.0f with weights in groups, %.0f of them on integers; scales and zero points finite\n", grouped,
                count);
    else
        fprintf(out, "%.0f on integers, bias scales right, no saturation, sums fit int32 with %.1f bits to spare\n",
                count, qn_number_at(result, "%slayers.headroom_bits", path));
}

static void print_float16(FILE *out, const qn_result *result, const char *path) {
    char gate[PATH_SIZE];
    if (isnan(qn_number_at(result, "%sfloat16.ok", path)) || !passed(out, result, path, "float16")) return;
    snprintf(gate, sizeof gate, "%sfloat16.gate.", path);
    fprintf(out, "with every result rounded, no overflow reaches the outputs");
    end_with_gap(out, result, path, "float16");
    fprintf(out, "  %-11s there, ", "");
    qn_print_drop(out, result, gate);
}

static void print_checks(FILE *out, const qn_result *result, const char *path) {
    const bool is_fp8 = strcmp(qn_text_at(result, "%snumber_format", path), "fp8") == 0;
    if (isnan(qn_number_at(result, "%sfreeze.ok", path))) {
        fputs("  freeze      not checked: one file can be shown consistent, but not to be what was trained\n", out);
    } else if (passed(out, result, path, "freeze")) {
        const double values = qn_number_at(result, "%sfreeze.values", path),
                     proved = qn_number_at(result, "%sfreeze.proved_samples", path),
                     worst = qn_number_at(result, "%sfreeze.worst_batch_gap", path);
        if (values > 0)
            fprintf(out, "%.0f values equal the prepared model's", values);
        else
            fprintf(out, "codes and scales are those that the prepared model implies");
        if (proved > 0)
            fprintf(out, ", and the same plan proves it for %.0f more %s", proved, proved == 1 ? "sample" : "samples");
        if (worst > 0) fprintf(out, ", worst batch's loss gap %.2g", worst);
        end_with_gap(out, result, path, "freeze");
    }
    if (qn_number_at(result, "%skernels.skipped", path) == 1)
        fputs("  kernels     skipped: the device is the reference itself\n", out);
    else if (passed(out, result, path, "kernels"))
        fprintf(out, "%.0f values of %.0f samples match the reference's\n",
                qn_number_at(result, "%skernels.values", path), qn_number_at(result, "%skernels.samples", path));
    if (passed(out, result, path, "simulation")) {
        const double gap = qn_number_at(result, "%ssimulation.largest_code_gap", path);
        fprintf(out, "each layer within %.0f %s of %s", gap, gap == 1 ? "code" : "codes",
                is_fp8 ? "ONNX's definition" : "its float form");
        end_with_gap(out, result, path, "simulation");
    }
    if (passed(out, result, path, "layers")) print_layers(out, result, path, is_fp8);
    print_float16(out, result, path);
    if (isnan(qn_number_at(result, "%sruntime.ok", path)))
        fprintf(out, "  runtime     not tried: %s\n", qn_text_at(result, "%sruntime_not_tried", path));
    else
        print_runtime(out, result, path);
    char list[PATH_SIZE];
    snprintf(list, sizeof list, "%sruntime.float_layers", path);
    qn_print_by_reason(out, result, list, "              ran in float: ");
}

void qn_print_verification(FILE *out, const qn_result *result, const char *path) {
    const char *layer = qn_text_at(result, "%sfirst_difference", path);
    fprintf(out, "verify %s on %s, %.0f samples%s%s\n", qn_number_at(result, "%sok", path) == 1 ? "passed" : "FAILED",
            qn_text_at(result, "%sdevice", path), qn_number_at(result, "%ssamples", path),
            layer[0] ? "; first difference at " : "", layer);
    print_checks(out, result, path);
    char list[PATH_SIZE];
    snprintf(list, sizeof list, "%sfloat", path);
    qn_print_by_reason(out, result, list, "  in float    ");
}

static void print(FILE *out, const qn_summary *s) { qn_print_verification(out, s->result, ""); }

QN_SUMMARY(verify, print);
