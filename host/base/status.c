#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[QN_MESSAGE_SIZE];

const char *qn_last_error(void) { return message; }

const char *qn_version(void) { return QN_VERSION; }

/* Formats into a copy first: the arguments may include the current message. */
static void replace_message(bool keep_as_suffix, const char *format, va_list args) {
    char text[2 * QN_MESSAGE_SIZE + 2];
    vsnprintf(text, QN_MESSAGE_SIZE, format, args);
    const size_t length = strlen(text);
    if (keep_as_suffix) snprintf(text + length, sizeof text - length, ": %s", message);
    memcpy(message, text, QN_MIN(strlen(text) + 1, sizeof message - 1));
}

void qn_set_error(const char *format, ...) {
    va_list args;
    va_start(args, format);
    replace_message(false, format, args);
    va_end(args);
}

void qn_prefix_error(const char *format, ...) {
    va_list args;
    va_start(args, format);
    replace_message(true, format, args);
    va_end(args);
}
