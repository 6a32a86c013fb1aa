/* IDX, .npy, .npz, safetensors and data.bin. Each file is read into memory and also row by row, and the two must agree.
 * It is also read as labels in text, and as JSON Lines. */
#include "io/arrays/arrays.h"

#include <string.h>

#include "fuzz.h"
#include "io/arrays/json_lines.h"

enum { MOST_BYTES_IN_MEMORY = 1 << 20, MOST_ROWS = 8 };

static void compare_rows(const qn_named_array *held, const qn_named_array *streamed, int64_t rows) {
    const qn_shape *shape = qn_array_shape(streamed);
    if (shape->rank == 0 || qn_shape_count(shape) == 0) return;
    const size_t row_bytes = (size_t)qn_shape_span(shape, 1, shape->rank) * qn_type_size(qn_array_type(streamed));
    for (int64_t row = QN_MIN(shape->dim[0], rows); row-- > 0;) {
        const void *expected = NULL, *actual = NULL;
        if (qn_array_row(&actual, streamed, row) != QN_OK) report_finding("a row of an open array cannot be read");
        if (held && (qn_array_row(&expected, held, row) != QN_OK || memcmp(actual, expected, row_bytes) != 0))
            report_finding("a streamed row differs from the one in memory");
    }
}

static void read_lines(const char *path, int64_t limit) {
    qn_json_lines *lines = NULL;
    qn_arrays last = {0};
    const qn_status status = qn_json_lines_open(&lines, path, limit);
    if (is_accepted(status == QN_OK ? QN_OK : qn_fail_in(status, "%s", path), path))
        is_accepted(
            qn_json_lines_add_rows(&last, lines, &(int64_t){(int64_t)lines->count - 1}, 1, lines->most_tokens, "mask"),
            path);
    qn_arrays_release(&last);
    qn_json_lines_destroy(lines);
}

void fuzz_arrays(const char *path, uint32_t choice) {
    const int64_t limit = choose(&choice, 2) ? 1 + choose(&choice, MOST_ROWS) : INT64_MAX;
    qn_arrays held, streamed, text = {0};
    is_accepted(qn_arrays_read_text(&text, path), path);
    qn_arrays_release(&text);
    read_lines(path, limit);
    const bool is_whole =
        is_accepted(qn_arrays_open(&held, NULL, path, (qn_array_budget){MOST_BYTES_IN_MEMORY, INT64_MAX}), path);
    if (!is_accepted(qn_arrays_open(&streamed, NULL, path, (qn_array_budget){0, limit}), path) && is_whole)
        report_finding("a file that fits in memory cannot be streamed");
    for (size_t i = 0; i < streamed.count; i++)
        compare_rows(qn_arrays_entry(&held, streamed.item[i].name), &streamed.item[i], QN_MIN(limit, MOST_ROWS));
    qn_arrays_release(&held);
    qn_arrays_release(&streamed);
}
