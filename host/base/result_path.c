#include "base/result_path.h"

#include <stdarg.h>
#include <stdio.h>

enum { PATH_SIZE = 128 };

double qn_number_at(const qn_result *result, const char *format, ...) {
    char path[PATH_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    return qn_result_number(result, path);
}

const char *qn_text_at(const qn_result *result, const char *format, ...) {
    char path[PATH_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    const char *text = qn_result_text(result, path);
    return text ? text : "";
}
