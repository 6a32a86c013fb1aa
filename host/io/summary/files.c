/* The files that a command wrote. */
#include <sys/stat.h>

#include "io/model_format.h"
#include "io/summary/summary.h"

static long long file_bytes(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) ? (long long)info.st_size : -1;
}

static qn_status measure(const char *file, const void *bytes) {
    **(long long *const *)bytes = file_bytes(file);
    return QN_OK;
}

/* The bytes that a model takes with its parameters, or -1 if they are in many files or the path is not a file. */
static long long stored_bytes(const char *path) {
    const qn_model_writer *writer = qn_writer_for(path);
    long long parameters = writer ? -1 : 0, *const place = &parameters;
    if (writer && writer->each_companion(path, measure, &place) != QN_OK) return -1;
    return file_bytes(path) < 0 || parameters < 0 ? -1 : file_bytes(path) + parameters;
}

static void print_file(FILE *out, const char *path, const char *source) {
    const long long output = stored_bytes(path), input = stored_bytes(source);
    fprintf(out, "wrote %s", path);
    if (output >= 0) fprintf(out, ": %lld bytes", output);
    /* An input that is smaller may keep its weights in another file. */
    if (output >= 0 && input > output) fprintf(out, ", from %lld", input);
    fputc('\n', out);
}

void qn_print_written(FILE *out, const qn_summary *s) {
    if (s->output[0]) print_file(out, s->output, s->input);
}

void qn_print_delivery(FILE *out, const qn_summary *s) {
    static const char *const companions[] = {"prepared", "config"};
    if (qn_result_number(s->result, "ok") == 1) {
        qn_print_written(out, s);
        return;
    }
    fprintf(out, "A check failed, so %s was not written.\n", s->output);
    print_file(out, qn_text_at(s->result, "output"), s->input);
    for (int i = 0; i < QN_COUNTOF(companions); i++)
        if (qn_result_text(s->result, companions[i]))
            fprintf(out, "wrote %s\n", qn_result_text(s->result, companions[i]));
}

static void print_arrays(FILE *out, const qn_summary *s) { print_file(out, s->output, ""); }

static void print_drawing(FILE *out, const qn_summary *s) {
    const char *svg = qn_result_text(s->result, "svg");
    fprintf(out, "\nwrote %s%s%s\n", qn_text_at(s->result, "dot"),
            svg ? " and " : "; with Graphviz installed there would be an SVG too", svg ? svg : "");
}

QN_SUMMARY(prepare, qn_print_written);
QN_SUMMARY(freeze, qn_print_written);
QN_SUMMARY(export, qn_print_written);
QN_SUMMARY(run, print_arrays);
QN_SUMMARY(draw, print_drawing);
