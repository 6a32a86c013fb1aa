/* Reading options. qn_options_set has checked every value, so reading cannot fail. `options` may be NULL. */
#ifndef QN_BASE_OPTIONS_H
#define QN_BASE_OPTIONS_H

#include "base/status.h"

const char *qn_option_text(const qn_options *options, const char *key, const char *fallback);
int64_t qn_option_int(const qn_options *options, const char *key, int64_t fallback);
double qn_option_real(const qn_options *options, const char *key, double fallback);
/* Whether the option is set to that very value. */
bool qn_option_is(const qn_options *options, const char *key, const char *value);

#endif
