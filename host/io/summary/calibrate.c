#include <string.h>

#include "io/summary/summary.h"

static void print_remedy(FILE *out, const qn_result *result, const char *path, int i) {
    const double groups = qn_number_at(result, "%sremedies.%d.groups", path, i);
    const double added = qn_number_at(result, "%sremedies.%d.multiplications", path, i);
    const double samples = qn_number_at(result, "%sremedies.%d.samples", path, i);
    const double products = qn_number_at(result, "%sremedies.%d.products", path, i);
    const double channels = qn_number_at(result, "%sremedies.%d.channels", path, i);
    const double bits = qn_number_at(result, "%sremedies.%d.weight_bits", path, i);
    if (groups == 0 || products == 0 || channels == 0) return;
    fprintf(out, "%s ", qn_number_at(result, "%sremedies.%d.applied", path, i) == 1 ? "applied" : "left out");
    for (const char *c = qn_text_at(result, "%sremedies.%d.name", path, i); *c; c++) fputc(*c == '_' ? ' ' : *c, out);
    if (groups > 0) fprintf(out, " of %.0f group%s of channels", groups, groups > 1 ? "s" : "");
    if (products > 0) fprintf(out, " in %.0f product%s", products, products > 1 ? "s" : "");
    if (channels > 0) fprintf(out, ", with %.0f channel%s in float", channels, channels > 1 ? "s" : "");
    if (bits > 0) fprintf(out, ", with %.0f-bit weights", bits);
    if (added > 0) fprintf(out, ", with %.0f added multiplication%s", added, added > 1 ? "s" : "");
    const double without = qn_number_at(result, "%sremedies.%d.error_without", path, i),
                 with = qn_number_at(result, "%sremedies.%d.error_with", path, i);
    if (strcmp(qn_text_at(result, "%sremedies.%d.measure", path, i), "kl_divergence") == 0)
        fprintf(out, ": KL divergence %.4f without it and %.4f with it, on %.0f samples", without, with, samples);
    else if (samples > 0)
        fprintf(out, ": output error %.2f%% without it and %.2f%% with it, on %.0f samples", 100 * without, 100 * with,
                samples);
    fputc('\n', out);
}

void qn_print_remedies(FILE *out, const qn_result *result, const char *path) {
    for (int i = 0; i < qn_number_at(result, "%sremedies", path); i++) print_remedy(out, result, path, i);
    const double layers = qn_number_at(result, "%sgptq.layers", path);
    if (layers > 0)
        fprintf(out, "%s %.0f layers, %.0f of them with scaled inputs, on %.0f samples\n",
                qn_number_at(result, "%sgptq.compensated", path) == 1 ? "applied GPTQ to" : "chose the groups of",
                layers, qn_number_at(result, "%sgptq.scaled_layers", path),
                qn_number_at(result, "%sgptq.samples", path));
}

static void print(FILE *out, const qn_summary *s) {
    const char *calibrator = qn_text_at(s->result, "calibrator");
    fprintf(out, "calibrated on %.0f samples, on %s%s%s\n", qn_result_number(s->result, "samples"),
            qn_result_text(s->result, "device"), calibrator[0] ? ", by " : "", calibrator);
    qn_print_remedies(out, s->result, "");
    qn_print_written(out, s);
}

QN_SUMMARY(calibrate, print);
