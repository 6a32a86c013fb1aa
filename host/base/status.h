/* Errors: a code, and a thread-local message that is set where the failure happens. */
#ifndef QN_BASE_STATUS_H
#define QN_BASE_STATUS_H

#include <stdbool.h>

#include "quench/quench.h"

#define QN_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define QN_COUNTOF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define QN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define QN_MAX(a, b) ((a) > (b) ? (a) : (b))

#define QN_TRY(call)                                                                                                   \
    do {                                                                                                               \
        const qn_status qn_try_status = (call);                                                                        \
        if (qn_try_status != QN_OK) return qn_try_status;                                                              \
    } while (0)

enum { QN_MESSAGE_SIZE = 4096 };

void qn_set_error(const char *format, ...) QN_PRINTF(1);
void qn_prefix_error(const char *format, ...) QN_PRINTF(1);

/* Sets the message and yields `status`. These are macros so that static analysis sees which status is returned. */
#define qn_fail(status, ...) (qn_set_error(__VA_ARGS__), (status))
/* Puts "<context>: " before the message of a failure that is being passed up, and yields `status`. */
#define qn_fail_in(status, ...) (qn_prefix_error(__VA_ARGS__), (status))
#define qn_fail_no_memory() qn_fail(QN_ERR_NO_MEMORY, "out of host memory")

#endif
