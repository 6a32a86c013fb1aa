/* The harness as its runner sees it: the registered cases, and running one. */
#ifndef QN_TESTS_RUNNER_H
#define QN_TESTS_RUNNER_H

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qn_test_case {
    const char *suite, *name, *file;
    int line;
    void (*plain)(void);
    void (*per_device)(const char *device_name);
    struct qn_test_case *next;
} qn_test_case;

typedef enum qn_test_verdict { QN_TEST_PASSED, QN_TEST_SKIPPED, QN_TEST_FAILED } qn_test_verdict;

typedef struct qn_test_outcome {
    qn_test_verdict verdict;
    const char *file; /* of the failed check */
    int line;
    char message[8192];
} qn_test_outcome;

/* In the order of registration. */
const qn_test_case *qn_test_first_case(void);
/* The back ends that a device test runs on; NULL past the last. */
const char *qn_test_device_name(int index);
/* Skips the case if the device's back end has no device, or fails it if QUENCH_REQUIRE_DEVICES names the back end. */
void qn_test_need_device(const char *name);
/* Gives the environment its defaults. Call it once, before any case. */
void qn_test_set_defaults(void);

/* Runs the case and releases what it owned. A check leaves by longjmp, which lands in here, so it never crosses the
 * caller's frames. A case may itself run a case. */
void qn_test_run(qn_test_outcome *outcome, const qn_test_case *test, const char *device_name);

/* The running case's temporary folder, NULL until it is made. */
const char **qn_test_folder_slot(void);

#ifdef __cplusplus
}
#endif
#endif
