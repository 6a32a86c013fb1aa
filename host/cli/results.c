/* Reading results, for the commands that put them into words. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/cli.h"

enum { PATH_SIZE = 128 };

double number_at(const qn_result *result, const char *format, ...) {
    char path[PATH_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    return qn_result_number(result, path);
}

const char *text_at(const qn_result *result, const char *format, ...) {
    char path[PATH_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    const char *text = qn_result_text(result, path);
    return text ? text : "";
}

void print_written(const invocation *call) {
    struct stat output, input;
    printf("wrote %s", call->output);
    if (stat(call->output, &output) == 0 && S_ISREG(output.st_mode)) {
        printf(": %lld bytes", (long long)output.st_size);
        /* An input that is smaller may keep its weights in another file. */
        if (!call->inputs_path && stat(call->file[0], &input) == 0 && input.st_size > output.st_size)
            printf(", from %lld", (long long)input.st_size);
    }
    putchar('\n');
}
