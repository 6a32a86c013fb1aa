/* Results in words, as the program prints them. A command's summary is a row, which its file adds with QN_SUMMARY. */
#ifndef QN_IO_SUMMARY_SUMMARY_H
#define QN_IO_SUMMARY_SUMMARY_H

#include <stdio.h>

#include "base/registry.h"
#include "base/result_path.h"
#include "base/status.h"

/* What a command did. */
typedef struct qn_summary {
    const qn_result *result;
    const char *input, *output; /* the model that it read and the file that it was to write, or "" */
} qn_summary;

typedef struct qn_summary_row {
    const char *command;
    void (*print)(FILE *out, const qn_summary *s);
} qn_summary_row;

#define QN_SUMMARY(command, print)                                                                                     \
    static const qn_summary_row command##_summary = {#command, print};                                                 \
    QN_REGISTER(summaries, command##_summary)

/* The caller frees *out with free(). */
qn_status qn_summary_text(char **out, const char *command, const qn_summary *s);

/* Each takes the path of its part of the result, with the final dot. */
void qn_print_evaluation(FILE *out, const qn_result *result, const char *path);
void qn_print_remedies(FILE *out, const qn_result *result, const char *path);
void qn_print_training(FILE *out, const qn_result *result, const char *path);
void qn_print_verification(FILE *out, const qn_result *result, const char *path);
void qn_print_gate(FILE *out, const qn_result *result, const char *path);
/* The gate's measure and its limit alone. */
void qn_print_drop(FILE *out, const qn_result *result, const char *path);

/* Lists the nodes at `list`, which have a "name", an "op" and perhaps a "reason", in a line for each reason. */
void qn_print_by_reason(FILE *out, const qn_result *result, const char *list, const char *title);
/* Says what the job has left alone at the end of the model, if anything. */
void qn_print_tail(FILE *out, const qn_result *result);
/* Names the output, if there is one, with its size. */
void qn_print_written(FILE *out, const qn_summary *s);
/* The same for `quantize`, whose result says where its files went. */
void qn_print_delivery(FILE *out, const qn_summary *s);

#endif
