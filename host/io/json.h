/* Results as JSON. Jansson's builders give NULL when memory runs out, and pass a NULL argument on as one. */
#ifndef QN_IO_JSON_H
#define QN_IO_JSON_H

#include <jansson.h>

#include "base/status.h"

/* null unless finite. */
json_t *qn_json_real(double value);
/* null for NULL. Names from a model need not be UTF-8; then their bytes outside ASCII become '?'. */
json_t *qn_json_text(const char *text);

/* Hands over `value`, or fails if building it did. */
qn_status qn_json_give(json_t **out, json_t *value);
/* These take the reference to `value`. */
qn_status qn_json_set(json_t *object, const char *key, json_t *value);
qn_status qn_json_append(json_t *array, json_t *value);

/* Ends a job: takes the reference to `root`, and on success wraps it, unless `out` is NULL. Returns the status. */
qn_status qn_result_finish(qn_result **out, json_t *root, qn_status status);
/* The result keeps its reference. */
json_t *qn_result_root(const qn_result *result);

#endif
