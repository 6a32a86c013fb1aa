/* Registering cases, running them, leaving them early, and releasing what they own. */
#include "harness/runner.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness/harness.h"

typedef struct owned {
    void *object;
    void (*release)(void *);
    struct owned *earlier;
} owned;

typedef struct running_case {
    jmp_buf exit;
    qn_test_outcome *outcome;
    owned *last_owned;
    const char *folder;
} running_case;

static qn_test_case *first_case, **case_list_end = &first_case;
static running_case *running;

static void *allocate(size_t count, size_t item_size) {
    void *block = calloc(QN_MAX(count, 1), QN_MAX(item_size, 1));
    if (!block) {
        fputs("the test harness is out of memory\n", stderr);
        abort();
    }
    return block;
}

void qn_test_register(const char *suite, const char *name, const char *file, int line, void (*plain)(void),
                      void (*per_device)(const char *device_name)) {
    qn_test_case *test = allocate(1, sizeof *test);
    *test = (qn_test_case){suite, name, file, line, plain, per_device, NULL};
    *case_list_end = test;
    case_list_end = &test->next;
}

const qn_test_case *qn_test_first_case(void) { return first_case; }

/* The first failure stands, whatever happens while the case is cleaned up. */
static void record(qn_test_verdict verdict, const char *file, int line, const char *format, va_list args) {
    qn_test_outcome *outcome = running->outcome;
    if (outcome->verdict >= verdict) return;
    outcome->verdict = verdict;
    outcome->file = file;
    outcome->line = line;
    vsnprintf(outcome->message, sizeof outcome->message, format, args);
}

void qn_test_fail(const char *file, int line, const char *format, ...) {
    va_list args;
    va_start(args, format);
    record(QN_TEST_FAILED, file, line, format, args);
    va_end(args);
    longjmp(running->exit, 1);
}

void qn_test_skip(const char *format, ...) {
    va_list args;
    va_start(args, format);
    record(QN_TEST_SKIPPED, NULL, 0, format, args);
    va_end(args);
    longjmp(running->exit, 1);
}

void *qn_test_own(void *object, void (*release)(void *)) {
    owned *entry = allocate(1, sizeof *entry);
    *entry = (owned){object, release, running->last_owned};
    running->last_owned = entry;
    return object;
}

void *qn_test_alloc(size_t count, size_t item_size) { return qn_test_own(allocate(count, item_size), free); }

const char *qn_test_format(const char *format, ...) {
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    CHECK(length >= 0);
    char *text = qn_test_alloc((size_t)length + 1, 1);
    va_start(args, format);
    vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

const char **qn_test_folder_slot(void) { return &running->folder; }

static void run_body(const qn_test_case *test, const char *device_name) {
    if (setjmp(running->exit)) return;
    if (test->plain) {
        test->plain();
    } else {
        qn_test_need_device(device_name);
        test->per_device(device_name);
    }
}

/* A release function may fail a check too; the rest are still released. */
static void release_owned(void) {
    (void)setjmp(running->exit);
    while (running->last_owned) {
        const owned entry = *running->last_owned;
        free(running->last_owned);
        running->last_owned = entry.earlier;
        entry.release(entry.object);
    }
}

void qn_test_run(qn_test_outcome *outcome, const qn_test_case *test, const char *device_name) {
    *outcome = (qn_test_outcome){.verdict = QN_TEST_PASSED};
    running_case this_case = {.outcome = outcome}, *outer = running;
    running = &this_case;
    qn_set_error("%s", ""); /* so that no check can match an earlier case's message */
    run_body(test, device_name);
    release_owned();
    running = outer;
}

bool qn_test_is_sanitized(void) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    return true;
#elif defined(__has_feature)
    return __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);
#else
    return false;
#endif
}
