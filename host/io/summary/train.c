#include "io/summary/summary.h"

void qn_print_training(FILE *out, const qn_result *result, const char *path) {
    const double steps = qn_number_at(result, "%ssteps", path);
    fprintf(out, "trained %.0f steps on %s", steps, qn_text_at(result, "%sdevice", path));
    if (steps > 0)
        fprintf(out, ": loss %.4f at first, %.4f at last", qn_number_at(result, "%sfirst_loss", path),
                qn_number_at(result, "%slast_loss", path));
    fputc('\n', out);
    if (qn_number_at(result, "%svalidation.samples", path) > 0)
        fprintf(out, "%s on %.0f held-out samples went from %.4g to %.4g, so the training is %s\n",
                qn_text_at(result, "%svalidation.measure", path), qn_number_at(result, "%svalidation.samples", path),
                qn_number_at(result, "%svalidation.before", path), qn_number_at(result, "%svalidation.after", path),
                qn_number_at(result, "%svalidation.kept", path) == 1 ? "kept" : "undone");
}

static void print(FILE *out, const qn_summary *s) {
    qn_print_training(out, s->result, "");
    qn_print_written(out, s);
}

QN_SUMMARY(train, print);
