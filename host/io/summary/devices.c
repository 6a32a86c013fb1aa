#include "io/summary/summary.h"

static void print(FILE *out, const qn_summary *s) {
    const qn_result *result = s->result;
    for (int i = 0; i < qn_result_number(result, "devices"); i++)
        fprintf(out, "%-9s %s\n", qn_text_at(result, "devices.%d.name", i),
                qn_text_at(result, "devices.%d.description", i));
    for (int i = 0; i < qn_result_number(result, "missing"); i++)
        fprintf(out, "%-9s not available: %s\n", qn_text_at(result, "missing.%d.name", i),
                qn_text_at(result, "missing.%d.reason", i));
    fprintf(out, "auto takes %s\n", qn_result_text(result, "auto"));
}

QN_SUMMARY(devices, print);
