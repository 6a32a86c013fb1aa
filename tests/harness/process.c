/* Running other programs from a test case. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/harness.h"

extern char **environ;

static size_t list_length(const char *const *list) {
    size_t length = 0;
    while (list && list[length]) length++;
    return length;
}

static bool defines_variable(const char *const *list, const char *entry) {
    const size_t through_equals = strcspn(entry, "=") + 1;
    for (; list && *list; list++)
        if (strncmp(*list, entry, through_equals) == 0) return true;
    return false;
}

static const char **merged_environment(const char *const *added) {
    const char *const *ours = (const char *const *)environ;
    const char **merged = qn_test_alloc(list_length(ours) + list_length(added) + 1, sizeof *merged), **end = merged;
    for (; *ours; ours++)
        if (!defines_variable(added, *ours)) *end++ = *ours;
    for (; added && *added; added++) *end++ = *added;
    return merged;
}

static void close_file(void *file) { fclose(file); }

/* A file, where a pipe would block the program once it was full. */
static FILE *open_capture(void) {
    FILE *file = tmpfile();
    CHECK_THAT(file, "cannot make a temporary file: %s", strerror(errno));
    return qn_test_own(file, close_file);
}

static const char *read_capture(FILE *file) {
    const off_t size = lseek(fileno(file), 0, SEEK_END);
    CHECK(size >= 0);
    char *text = qn_test_alloc((size_t)size + 1, 1);
    CHECK(pread(fileno(file), text, (size_t)size, 0) == size);
    return text;
}

qn_test_process qn_test_spawn(const char *const *arguments, const char *const *environment) {
    FILE *out = open_capture(), *err = open_capture();
    const char **variables = merged_environment(environment);
    posix_spawn_file_actions_t actions;
    CHECK(posix_spawn_file_actions_init(&actions) == 0);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, fileno(out), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(err), STDERR_FILENO);
    pid_t child = 0;
    const int error =
        posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments, (char *const *)variables);
    posix_spawn_file_actions_destroy(&actions);
    CHECK_THAT(error == 0, "cannot start %s: %s", arguments[0], strerror(error));
    int status = 0;
    while (waitpid(child, &status, 0) < 0) CHECK_THAT(errno == EINTR, "waitpid: %s", strerror(errno));
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return (qn_test_process){code, read_capture(out), read_capture(err)};
}
