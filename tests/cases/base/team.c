/* The team of threads. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for the default attributes of threads */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/team.h"
#include "cpu/cpu.h"
#include "harness/harness.h"

enum { THREADS = 5 };

static void destroy_team(void *team) { qn_team_destroy(team); }

static qn_team *start_team(void) {
    qn_team *team = NULL;
    CHECK_OK(qn_team_create(&team, THREADS));
    return qn_test_own(team, destroy_team);
}

static void let_waiters_fall_asleep(void) { nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL); }

static void count_run(void *runs, int part) { ((int *)runs)[part]++; }

QN_TEST(Team, RunsEachPartOnce) {
    qn_team *team = start_team();
    for (int round = 0; round < 20000; round++) {
        int runs[THREADS] = {0};
        const int parts = 1 + round % THREADS;
        if (round % 1001 == 0) let_waiters_fall_asleep();
        qn_team_run(team, parts, count_run, runs);
        for (int part = 0; part < THREADS; part++) CHECK_EQ(runs[part], part < parts);
    }
}

QN_TEST(Team, IsNotNeededForOnePart) {
    int runs = 0;
    qn_team_run(NULL, 1, count_run, &runs);
    CHECK_EQ(runs, 1);
}

typedef struct meeting {
    atomic_int arrived;
    pthread_t ran_on[THREADS];
} meeting;

/* Holds the caller in its own part until every worker has one, and then lets it finish first. */
static void meet(void *context, int part) {
    meeting *m = context;
    atomic_fetch_add(&m->arrived, 1);
    while (atomic_load(&m->arrived) < THREADS) sched_yield();
    if (part > 0) let_waiters_fall_asleep();
    m->ran_on[part] = pthread_self();
}

QN_TEST(Team, WakesItsWorkersAndIsWokenByThem) {
    qn_team *team = start_team();
    for (int round = 0; round < 5; round++) {
        meeting m = {0};
        let_waiters_fall_asleep();
        qn_team_run(team, THREADS, meet, &m);
        for (int part = 0; part < THREADS; part++) {
            CHECK(m.ran_on[part]);
            CHECK_EQ(pthread_equal(m.ran_on[part], pthread_self()) != 0, part == 0);
        }
    }
}

/* A child process has none of the workers. */
QN_TEST(Team, DoesThePartsOfWorkersThatNeverCome) {
    qn_team *team = start_team();
    const pid_t child = fork();
    if (child == 0) {
        int runs[THREADS] = {0}, done = 0;
        qn_team_run(team, THREADS, count_run, runs);
        for (int part = 0; part < THREADS; part++) done += runs[part] == 1;
        _exit(done);
    }
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    CHECK_EQ(WEXITSTATUS(status), THREADS);
}

QN_TEST(Team, AThreadThatCannotStartIsAnError) {
    pthread_attr_t usual, impossible;
    CHECK(pthread_getattr_default_np(&usual) == 0 && pthread_attr_init(&impossible) == 0);
    CHECK(pthread_attr_setstacksize(&impossible, SIZE_MAX / 4 + 1) == 0);
    CHECK(pthread_setattr_default_np(&impossible) == 0);
    qn_device *device = NULL;
    const qn_status status = qn_cpu_open_level(&device, &qn_cpu_portable, &(qn_device_config){.threads = 3});
    pthread_setattr_default_np(&usual);
    pthread_attr_destroy(&usual);
    pthread_attr_destroy(&impossible);
    CHECK_FAILS(status, QN_ERR_SYSTEM, "cannot start thread 2 of 3");
    CHECK(device == NULL);
}
