#include "harness/notation.h"

#include <stdlib.h>

#include "base/random.h"
#include "harness/seeds.h"

enum { OPSET = 19, MOST_VALUES = 64, MOST_OPERANDS = 16 };

#define DEFINE_OWN(kind)                                                                                               \
    static void release_##kind(void *object) { qn_##kind##_destroy(object); }                                          \
    qn_##kind *qn_test_own_##kind(qn_##kind *kind) { return qn_test_own(kind, release_##kind); }
DEFINE_OWN(tensor)
DEFINE_OWN(data)
DEFINE_OWN(model)
DEFINE_OWN(result)

char **qn_test_split(const char *text, const char *separators) {
    char **parts = qn_test_alloc(strlen(text) / 2 + 2, sizeof *parts), **end = parts, *rest = NULL;
    for (char *from = (char *)qn_test_format("%s", text); (*end = strtok_r(from, separators, &rest)); from = NULL)
        end++;
    return parts;
}

typedef struct tensor_text {
    const char *name;
    qn_type type;
    qn_shape shape;
    double values[MOST_VALUES];
    int value_count;
    double middle, factor; /* of random values; a factor of 0 was not given */
} tensor_text;

/* Reads the numbers between the bracket at *text and its partner. "?" is -1. */
static int read_list(double *values, int most, const char **text) {
    int count = 0;
    for (++*text; **text != ']' && **text != '}'; count++) {
        char *end = (char *)*text + 1;
        CHECK(count < most);
        values[count] = **text == '?' ? -1 : strtod(*text, &end);
        CHECK_THAT(end != *text, "no number at '%s'", end);
        *text = end + (*end == ',');
    }
    ++*text;
    return count;
}

static qn_type type_named(const char *name) {
    const qn_type type = qn_type_named(name, strlen(name));
    CHECK_THAT(type != QN_TYPE_NONE, "no type is named '%s'", name);
    return type;
}

static tensor_text parse_tensor(const char *text) {
    const char *at = text + strcspn(text, "[{");
    char **head = qn_test_split(qn_test_format("%.*s", (int)(at - text), text), ":");
    const bool is_list = *at == '{';
    tensor_text t = {.name = head[0], .type = is_list ? QN_I64 : QN_F32};
    double dims[QN_MAX_RANK] = {0};
    if (head[1]) t.type = type_named(head[1]);
    if (!is_list) t.shape.rank = read_list(dims, QN_MAX_RANK, &at);
    for (int d = 0; d < t.shape.rank; d++) t.shape.dim[d] = (int64_t)dims[d];
    if (*at == '{') t.value_count = read_list(t.values, MOST_VALUES, &at);
    if (is_list) t.shape = (qn_shape){1, {t.value_count}};
    if (*at == '*') t.factor = strtod(at + 1, NULL);
    if (*at == '+') t.middle = 1, t.factor = 0.5;
    return t;
}

/* Each value lies near the middle of a cell of its own, so that none is close to another, or to a cell's edge. */
static double random_value(uint64_t seed, uint64_t index, uint64_t count) {
    const double cell = (double)qn_random_permute(seed, 0, index, count);
    return 2 * (cell + qn_random_uniform(seed, 1, index, 0.3F, 0.7F)) / (double)count - 1;
}

static qn_tensor *make_tensor(const tensor_text *t) {
    const int64_t count = qn_shape_count(&t->shape);
    uint64_t seed = 0;
    for (const char *c = t->name; *c; c++) seed = seed * 131 + (uint8_t)*c;
    double *values = qn_test_alloc((size_t)count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = t->value_count
                        ? t->values[i % t->value_count]
                        : t->middle + (t->factor ? t->factor : 1) * random_value(seed, (uint64_t)i, (uint64_t)count);
    qn_tensor *tensor = NULL;
    CHECK_OK(qn_tensor_zeros(&tensor, t->type, &t->shape));
    CHECK_OK(qn_elements_convert(t->type, qn_test_own_tensor(tensor)->values, QN_F64, values, count));
    return tensor;
}

qn_data *qn_test_data(const char *text) {
    qn_data *data = NULL;
    CHECK_OK(qn_data_create(&data));
    qn_test_own_data(data);
    for (char **word = qn_test_split(text, " "); *word; word++) {
        const tensor_text t = parse_tensor(*word);
        CHECK_OK(qn_data_add(data, t.name, make_tensor(&t)));
    }
    return data;
}

qn_data *qn_test_classes(const char *tensor, int classes) {
    const tensor_text t = parse_tensor(tensor);
    qn_data *data = qn_test_data(qn_test_format("%s labels:int64[%d]{0}", tensor, (int)t.shape.dim[0]));
    float *x = qn_data_find(data, t.name)->values;
    int64_t *labels = qn_data_find(data, "labels")->values;
    for (int64_t sample = 0; sample < t.shape.dim[0]; sample++) {
        labels[sample] = sample % classes;
        for (int64_t i = 0; i < qn_shape_span(&t.shape, 1, t.shape.rank); i++, x++)
            *x = *x / 2 + qn_random_uniform(0, (uint64_t)labels[sample], (uint64_t)i, -1, 1);
    }
    return data;
}

static void release_options(void *options) { qn_options_destroy(options); }

qn_options *qn_test_options(const char *text) {
    qn_options *options = NULL;
    CHECK_OK(qn_options_create(&options));
    qn_test_own(options, release_options);
    for (char **word = qn_test_split(text, " "); *word; word++) {
        const char *key = qn_test_split(*word, "=")[0];
        CHECK_OK(qn_options_set(options, key, *word + strlen(key) + 1));
    }
    return options;
}

static const char *add_operand(qn_model *model, const char *word) {
    if (!strpbrk(word, "[{")) return strcmp(word, "_") == 0 ? "" : word;
    tensor_text t = parse_tensor(word);
    if (!t.factor && t.shape.rank > 1) t.factor = sqrt(3 / (double)qn_shape_span(&t.shape, 1, t.shape.rank));
    CHECK_OK(qn_model_add_initializer(model, t.name, make_tensor(&t)));
    return t.name;
}

/* The words are: results with commas between them, "=", operator, then operands and attributes. */
static void add_node(qn_model *model, char **words) {
    const char *inputs[MOST_OPERANDS + 1] = {NULL}, *attributes = "";
    int count = 0;
    for (char **word = words + 3; *word; word++) {
        CHECK(count < MOST_OPERANDS);
        if (strchr(*word, '='))
            attributes = qn_test_format("%s %s", attributes, *word);
        else
            inputs[count++] = add_operand(model, *word);
    }
    const char *const *results = (const char *const *)qn_test_split(words[0], ",");
    CHECK_OK(qn_model_add_node(model, words[2], qn_test_format("/%s", results[0]), inputs, results, attributes));
}

qn_model *qn_test_model(const char *text) {
    qn_model *model = NULL;
    const char *last = NULL;
    CHECK_OK(qn_model_create(&model, OPSET));
    qn_test_own_model(model);
    for (char **statement = qn_test_split(text, ";"); *statement; statement++) {
        char **words = qn_test_split(*statement, " ");
        if (!words[0]) continue;
        if (strcmp(words[0], "input") == 0) {
            const tensor_text t = parse_tensor(words[1]);
            CHECK_OK(qn_model_add_input(model, t.name, t.type, t.shape.rank, t.shape.dim));
        } else if (strcmp(words[0], "opset") == 0) {
            model->graph->header.opset = (int)strtol(words[1], NULL, 10);
        } else if (strcmp(words[0], "output") == 0) {
            CHECK_OK(qn_model_add_output(model, words[1]));
        } else {
            add_node(model, words);
            last = words[0];
        }
    }
    if (model->graph->outputs.count == 0) CHECK_OK(qn_model_add_output(model, last));
    qn_test_keep_model(model);
    return model;
}
