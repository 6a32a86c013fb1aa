/* The harness itself: a check that cannot fail would make every other case worthless. */
#include "harness/harness.h"

#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "device/device.h"
#include "harness/runner.h"

static qn_test_outcome run(void (*body)(void)) {
    qn_test_outcome outcome;
    qn_test_run(&outcome, &(qn_test_case){.plain = body}, NULL);
    return outcome;
}

static void false_condition(void) { CHECK(1 + 1 == 3); }
static void failed_call(void) { CHECK_OK(qn_fail(QN_ERR_INVALID, "the cause")); }
static void not_a_number(void) { CHECK_NEAR(NAN, 1, INFINITY); }
static void too_far(void) { CHECK_NEAR(1.5, 1, 0.25); }
static void missing_text(void) { CHECK_CONTAINS("hay", "needle"); }
static void other_status(void) { CHECK_FAILS(qn_fail(QN_ERR_DEVICE, "cause"), QN_ERR_INVALID, "cause"); }
static void other_message(void) { CHECK_FAILS(qn_fail(QN_ERR_INVALID, "cause"), QN_ERR_INVALID, "effect"); }
static void uncleared_fallback(void) { qn_test_open_device("ref")->fallbacks++; }

QN_TEST(Harness, EveryCheckCanFail) {
    void (*const bodies[])(void) = {false_condition, failed_call,  not_a_number,  too_far,
                                    missing_text,    other_status, other_message, uncleared_fallback};
    for (int i = 0; i < QN_COUNTOF(bodies); i++)
        CHECK_THAT(run(bodies[i]).verdict == QN_TEST_FAILED, "body %d did not fail", i);
    const qn_test_outcome outcome = run(failed_call);
    CHECK_CONTAINS(outcome.message, "the cause");
}

static char released[8];

static void note_release(void *letter) { released[strlen(released)] = *(const char *)letter; }

static void fail_release(void *letter) {
    note_release(letter);
    CHECK_THAT(false, "in a release");
}

static void own_then_skip(void) {
    qn_test_own("a", note_release);
    qn_test_own("b", fail_release);
    qn_test_own("c", note_release);
    qn_test_skip("skipped");
}

QN_TEST(Harness, ReleasesInReverseAndAFailureOutranksASkip) {
    memset(released, 0, sizeof released);
    CHECK_EQ(run(own_then_skip).verdict, QN_TEST_FAILED);
    CHECK(strcmp(released, "cba") == 0);
}

static char written_path[4096];

static void write_then_skip(void) {
    snprintf(written_path, sizeof written_path, "%s", qn_test_temp_path("file"));
    CHECK_OK(qn_file_write(written_path, "x", 1));
    qn_test_skip("skipped");
}

QN_TEST(Harness, RemovesTheTemporaryFolder) {
    CHECK_EQ(run(write_then_skip).verdict, QN_TEST_SKIPPED);
    *strrchr(written_path, '/') = 0;
    CHECK(access(written_path, F_OK) != 0);
}

QN_TEST(Harness, SpawnCapturesOutputAndStatus) {
    const char *const script[] = {"sh", "-c", "echo $HOME; echo trouble >&2; exit 3", NULL};
    const qn_test_process process = qn_test_spawn(script, (const char *[]){"HOME=replaced", NULL});
    CHECK_EQ(process.status, 3);
    CHECK(strcmp(process.out, "replaced\n") == 0 && strcmp(process.err, "trouble\n") == 0);
    CHECK_EQ(qn_test_spawn((const char *[]){"sh", "-c", "kill -9 $$", NULL}, NULL).status, 128 + 9);
}

QN_DEVICE_TEST(Harness, OpensTheNamedDevice) { CHECK_CONTAINS(qn_test_open_device(device_name)->name, device_name); }

QN_TEST(Harness, ARequiredDeviceCannotBeSkipped) {
    const char *const command[] = {qn_test_built_path("quench_tests"),
                                   "--gtest_filter=Harness.OpensTheNamedDevice/opencl", NULL};
    const char *no_drivers = qn_test_format("OCL_ICD_VENDORS=%s", qn_test_temp_path(""));
    const char *environment[] = {"QUENCH_REQUIRE_DEVICES=cuda", no_drivers, "OCL_ICD_FILENAMES=", NULL};
    const qn_test_process optional = qn_test_spawn(command, environment);
    CHECK(optional.status == 0 && strstr(optional.out, "SKIPPED"));
    environment[0] = "QUENCH_REQUIRE_DEVICES=cuda,opencl";
    const qn_test_process required = qn_test_spawn(command, environment);
    CHECK(required.status == 1 && strstr(required.out, "QUENCH_REQUIRE_DEVICES names opencl"));
}
