#include "io/arrays/json_lines.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define SPACES " \t\r\n"

enum { MOST_LINES = 1 << 24, MOST_COLUMNS = 64, IGNORED_LABEL = -100 };

static const char *skip_mark(const char *text) {
    return text + (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0 ? strlen(BYTE_ORDER_MARK) : 0);
}

bool qn_json_lines_recognize(const uint8_t *start) {
    char text[QN_FILE_START_BYTES + 1] = {0};
    const char *first = skip_mark(memcpy(text, start, QN_FILE_START_BYTES));
    first += strspn(first, SPACES);
    return *first == '{' && first[1 + strspn(first + 1, SPACES)] == '"';
}

void qn_json_lines_destroy(qn_json_lines *lines) {
    if (!lines) return;
    for (size_t i = 0; i < lines->column_count; i++) qn_free(lines->column[i].name);
    qn_seekable_close(&lines->scratch);
    qn_free(lines->column);
    qn_free(lines->line);
    qn_free(lines);
}

/* Hugging Face's data sets call a sample's class "label". */
static const char *array_name(const qn_json_column *column) {
    return strcmp(column->name, "label") == 0 ? QN_LABELS : column->name;
}

bool qn_json_lines_have(const qn_json_lines *lines, const char *name) {
    for (size_t i = 0; i < lines->column_count; i++)
        if (strcmp(array_name(&lines->column[i]), name) == 0) return true;
    return false;
}

typedef struct reader {
    qn_json_lines *lines;
    FILE *file;
    char *text; /* getline's */
    size_t text_capacity;
    double *numbers; /* of one line */
    size_t count, capacity;
    uint64_t end; /* of what the scratch file holds */
} reader;

static bool holds_text(const json_t *value) {
    return json_is_string(value) || json_is_null(value) || json_is_object(value) ||
           json_is_string(json_array_get(value, 0));
}

static int64_t length_of(const json_t *value) { return json_is_array(value) ? (int64_t)json_array_size(value) : 1; }

static qn_status find_columns(qn_json_lines *lines, json_t *object) {
    bool has_list = false;
    lines->column = qn_alloc(MOST_COLUMNS, sizeof *lines->column);
    if (!lines->column) return QN_ERR_NO_MEMORY;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *value = json_object_iter_value(at);
        const bool is_list = json_is_array(value);
        if (holds_text(value)) continue;
        if (lines->column_count == MOST_COLUMNS)
            return qn_fail(QN_ERR_UNSUPPORTED, "it has more than %d members with numbers", MOST_COLUMNS);
        if (is_list && (!has_list || strcmp(name, "input_ids") == 0)) lines->ids = lines->column_count;
        has_list |= is_list;
        qn_json_column *column = &lines->column[lines->column_count++];
        *column = (qn_json_column){qn_copy_text(name), is_list, false, length_of(value), true, is_list};
        if (!column->name) return QN_ERR_NO_MEMORY;
    }
    return has_list ? QN_OK
                    : qn_fail(QN_ERR_INVALID, "it has no list of numbers; tokenize the text, and save its 'input_ids'");
}

static qn_status take_member(reader *r, qn_json_column *column, const json_t *value, int64_t tokens) {
    const int64_t length = length_of(value);
    if (json_is_array(value) != column->is_list)
        return qn_fail(QN_ERR_INVALID, "'%s' is %s list, unlike in the first line", column->name,
                       column->is_list ? "no" : "a");
    column->has_one_length &= length == column->length;
    column->follows_tokens &= length == tokens;
    if (!column->has_one_length && !column->follows_tokens)
        return qn_fail(QN_ERR_INVALID,
                       "'%s' has %" PRId64 " numbers for %" PRId64
                       " tokens; a list must have one for each token in every line, or else one length in all",
                       column->name, length, tokens);
    QN_TRY(qn_reserve(&r->numbers, &r->capacity, r->count + (size_t)length + 1, sizeof *r->numbers));
    for (int64_t i = 0; i < length; i++) {
        const json_t *number = column->is_list ? json_array_get(value, (size_t)i) : value;
        if (!json_is_number(number) && !json_is_boolean(number))
            return qn_fail(QN_ERR_INVALID, "'%s' holds %s, not a number", column->name,
                           json_is_array(number) ? "a list" : "something else");
        if (!(fabs(json_number_value(number)) <= 0x1p53))
            return qn_fail(QN_ERR_INVALID, "'%s' holds %g, which is too large", column->name,
                           json_number_value(number));
        column->has_fractions |= json_is_real(number);
        r->numbers[r->count++] = json_is_true(number) ? 1 : json_number_value(number);
    }
    return QN_OK;
}

static qn_status take_object(reader *r, json_t *object, int64_t number) {
    qn_json_lines *lines = r->lines;
    if (!json_is_object(object)) return qn_fail(QN_ERR_INVALID, "it is not an object");
    if (lines->count == MOST_LINES) return qn_fail(QN_ERR_UNSUPPORTED, "there are more than %d samples", MOST_LINES);
    if (lines->count == 0) QN_TRY(find_columns(lines, object));
    const int64_t tokens = length_of(json_object_get(object, lines->column[lines->ids].name));
    if (tokens == 0) return qn_fail(QN_ERR_INVALID, "'%s' is empty", lines->column[lines->ids].name);
    r->count = 0;
    for (qn_json_column *column = lines->column; column < lines->column + lines->column_count; column++) {
        const json_t *value = json_object_get(object, column->name);
        if (!value) return qn_fail(QN_ERR_INVALID, "it has no '%s', as the first line has", column->name);
        QN_TRY(take_member(r, column, value, tokens));
    }
    QN_TRY(qn_reserve(&lines->line, &lines->capacity, lines->count + 1, sizeof *lines->line));
    qn_json_line *line = &lines->line[lines->count++];
    *line = (qn_json_line){.start = r->end, .tokens = tokens};
    snprintf(line->name, sizeof line->name, "line %" PRId64, number);
    lines->most_tokens = QN_MAX(lines->most_tokens, tokens);
    r->end += r->count * sizeof *r->numbers;
    return qn_seekable_write(&lines->scratch, r->numbers, r->count * sizeof *r->numbers, line->start);
}

static qn_status take_line(reader *r, size_t size, int64_t number) {
    const char *text = skip_mark(r->text);
    json_error_t error = {0};
    size -= (size_t)(text - r->text);
    if (strspn(text, SPACES) == size) return QN_OK;
    json_t *object = json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!object && (!error.text[0] || json_error_code(&error) == json_error_out_of_memory)) return qn_fail_no_memory();
    if (!object) return qn_fail(QN_ERR_INVALID, "it is not one whole JSON object: %s", error.text);
    const qn_status status = take_object(r, object, number);
    json_decref(object);
    return status;
}

static qn_status take_lines(reader *r, int64_t most) {
    struct stat info;
    QN_TRY(qn_seekable_open_scratch(
        &r->lines->scratch, most == INT64_MAX && fstat(fileno(r->file), &info) == 0 ? (uint64_t)info.st_size : 0));
    for (int64_t number = 1; (int64_t)r->lines->count < most; number++) {
        const ssize_t size = getline(&r->text, &r->text_capacity, r->file);
        if (size < 0 && !feof(r->file)) return qn_fail(QN_ERR_INVALID, "cannot read: %s", strerror(errno));
        if (size < 0) break;
        const qn_status status = take_line(r, (size_t)size, number);
        if (status != QN_OK) return qn_fail_in(status, "line %" PRId64, number);
    }
    return r->lines->count ? QN_OK : qn_fail(QN_ERR_INVALID, "there are no samples");
}

qn_status qn_json_lines_open(qn_json_lines **out, const char *path, int64_t most) {
    reader r = {.lines = *out = qn_alloc(1, sizeof **out)};
    if (!r.lines) return QN_ERR_NO_MEMORY;
    r.file = fopen(path, "rbe");
    if (!r.file) return qn_fail(QN_ERR_INVALID, "cannot open: %s", strerror(errno));
    const qn_status status = take_lines(&r, most);
    fclose(r.file);
    free(r.text);
    qn_free(r.numbers);
    return status;
}

static int64_t length_in(const qn_json_column *column, const qn_json_line *line) {
    return column->follows_tokens ? line->tokens : column->length;
}

/* Fills a float64 tensor. A NULL column stands for the attention mask. */
static qn_status read_rows(qn_tensor *to, const qn_json_lines *lines, const qn_json_column *column,
                           const int64_t *rows) {
    const int64_t width = qn_shape_span(&to->shape, 1, to->shape.rank);
    const double padding = column && strcmp(array_name(column), QN_LABELS) == 0 ? IGNORED_LABEL : 0;
    for (int64_t i = 0; i < to->shape.dim[0]; i++) {
        const qn_json_line *line = &lines->line[rows[i]];
        double *values = (double *)to->values + i * width;
        for (int64_t k = 0; k < width; k++) values[k] = k < line->tokens ? 1 : padding;
        if (!column) continue;
        uint64_t start = line->start;
        for (const qn_json_column *before = lines->column; before < column; before++)
            start += (uint64_t)length_in(before, line) * sizeof *values;
        QN_TRY(lines->scratch.read(&lines->scratch, values, (size_t)length_in(column, line) * sizeof *values, start));
    }
    return QN_OK;
}

static qn_status add_array(qn_arrays *to, const char *name, const qn_json_lines *lines, const qn_json_column *column,
                           const int64_t *rows, qn_shape shape) {
    qn_tensor *numbers = NULL, *converted = NULL;
    qn_status status = qn_tensor_zeros(&numbers, QN_F64, &shape);
    if (status == QN_OK) status = read_rows(numbers, lines, column, rows);
    if (status == QN_OK)
        status = qn_tensor_convert(&converted, numbers, column && column->has_fractions ? QN_F32 : QN_I64);
    if (status == QN_OK) status = qn_arrays_add(to, name, converted);
    qn_tensor_destroy(numbers);
    qn_tensor_destroy(converted);
    return status;
}

qn_status qn_json_lines_add_rows(qn_arrays *to, const qn_json_lines *lines, const int64_t *rows, int64_t count,
                                 int64_t length, const char *mask) {
    for (const qn_json_column *column = lines->column; column < lines->column + lines->column_count; column++) {
        const qn_shape shape = {1 + column->is_list, {count, column->follows_tokens ? length : column->length}};
        QN_TRY(add_array(to, array_name(column), lines, column, rows, shape));
    }
    if (!mask || qn_json_lines_have(lines, mask)) return QN_OK;
    return add_array(to, mask, lines, NULL, rows, (qn_shape){2, {count, length}});
}
