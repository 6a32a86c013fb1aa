#include "base/parse.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>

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
