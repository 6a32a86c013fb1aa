#include "harness/lookups.h"

#include <jansson.h>

#include "graph/graph.h"

static _Thread_local long made[QN_LOOKUP_KINDS];

long qn_test_lookups(qn_test_lookup kind) { return made[kind]; }

int real_strcmp(const char *a, const char *b) __asm__("__real_strcmp");
int counted_strcmp(const char *a, const char *b) __asm__("__wrap_strcmp");
const char *real_property(const qn_property *list, const char *key) __asm__("__real_qn_property_get");
const char *counted_property(const qn_property *list, const char *key) __asm__("__wrap_qn_property_get");
json_t *real_item(const json_t *array, size_t index) __asm__("__real_json_array_get");
json_t *counted_item(const json_t *array, size_t index) __asm__("__wrap_json_array_get");

int counted_strcmp(const char *a, const char *b) {
    made[QN_LOOKUP_NAME]++;
    return real_strcmp(a, b);
}

const char *counted_property(const qn_property *list, const char *key) {
    made[QN_LOOKUP_PROPERTY]++;
    return real_property(list, key);
}

json_t *counted_item(const json_t *array, size_t index) {
    made[QN_LOOKUP_ITEM]++;
    return real_item(array, index);
}
