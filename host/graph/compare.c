#include "graph/compare.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "graph/attribute.h"

QN_PRINTF(2) static bool found(qn_difference *difference, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(difference->what, sizeof difference->what, format, args);
    va_end(args);
    return true;
}

static bool attributes_equal(const qn_attribute *a, const qn_attribute *b) {
    if (!a || !b || a->type != b->type) return false;
    switch (a->type) {
    case QN_ATTRIBUTE_INT: return a->integer == b->integer;
    case QN_ATTRIBUTE_FLOAT: return a->real == b->real;
    case QN_ATTRIBUTE_TEXT: return strcmp(a->text, b->text) == 0;
    case QN_ATTRIBUTE_TENSOR: return qn_tensor_equal(a->tensor, b->tensor);
    default: break;
    }
    for (size_t i = 0; i < a->count && a->count == b->count; i++)
        if (a->integers ? a->integers[i] != b->integers[i] : a->reals[i] != b->reals[i]) return false;
    return a->count == b->count;
}

static bool values_differ(qn_difference *difference, const qn_value *expected, const qn_value *actual) {
    if (!expected && !actual) return false;
    if (!expected || !actual || strcmp(expected->name, actual->name) != 0)
        return found(difference, "it has the operand '%s', not '%s'", actual ? actual->name : "",
                     expected ? expected->name : "");
    if (!qn_value_is_initializer(expected) && !qn_value_is_initializer(actual)) return false;
    const qn_tensor *a = expected->data, *b = actual->data;
    if (!a || !b || a->type != b->type || !qn_shape_equal(&a->shape, &b->shape))
        return found(difference, "'%s' has another type or shape", actual->name);
    for (int64_t i = 0; i < qn_tensor_count(a); i++)
        if (qn_tensor_get(a, i) != qn_tensor_get(b, i))
            return found(difference, "element %lld of '%s' is %.9g, not %.9g", (long long)i, actual->name,
                         qn_tensor_get(b, i), qn_tensor_get(a, i));
    return false;
}

static bool operands_differ(qn_difference *difference, qn_value *const *expected, int expected_count,
                            qn_value *const *actual, int actual_count) {
    for (int i = 0; i < QN_MAX(expected_count, actual_count); i++)
        if (values_differ(difference, i < expected_count ? expected[i] : NULL, i < actual_count ? actual[i] : NULL))
            return true;
    return false;
}

static bool nodes_differ(qn_difference *difference, const qn_node *expected, const qn_node *actual) {
    if (!actual || expected->op != actual->op) return found(difference, "no %s stands in its place", expected->op_type);
    for (int side = 0; side < 2; side++)
        for (const qn_attribute *a = (side ? actual : expected)->attributes; a; a = a->next)
            if (!attributes_equal(a, qn_attribute_find(side ? expected : actual, a->name)))
                return found(difference, "attribute '%s' of its %s differs", a->name, expected->op_type);
    return operands_differ(difference, expected->in, expected->input_count, actual->in, actual->input_count) ||
           operands_differ(difference, expected->out, expected->output_count, actual->out, actual->output_count);
}

bool qn_graphs_differ(qn_difference *difference, const qn_graph *expected, const qn_graph *actual) {
    const qn_node *other = actual->first;
    for (difference->node = expected->first; difference->node; difference->node = difference->node->next) {
        if (nodes_differ(difference, difference->node, other)) return true;
        other = other->next;
    }
    return other && found(difference, "there is an extra %s, '%s'", other->op_type, qn_node_label(other));
}
