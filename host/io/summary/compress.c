#include <math.h>

#include "io/summary/summary.h"

static void print_weights(FILE *out, const qn_result *result, int i) {
    const char *name = qn_text_at(result, "weights.%d.name", i), *reason = qn_text_at(result, "weights.%d.reason", i);
    const double levels = qn_number_at(result, "weights.%d.levels", i),
                 group = qn_number_at(result, "weights.%d.group_size", i),
                 error = qn_number_at(result, "weights.%d.error", i);
    fprintf(out, "  %-9s %3.0f levels  %s", reason[0] ? "unchanged" : qn_text_at(result, "weights.%d.type", i), levels,
            name);
    if (reason[0]) fprintf(out, ": %s", reason);
    if (!isnan(group)) fprintf(out, ", in groups of %.0f", group);
    if (qn_number_at(result, "weights.%d.packed", i) == 1) fputs(", packed", out);
    if (error > 0) fprintf(out, ", error %.2f%%", 100 * error);
    fputc('\n', out);
}

static void print(FILE *out, const qn_summary *s) {
    const qn_result *result = s->result;
    const double found = qn_result_number(result, "weights");
    for (int i = 0; i < found; i++) print_weights(out, result, i);
    if (found == 0) fputs("found no weights behind a FakeQuantize, nor float ones that --weight-bits asks for\n", out);
    fprintf(out, "compressed %.0f of %.0f weight tensors; constants take %.0f bytes, from %.0f\n",
            qn_result_number(result, "compressed"), found, qn_result_number(result, "bytes_after"),
            qn_result_number(result, "bytes_before"));
    qn_print_written(out, s);
}

QN_SUMMARY(compress, print);
