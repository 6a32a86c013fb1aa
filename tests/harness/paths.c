/* Where test cases find files, and where they may write them. */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness/harness.h"
#include "harness/runner.h"
#include "harness/seeds.h"

static const char *environment_or(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

static const char *program_folder(void) {
    static char folder[PATH_MAX];
    if (!*folder && readlink("/proc/self/exe", folder, sizeof folder - 1) > 0) *strrchr(folder, '/') = 0;
    return *folder ? folder : ".";
}

/* PoCL then compiles each kernel once for the build, and leaves the user's own cache alone. */
void qn_test_set_defaults(void) {
    char cache[PATH_MAX + 16];
    snprintf(cache, sizeof cache, "%s/pocl-cache", program_folder());
    if (access(program_folder(), W_OK) == 0) setenv("POCL_CACHE_DIR", cache, 0);
}

const char *qn_test_built_path(const char *name) { return qn_test_format("%s/%s", program_folder(), name); }

const char *qn_test_sample_path(const char *name) {
    const char *folder = environment_or("QUENCH_SAMPLES", NULL);
    if (!folder) qn_test_skip("needs the sample folder, and QUENCH_SAMPLES is not set");
    const char *path = qn_test_format("%s/%s", folder, name);
    if (access(path, R_OK) != 0) qn_test_skip("the sample folder lacks %s", name);
    return path;
}

const char *qn_test_fashion_path(const char *name) {
    const char *folder = environment_or("QUENCH_FASHION_MNIST", "/usr/share/datasets/fashion-mnist");
    const char *path = qn_test_format("%s/%s", folder, name);
    if (access(path, R_OK) != 0) qn_test_skip("needs %s: install Fashion-MNIST, or set QUENCH_FASHION_MNIST", path);
    return path;
}

/* Follows no links. */
static void remove_tree(const char *path) {
    struct stat info;
    if (lstat(path, &info) != 0) return;
    if (S_ISREG(info.st_mode)) qn_test_keep_file(path);
    DIR *folder = S_ISDIR(info.st_mode) ? opendir(path) : NULL;
    if (folder) {
        for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                remove_tree(qn_test_format("%s/%s", path, entry->d_name));
        closedir(folder);
    }
    remove(path);
}

static void remove_folder(void *path) { remove_tree(path); }

const char *qn_test_temp_path(const char *name) {
    const char **folder = qn_test_folder_slot();
    if (!*folder) {
        char *pattern = (char *)qn_test_format("%s/quench-test-XXXXXX", environment_or("TMPDIR", "/tmp"));
        CHECK_THAT(mkdtemp(pattern), "cannot make %s: %s", pattern, strerror(errno));
        *folder = qn_test_own(pattern, remove_folder);
    }
    return qn_test_format("%s/%s", *folder, name);
}
