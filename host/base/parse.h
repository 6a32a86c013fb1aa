/* Decimal numbers in text, whatever the program's locale. */
#ifndef QN_BASE_PARSE_H
#define QN_BASE_PARSE_H

#include "base/tensor.h"

/* Each reads the start of the text and returns the rest, or NULL. */
const char *qn_parse_int(int64_t *out, const char *text);
const char *qn_parse_real(double *out, const char *text);
/* With enough digits to read back as the same float. */
qn_short_text qn_float_text(float value);

#endif
