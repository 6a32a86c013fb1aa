#include "harness/program.h"

#include "io/json.h"

static const char *expand(const char *word) {
    if (word[0] == '@') return qn_test_temp_path(word + 1);
    if (strncmp(word, "sample:", strlen("sample:")) == 0) return qn_test_sample_path(strchr(word, ':') + 1);
    if (strncmp(word, "fashion:", strlen("fashion:")) == 0) return qn_test_fashion_path(strchr(word, ':') + 1);
    return word;
}

qn_test_process qn_test_quench_through(const char *const *launcher, int status, const char *line) {
    size_t room = strlen(line) + 2;
    for (size_t i = 0; launcher[i]; i++) room++;
    const char **arguments = qn_test_alloc(room, sizeof(char *)), **variables = qn_test_alloc(room, sizeof(char *));
    const char **next = arguments;
    while (*launcher) *next++ = *launcher++;
    *next++ = qn_test_built_path("quench");
    char **word = qn_test_split(line, " ");
    for (int i = 0; *word && strchr(*word, '='); word++) variables[i++] = *word;
    while (*word) *next++ = expand(*word++);
    const qn_test_process run = qn_test_spawn(arguments, variables);
    CHECK_THAT(status < 0 ? run.status != 0 : run.status == status, "quench %s: exit status %d, not %d:\n%s%s", line,
               run.status, status, run.out, run.err);
    return run;
}

qn_test_process qn_test_quench(int status, const char *line) {
    return qn_test_quench_through((const char *[]){NULL}, status, line);
}

void qn_test_refused_in_1_gib(const char *line, const char *causes) {
    /* A sanitizer reserves terabytes of addresses. */
    const char *launcher[] = {"prlimit", "--cpu=60", qn_test_is_sanitized() ? NULL : "--as=1073741824", NULL};
    const qn_test_process run = qn_test_quench_through(launcher, 2, line);
    for (char **cause = qn_test_split(causes, "|"); *cause; cause++) CHECK_CONTAINS(run.err, *cause);
}

qn_result *qn_test_quench_json(int status, const char *line) {
    const qn_test_process run = qn_test_quench(status, qn_test_format("%s --json", line));
    json_t *root = json_loads(run.out, JSON_REJECT_DUPLICATES, NULL);
    CHECK_THAT(json_is_object(root), "quench %s printed no JSON object, but: %s", line, run.out);
    qn_result *result = NULL;
    CHECK_OK(qn_result_finish(&result, root, QN_OK));
    return qn_test_own_result(result);
}

void qn_test_write_small_job(int samples) {
    CHECK_OK(qn_model_save(qn_test_small_net(), qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_small_data(samples), qn_test_temp_path("data.npz")));
}

/* The rows of a help text are its indented lines. */
static char ***help_rows(const char *line) {
    const char *text = qn_test_quench(0, line).out;
    char ***rows = qn_test_alloc(strlen(text) + 1, sizeof *rows), ***next = rows;
    for (char **row = qn_test_split(text, "\n"); *row; row++)
        if ((*row)[0] == ' ') *next++ = qn_test_split(*row, " ");
    CHECK_THAT(rows[0], "quench %s lists nothing", line);
    return rows;
}

char ***qn_test_commands(void) { return help_rows("--help"); }

char ***qn_test_flags_of(const char *command) { return help_rows(qn_test_format("help %s", command)); }
