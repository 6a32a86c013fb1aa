#include "base/parse.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *qn_parse_int(int64_t *out, const char *text) {
    char *end = NULL;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return end == text || errno ? NULL : end;
}

const char *qn_parse_real(double *out, const char *text) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return NULL;
    locale_t programs = uselocale(plain);
    char *end = NULL;
    *out = strtod(text, &end);
    uselocale(programs);
    freelocale(plain);
    return end == text ? NULL : end;
}

qn_short_text qn_float_text(float value) {
    qn_short_text out;
    snprintf(out.text, sizeof out.text, "%.9g", value);
    char *comma = strchr(out.text, ',');
    if (comma) *comma = '.';
    return out;
}
