#include <math.h>
#include <string.h>

#include "io/summary/summary.h"

static void print_ports(FILE *out, const qn_result *result, const char *key, const char *title) {
    for (int i = 0; i < qn_result_number(result, key); i++) {
        fprintf(out, "%-7s %s: %s [", title, qn_text_at(result, "%s.%d.name", key, i),
                qn_text_at(result, "%s.%d.type", key, i));
        for (int d = 0; d < qn_number_at(result, "%s.%d.shape", key, i); d++) {
            const double size = qn_number_at(result, "%s.%d.shape.%d", key, i, d);
            fprintf(out, "%s%s", d ? ", " : "", qn_text_at(result, "%s.%d.shape.%d", key, i, d));
            if (!isnan(size)) fprintf(out, "%.0f", size);
        }
        fputs("]\n", out);
    }
}

static void print_quantizer(FILE *out, const qn_result *result, int i) {
    const double scale = qn_number_at(result, "quantizers.%d.scale", i),
                 scales = qn_number_at(result, "quantizers.%d.scales", i),
                 group = qn_number_at(result, "quantizers.%d.group_size", i);
    fprintf(out, "  %-5s %2.0f bits  ", qn_text_at(result, "quantizers.%d.type", i),
            qn_number_at(result, "quantizers.%d.bits", i));
    if (!isnan(scale))
        fprintf(out, "scale %-11.6g zero %-4.0f", scale, qn_number_at(result, "quantizers.%d.zero_point", i));
    else if (group > 0)
        fprintf(out, "in groups of %-14.0f", group);
    else if (scales > 1)
        fprintf(out, "%5.0f scales, per channel  ", scales);
    else
        fprintf(out, "%-27s", qn_number_at(result, "quantizers.%d.dynamic", i) == 1 ? "dynamic" : "per tensor");
    fprintf(out, "  %s\n", qn_text_at(result, "quantizers.%d.tensor", i));
}

static void print(FILE *out, const qn_summary *s) {
    const qn_result *result = s->result;
    const char *stage = qn_result_text(result, "stage");
    const char *outlook = qn_result_number(result, "once_quantized") == 1 ? ", once quantized" : "";
    fprintf(out, "%s: %s model, operator set %.0f, target %s%s, %.0f bytes of initializers\n", s->input, stage,
            qn_result_number(result, "opset"), qn_result_text(result, "target"),
            qn_result_number(result, "keeps_float16") == 1 ? ", float parts in float16" : "",
            qn_result_number(result, "initializer_bytes"));
    print_ports(out, result, "inputs", "input");
    print_ports(out, result, "outputs", "output");
    for (int i = 0; i < qn_result_number(result, "unsupported"); i++) {
        const char *domain = qn_text_at(result, "unsupported.%d.domain", i);
        fprintf(out, "unsupported operator %s%s%s: %s\n", domain, domain[0] ? "::" : "",
                qn_text_at(result, "unsupported.%d.op", i), qn_text_at(result, "unsupported.%d.name", i));
    }
    for (int i = 0; i < qn_result_number(result, "layers"); i++) {
        const char *reason = qn_text_at(result, "layers.%d.reason", i);
        if (i == 0) fprintf(out, "\nlayers%s:\n", outlook);
        fprintf(out, "  %-5s %-18s %s%s%s\n", qn_text_at(result, "layers.%d.arithmetic", i),
                qn_text_at(result, "layers.%d.op", i), qn_text_at(result, "layers.%d.name", i), reason[0] ? ": " : "",
                reason);
    }
    for (int i = 0; i < qn_result_number(result, "quantizers"); i++) {
        if (i == 0) fprintf(out, "\nquantizers%s:\n", outlook);
        print_quantizer(out, result, i);
    }
    for (int i = 0; i < qn_result_number(result, "warnings"); i++)
        fprintf(out, "%swarning: ONNX Runtime will run %s '%s' in float: %s\n", i ? "" : "\n",
                qn_text_at(result, "warnings.%d.op", i), qn_text_at(result, "warnings.%d.name", i),
                qn_text_at(result, "warnings.%d.reason", i));
    for (int i = 0; i < qn_result_number(result, "saturating"); i++)
        fprintf(
            out,
            "%swarning: %s '%s' can saturate on x86 without VNNI: two neighbouring codes sum to %.0f, beyond %.0f\n",
            i ? "" : "\n", qn_text_at(result, "saturating.%d.op", i), qn_text_at(result, "saturating.%d.name", i),
            qn_number_at(result, "saturating.%d.pair", i), qn_number_at(result, "saturating.%d.limit", i));
    if (qn_result_text(result, "refusal"))
        fprintf(out, "\nquantize would refuse it: %s\n", qn_result_text(result, "refusal"));
}

QN_SUMMARY(inspect, print);
