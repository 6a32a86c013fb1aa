/* Reading a result at a formatted path. This uses only the public API, so that the program can link it too. */
#ifndef QN_BASE_RESULT_PATH_H
#define QN_BASE_RESULT_PATH_H

#include "quench/quench.h"

double qn_number_at(const qn_result *result, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A missing text is "". */
const char *qn_text_at(const qn_result *result, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
