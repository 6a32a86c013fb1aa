#include "io/json.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/parse.h"

enum { JSON_FLAGS = JSON_INDENT(2) | JSON_REAL_PRECISION(9) };

struct qn_result {
    json_t *root;
    char text[];
};

json_t *qn_json_real(double value) { return isfinite(value) ? json_real(value) : json_null(); }

json_t *qn_json_text(const char *text) {
    json_t *value = text ? json_string(text) : json_null();
    char *plain = value ? NULL : qn_copy_text(text);
    if (!plain) return value;
    for (char *c = plain; *c; c++)
        if ((unsigned char)*c > 127) *c = '?';
    value = json_string(plain);
    qn_free(plain);
    return value;
}

qn_status qn_json_give(json_t **out, json_t *value) {
    *out = value;
    return value ? QN_OK : qn_fail_no_memory();
}

qn_status qn_json_set(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0 ? QN_OK : qn_fail_no_memory();
}

qn_status qn_json_append(json_t *array, json_t *value) {
    return json_array_append_new(array, value) == 0 ? QN_OK : qn_fail_no_memory();
}

qn_status qn_result_finish(qn_result **out, json_t *root, qn_status status) {
    if (out) *out = NULL;
    if (status == QN_OK && !root) status = qn_fail_no_memory();
    if (status != QN_OK || !out) {
        json_decref(root);
        return status;
    }
    const size_t length = json_dumpb(root, NULL, 0, JSON_FLAGS);
    qn_result *result = qn_alloc(1, sizeof *result + length + 1);
    if (!result) {
        json_decref(root);
        return QN_ERR_NO_MEMORY;
    }
    json_dumpb(root, result->text, length, JSON_FLAGS);
    result->root = root;
    *out = result;
    return QN_OK;
}

json_t *qn_result_root(const qn_result *result) { return result->root; }

static const json_t *child(const json_t *parent, const char *key, size_t length) {
    int64_t index = 0;
    if (json_is_array(parent))
        return qn_parse_int(&index, key) == key + length && index >= 0 ? json_array_get(parent, (size_t)index) : NULL;
    char name[64];
    if (length >= sizeof name) return NULL;
    memcpy(name, key, length);
    name[length] = '\0';
    return json_object_get(parent, name);
}

static const json_t *find(const qn_result *result, const char *path) {
    const json_t *value = result->root;
    while (value && *path) {
        const size_t length = strcspn(path, ".");
        value = child(value, path, length);
        path += length + (path[length] == '.');
    }
    return value;
}

double qn_result_number(const qn_result *result, const char *path) {
    const json_t *value = find(result, path);
    if (json_is_array(value)) return (double)json_array_size(value);
    if (json_is_boolean(value)) return json_is_true(value);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *qn_result_text(const qn_result *result, const char *path) { return json_string_value(find(result, path)); }

const char *qn_result_json(const qn_result *result) { return result->text; }

void qn_result_destroy(qn_result *result) {
    if (result) json_decref(result->root);
    qn_free(result);
}
