#include <math.h>

#include "io/summary/summary.h"

void qn_print_evaluation(FILE *out, const qn_result *result, const char *path) {
    const double top1 = qn_number_at(result, "%stop1", path), loss = qn_number_at(result, "%sloss", path);
    const double iou = qn_number_at(result, "%smean_iou", path), r2 = qn_number_at(result, "%sr2", path);
    const double perplexity = qn_number_at(result, "%sperplexity", path);
    const double metric = qn_number_at(result, "%smetric", path);
    if (!isnan(metric))
        fprintf(out, "metric %.6g", metric);
    else if (!isnan(perplexity))
        fprintf(out, "loss %.6f  perplexity %.2f", loss, perplexity);
    else if (!isnan(top1))
        fprintf(out, "loss %.6f  top-1 %.2f%%  top-5 %.2f%%", loss, 100 * top1,
                100 * qn_number_at(result, "%stop5", path));
    else if (!isnan(iou))
        fprintf(out, "loss %.6f  mean IoU %.2f%%", loss, 100 * iou);
    else if (!isnan(r2))
        fprintf(out, "mean squared error %.6g  R^2 %.2f%%", loss, 100 * r2);
    else if (!isnan(loss))
        fprintf(out, "loss %.6g", loss);
    else
        fprintf(out, "no labels, so no loss or accuracy");
    fprintf(out, "  (%.0f samples, on %s)\n", qn_number_at(result, "%ssamples", path),
            qn_text_at(result, "%sdevice", path));
}

static void print(FILE *out, const qn_summary *s) { qn_print_evaluation(out, s->result, ""); }

QN_SUMMARY(eval, print);
