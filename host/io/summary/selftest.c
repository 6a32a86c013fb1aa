#include "io/summary/summary.h"

static void print(FILE *out, const qn_summary *s) {
    const qn_result *result = s->result;
    for (int i = 0; i < qn_result_number(result, "kernels"); i++) {
        const double failures = qn_number_at(result, "kernels.%d.failures", i);
        fprintf(out, "%-17s %4.0f cases  ", qn_text_at(result, "kernels.%d.name", i),
                qn_number_at(result, "kernels.%d.cases", i));
        if (failures > 0)
            fprintf(out, "%.0f FAILED, first %s\n", failures, qn_text_at(result, "kernels.%d.first_failure", i));
        else
            fputs("ok\n", out);
    }
    fprintf(out, "selftest %s on %s (%s)\n", qn_result_number(result, "ok") == 1 ? "passed" : "FAILED",
            qn_result_text(result, "device"), qn_result_text(result, "hardware"));
}

QN_SUMMARY(selftest, print);
