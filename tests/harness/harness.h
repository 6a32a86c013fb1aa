/* The test harness. Cases are C functions in tests/cases/; GoogleTest only names, runs and reports them.
 *
 *     QN_TEST(Suite, Name) { ... }               runs once, as Suite.Name
 *     QN_DEVICE_TEST(Suite, Name) { ... }        runs once per back end, as Suite.Name/cpu and so on, with
 *                                                `const char *device_name`; a missing device is a visible skip
 *
 * A failed check or a skip leaves the case at once, from any depth of helper functions. What was handed to
 * qn_test_own is released when the case ends, however it ends. */
#ifndef QN_TESTS_HARNESS_H
#define QN_TESTS_HARNESS_H

#include <math.h>
#include <string.h>

#include "base/status.h"

#ifdef __cplusplus
extern "C" {
#endif

void qn_test_register(const char *suite, const char *name, const char *file, int line, void (*plain)(void),
                      void (*per_device)(const char *device_name));
__attribute__((noreturn)) void qn_test_fail(const char *file, int line, const char *format, ...) QN_PRINTF(3);
__attribute__((noreturn)) void qn_test_skip(const char *format, ...) QN_PRINTF(1);

/* Calls release(object) when the case ends, last owned first. Returns `object`. */
void *qn_test_own(void *object, void (*release)(void *));
/* These are all released when the case ends. */
void *qn_test_alloc(size_t count, size_t item_size);
const char *qn_test_format(const char *format, ...) QN_PRINTF(1);
/* A path in a folder of the case's own, which is removed afterwards. */
const char *qn_test_temp_path(const char *name);
/* The device, closed afterwards. The case fails if it ends with a fallback that it did not clear. */
struct qn_device *qn_test_open_device(const char *name);

/* A file beside the test program, such as "quench". */
const char *qn_test_built_path(const char *name);
/* A file of the optional sample folder (QUENCH_SAMPLES), such as "models/convnet.onnx". Skips the case without it. */
const char *qn_test_sample_path(const char *name);
/* A file of Fashion-MNIST (QUENCH_FASHION_MNIST, else where Debian installs it). Skips the case without it. */
const char *qn_test_fashion_path(const char *name);

/* Whether AddressSanitizer or ThreadSanitizer is built in, which makes everything many times slower. */
bool qn_test_is_sanitized(void);

typedef struct qn_test_process {
    int status; /* the exit status, or 128 + the signal */
    const char *out, *err;
} qn_test_process;

/* Runs a program to its end. Both lists end with NULL; `environment` ("NAME=value", may be NULL) adds to ours. */
qn_test_process qn_test_spawn(const char *const *arguments, const char *const *environment);

#ifdef __cplusplus
}
#endif

#define QN_TEST_DEFINE(suite, name, parameters, plain, per_device)                                                     \
    static void suite##_##name parameters;                                                                             \
    __attribute__((constructor)) static void register_##suite##_##name(void) {                                         \
        qn_test_register(#suite, #name, __FILE__, __LINE__, plain, per_device);                                        \
    }                                                                                                                  \
    static void suite##_##name parameters
#define QN_TEST(suite, name) QN_TEST_DEFINE(suite, name, (void), suite##_##name, NULL)
#define QN_DEVICE_TEST(suite, name) QN_TEST_DEFINE(suite, name, (const char *device_name), NULL, suite##_##name)

#define CHECK_THAT(condition, ...) ((condition) ? (void)0 : qn_test_fail(__FILE__, __LINE__, __VA_ARGS__))
#define CHECK(condition) CHECK_THAT(condition, "%s", #condition)
#define CHECK_OK(call) CHECK_THAT((call) == QN_OK, "%s: %s", #call, qn_last_error())

/* NaN is near nothing. */
#define CHECK_NEAR(actual, expected, tolerance)                                                                        \
    do {                                                                                                               \
        const double check_actual = (double)(actual), check_expected = (double)(expected);                             \
        CHECK_THAT(check_actual == check_expected || fabs(check_actual - check_expected) <= (tolerance),               \
                   "%s is %.9g, not %.9g", #actual, check_actual, check_expected);                                     \
    } while (0)
#define CHECK_EQ(actual, expected) CHECK_NEAR(actual, expected, 0)

#define CHECK_CONTAINS(text, part)                                                                                     \
    do {                                                                                                               \
        const char *check_text = (text), *check_part = (part);                                                         \
        CHECK_THAT(check_text &&strstr(check_text, check_part), "\"%s\" lacks \"%s\"",                                 \
                   check_text ? check_text : "(null)", check_part);                                                    \
    } while (0)

/* The call must fail with that status, and with `part` in its message. */
#define CHECK_FAILS(call, status, part)                                                                                \
    do {                                                                                                               \
        CHECK_EQ(call, status);                                                                                        \
        CHECK_CONTAINS(qn_last_error(), part);                                                                         \
    } while (0)

#endif
