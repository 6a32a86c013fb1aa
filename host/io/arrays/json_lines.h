/* JSON Lines: an object for each sample, whose members are numbers or lists of them, such as a tokenizer's. The lists
 * may differ in length from line to line. The numbers are copied into a scratch file. Errors leave out the path. */
#ifndef QN_IO_ARRAYS_JSON_LINES_H
#define QN_IO_ARRAYS_JSON_LINES_H

#include "io/arrays/arrays.h"

/* A member that each line has. */
typedef struct qn_json_column {
    char *name;
    bool is_list, has_fractions;
    int64_t length;      /* in the first line; 1 for a number */
    bool has_one_length; /* it has that in every line */
    bool follows_tokens; /* it is as long as the ids in every line */
} qn_json_column;

typedef struct qn_json_line {
    uint64_t start; /* in the scratch file */
    int64_t tokens; /* the length of its ids */
    char name[32];  /* for messages */
} qn_json_line;

typedef struct qn_json_lines {
    qn_json_column *column;
    size_t column_count, ids; /* the column of the ids is "input_ids", or else the first list */
    qn_json_line *line;
    size_t count, capacity;
    int64_t most_tokens;
    qn_seekable scratch;
} qn_json_lines;

/* Whether a file that has those QN_FILE_START_BYTES is one. */
bool qn_json_lines_recognize(const uint8_t *start);
/* Reads the first `most` samples. Members that hold text are skipped. Destroy *out even after a failure. */
qn_status qn_json_lines_open(qn_json_lines **out, const char *path, int64_t most);
void qn_json_lines_destroy(qn_json_lines *lines);
bool qn_json_lines_have(const qn_json_lines *lines, const char *name);

/* Adds an array for each column, with those rows. Lists that follow the tokens are padded at their end to `length`:
 * labels with -100, and others with 0. Unless `mask` is NULL or a column, an attention mask of that name is added. */
qn_status qn_json_lines_add_rows(qn_arrays *to, const qn_json_lines *lines, const int64_t *rows, int64_t count,
                                 int64_t length, const char *mask);

#endif
