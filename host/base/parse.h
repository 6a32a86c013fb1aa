/* Decimal numbers at the start of a text, whatever the program's locale. Each returns the rest, or NULL. */
#ifndef QN_BASE_PARSE_H
#define QN_BASE_PARSE_H

#include <stdint.h>

const char *qn_parse_int(int64_t *out, const char *text);
const char *qn_parse_real(double *out, const char *text);

#endif
