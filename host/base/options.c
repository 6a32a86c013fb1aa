/* Setting and reading options, by the rules in their rows. */
#include "base/options.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/nearest.h"
#include "base/option_table.h"
#include "base/parse.h"
#include "base/registry.h"

QN_REGISTRY(choice_lists);

/* A qn_options is an array of these, one for each row of the table. */
struct qn_options {
    char *value; /* NULL unless it is set */
};

static int find_row(const char *key) {
    for (int i = 0; qn_option_at(i); i++)
        if (strcmp(qn_option_at(i)->key, key) == 0) return i;
    return -1;
}

/* For a key that the library itself names. */
static int row_of(const char *key) {
    const int index = find_row(key);
    assert(index >= 0);
    return index;
}

static qn_status fail_for_key(const char *key) {
    qn_nearest nearest = qn_nearest_to(key, strlen(key));
    for (int i = 0; qn_option_at(i); i++) qn_nearest_consider(&nearest, "", qn_option_at(i)->key);
    return qn_fail(QN_ERR_INVALID, "unknown option '%s'%s", key, nearest.hint);
}

static bool is_list(const qn_option *option) {
    return option->type == QN_OPTION_LIST || option->type == QN_OPTION_PATTERNS || option->type == QN_OPTION_MAPPING;
}

static bool has_key(const void *list, const void *key) { return strcmp(((const qn_choice_list *)list)->key, key) == 0; }

static const qn_choice_list *choice_list_of(const char *key) { return qn_registry_find(&choice_lists, has_key, key); }

static void append_choices(char text[QN_CHOICES_SIZE], const char *more) {
    const size_t used = strlen(text);
    if (more) snprintf(text + used, QN_CHOICES_SIZE - used, "%s%s", used ? "|" : "", more);
}

const char *qn_option_choices(char text[QN_CHOICES_SIZE], const qn_option *option) {
    const qn_choice_list *list = choice_list_of(option->key);
    text[0] = '\0';
    append_choices(text, option->type == QN_OPTION_BOOLEAN ? "true|false" : option->choices);
    for (int i = 0; i < QN_COUNTOF(option->groups); i++) append_choices(text, option->groups[i].choices);
    for (int i = 0; list && list->choice_at(i); i++) append_choices(text, list->choice_at(i));
    return text;
}

const char *qn_option_default(const qn_option *option) {
    const qn_choice_list *list = choice_list_of(option->key);
    if (list && list->first_is_default) return list->choice_at(0);
    if (option->type == QN_OPTION_BOOLEAN) return option->default_rule ? NULL : "false";
    return is_list(option) ? "" : option->default_value;
}

const qn_choice_group *qn_option_group_of(const qn_option *option, const char *choice) {
    for (int i = 0; i < QN_COUNTOF(option->groups); i++)
        if (qn_nearest_among(choice, option->groups[i].choices).is_exact) return &option->groups[i];
    return NULL;
}

/* Returns how many numbers there are, or 0 if the text is anything else. */
static int parse_numbers(double *numbers, qn_option_type type, const char *text) {
    for (int count = 0; count < QN_MOST_OPTION_NUMBERS;) {
        int64_t whole = 0;
        text = type == QN_OPTION_SIZE ? qn_parse_int(&whole, text) : qn_parse_real(&numbers[count], text);
        if (!text) return 0;
        if (type == QN_OPTION_SIZE) numbers[count] = (double)whole;
        count++;
        const size_t gap = strspn(text, type == QN_OPTION_SIZE ? " ,xX" : " ,");
        if (!text[gap]) return count;
        if (gap == 0) return 0;
        text += gap;
    }
    return 0;
}

static qn_status check_numbers(const qn_option *option, const char *value) {
    double numbers[QN_MOST_OPTION_NUMBERS];
    const int count = parse_numbers(numbers, option->type, value);
    bool is_good = count == 1 || count == (option->type == QN_OPTION_SIZE ? 2 : 3);
    for (int i = 0; i < count; i++) is_good = is_good && numbers[i] >= option->least && numbers[i] <= option->most;
    if (is_good) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "%s: '%s' is not %s from %g to %g%s", option->key, value,
                   option->type == QN_OPTION_SIZE ? "N or HEIGHTxWIDTH, with whole numbers" : "one number or three",
                   option->least, option->most, option->type == QN_OPTION_SIZE ? "" : ", on a scale where white is 1");
}

static qn_status check_number(const qn_option *option, const char *value) {
    const bool is_whole = option->type == QN_OPTION_INTEGER;
    int64_t whole = 0;
    double number = 0;
    const char *end = is_whole ? qn_parse_int(&whole, value) : qn_parse_real(&number, value);
    if (is_whole) number = (double)whole;
    if (end && !*end && number >= option->least && number <= option->most) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "%s: '%s' is not a %snumber from %.10g to %.10g%s%s", option->key, value,
                   is_whole ? "whole " : "", option->least, option->most, option->choices ? ", or " : "",
                   option->choices ? option->choices : "");
}

static qn_status check_value(const qn_option *option, const char *value) {
    char choices[QN_CHOICES_SIZE];
    const qn_nearest choice = qn_nearest_among(value, qn_option_choices(choices, option));
    if (is_list(option) || choice.is_exact) return QN_OK;
    if (option->type == QN_OPTION_BOOLEAN || option->type == QN_OPTION_CHOICE)
        return qn_fail(QN_ERR_INVALID, "%s: '%s' is not one of %s%s", option->key, value, choices, choice.hint);
    if (option->type == QN_OPTION_INTEGER || option->type == QN_OPTION_REAL) return check_number(option, value);
    if (option->type == QN_OPTION_SIZE || option->type == QN_OPTION_PER_CHANNEL) return check_numbers(option, value);
    return value[0] ? QN_OK : qn_fail(QN_ERR_INVALID, "%s: the value is empty", option->key);
}

qn_status qn_options_create(qn_options **out) {
    *out = qn_alloc((size_t)qn_option_count(), sizeof **out);
    return *out ? QN_OK : QN_ERR_NO_MEMORY;
}

qn_status qn_options_set(qn_options *options, const char *key, const char *value) {
    const int index = find_row(key);
    if (index < 0) return fail_for_key(key);
    if (value) QN_TRY(check_value(qn_option_at(index), value));
    char *copy = value ? qn_copy_text(value) : NULL;
    if (value && !copy) return QN_ERR_NO_MEMORY;
    qn_free(options[index].value);
    options[index].value = copy;
    return QN_OK;
}

void qn_options_destroy(qn_options *options) {
    for (int i = 0; options && i < qn_option_count(); i++) qn_free(options[i].value);
    qn_free(options);
}

const char *qn_option_given(const qn_options *options, const char *key) {
    const int index = row_of(key);
    return options ? options[index].value : NULL;
}

const char *qn_option_text(const qn_options *options, const char *key) {
    const char *given = qn_option_given(options, key);
    return given ? given : qn_option_default(qn_option_at(row_of(key)));
}

int64_t qn_option_int(const qn_options *options, const char *key) {
    const char *text = qn_option_text(options, key);
    int64_t value = 0;
    return text && qn_parse_int(&value, text) ? value : 0;
}

double qn_option_real(const qn_options *options, const char *key) {
    const char *text = qn_option_text(options, key);
    double value = 0;
    return text && qn_parse_real(&value, text) ? value : 0;
}

bool qn_option_is(const qn_options *options, const char *key, const char *value) {
    const char *text = qn_option_text(options, key);
    return text && strcmp(text, value) == 0;
}

int qn_option_numbers(double *numbers, const qn_options *options, const char *key) {
    const char *text = qn_option_text(options, key);
    return text ? parse_numbers(numbers, qn_option_at(row_of(key))->type, text) : 0;
}

const char *qn_option_key(int index) { return qn_option_at(index) ? qn_option_at(index)->key : NULL; }

bool qn_option_shapes_result(const char *key) { return !qn_option_at(row_of(key))->is_incidental; }

bool qn_option_is_in_checkpoint(const char *key) { return qn_option_at(row_of(key))->is_in_checkpoint; }

qn_status qn_option_set_int(qn_options *options, const char *key, int value) {
    char text[sizeof "-2147483648"];
    snprintf(text, sizeof text, "%d", value);
    return qn_options_set(options, key, text);
}

qn_status qn_options_copy(qn_options **out, const qn_options *options) {
    qn_status status = qn_options_create(out);
    for (int i = 0; options && status == QN_OK && i < qn_option_count(); i++)
        status = qn_options_set(*out, qn_option_key(i), options[i].value);
    if (status == QN_OK) return QN_OK;
    qn_options_destroy(*out);
    *out = NULL;
    return status;
}

/* NULL if several targets have the feature, or none. */
static const char *only_target_with(unsigned feature) {
    const qn_choice_list *targets = choice_list_of("target");
    const char *found = NULL;
    for (int i = 0; targets->choice_at(i); i++) {
        if (!(targets->features_at(i) & feature)) continue;
        if (found) return NULL;
        found = targets->choice_at(i);
    }
    return found;
}

static qn_status fail_for_feature(unsigned feature, const char *target_name, const char *what) {
    if (feature == QN_FEATURE_CALIBRATORS)
        return qn_fail(QN_ERR_UNSUPPORTED, "the target '%s' finds ranges by act-range, not by a calibrator",
                       target_name);
    const char *other = only_target_with(feature);
    return other ? qn_fail(QN_ERR_UNSUPPORTED, "%s needs the target '%s', not '%s'", what, other, target_name)
                 : qn_fail(QN_ERR_UNSUPPORTED, "the target '%s' does not take %s", target_name, what);
}

qn_status qn_check_options_suit(unsigned features, const char *target_name, const qn_options *options) {
    for (int i = 0; options && i < qn_option_count(); i++) {
        if (!options[i].value) continue;
        const qn_option *option = qn_option_at(i);
        const qn_choice_group *group = qn_option_group_of(option, options[i].value);
        if (option->needs & ~features) return fail_for_feature(option->needs, target_name, option->key);
        if (group && group->needs & ~features) return fail_for_feature(group->needs, target_name, group->called);
    }
    return QN_OK;
}

bool qn_list_next(qn_list_item *item, const char **rest) {
    *rest += strspn(*rest, ", ");
    *item = (qn_list_item){*rest, strcspn(*rest, ",")};
    *rest += item->length;
    while (item->length > 0 && item->text[item->length - 1] == ' ') item->length--;
    return item->length > 0;
}

bool qn_list_item_is(qn_list_item item, const char *text) {
    return strlen(text) == item.length && strncmp(text, item.text, item.length) == 0;
}

bool qn_list_matches(const char *list, const char *text, bool ignoring_case) {
    for (qn_list_item item; qn_list_next(&item, &list);)
        for (const char *at = text; *at; at++)
            if ((ignoring_case ? strncasecmp : strncmp)(at, item.text, item.length) == 0) return true;
    return false;
}
