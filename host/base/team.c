/* Part i is offered to worker i, whose cache tends to hold its data. The caller runs part 0 and then takes back every
 * offer that still stands, so it never waits for a worker that is asleep or has no core, unless that one has begun. */
#include "base/team.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

/* How long a waiting thread spins before it sleeps: longer than the gaps between the kernels of a step, and much
 * shorter than a time slice of the scheduler. */
#define SPIN_SECONDS 100e-6

enum { CACHE_LINE = 64 };
enum { IDLE, OFFERED, DISMISSED };

/* Seat 0 is the caller's, and has no thread of its own. */
typedef struct seat {
    _Alignas(CACHE_LINE) atomic_int state;
    atomic_bool asleep;
    sem_t bell;
    pthread_t thread;
    qn_team *team;
} seat;

struct qn_team {
    qn_task *task; /* with its context, read only by a thread that has claimed a part */
    void *context;
    atomic_int unfinished;
    int seated;
    seat seats[];
};

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool has_news(seat *s) { return atomic_load(&s->state) != IDLE; }
static bool all_finished(seat *s) { return atomic_load(&s->team->unfinished) == 0; }

static bool spin_until(seat *s, bool (*ready)(seat *)) {
    for (const double start = qn_seconds(); qn_seconds() - start < SPIN_SECONDS;) {
        for (int i = 0; i < 32; i++) {
            if (ready(s)) return true;
            relax();
        }
        /* An idle worker may be on the core of a thread with work to do. The caller's core is worth keeping. */
        if (s != s->team->seats) sched_yield();
    }
    return false;
}

/* The waiter sets `asleep` before it checks its condition for the last time, and the waker reads `asleep` after it has
 * changed that condition, so at least one of them sees the other. A spurious wake-up only costs another check. */
static void wait_until(seat *s, bool (*ready)(seat *)) {
    while (!ready(s) && !spin_until(s, ready)) {
        atomic_store(&s->asleep, true);
        if (!ready(s)) sem_wait(&s->bell);
        atomic_store(&s->asleep, false);
    }
}

static void wake(seat *s) {
    if (atomic_load(&s->asleep) && atomic_exchange(&s->asleep, false)) sem_post(&s->bell);
}

static void tell(seat *s, int state) {
    atomic_store(&s->state, state);
    wake(s);
}

static void run_if_unclaimed(qn_team *team, int part) {
    atomic_int *state = &team->seats[part].state;
    if (atomic_load(state) != OFFERED || !atomic_compare_exchange_strong(state, &(int){OFFERED}, IDLE)) return;
    team->task(team->context, part);
    if (atomic_fetch_sub(&team->unfinished, 1) == 1) wake(&team->seats[0]);
}

static void *work(void *own_seat) {
    seat *s = own_seat;
    for (;;) {
        wait_until(s, has_news);
        if (atomic_load(&s->state) == DISMISSED) return NULL;
        run_if_unclaimed(s->team, (int)(s - s->team->seats));
    }
}

void qn_team_run(qn_team *team, int parts, qn_task *task, void *context) {
    if (parts == 1) {
        task(context, 0);
        return;
    }
    team->task = task;
    team->context = context;
    atomic_store(&team->unfinished, parts - 1);
    for (int part = 1; part < parts; part++) tell(&team->seats[part], OFFERED);
    task(context, 0);
    for (int part = parts - 1; part > 0; part--) run_if_unclaimed(team, part);
    wait_until(&team->seats[0], all_finished);
}

typedef struct items {
    qn_item_task *task;
    const void *context;
    int count, run;
    atomic_int next;
    atomic_bool has_failed;
} items;

static qn_status do_items(const items *all, int first, int end, int part) {
    for (int item = first; item < end; item++) QN_TRY(all->task(all->context, item, part));
    return QN_OK;
}

static void take_runs(void *context, int part) {
    items *all = context;
    while (!atomic_load(&all->has_failed)) {
        const int first = atomic_fetch_add(&all->next, all->run);
        if (first >= all->count) return;
        if (do_items(all, first, QN_MIN(first + all->run, all->count), part) != QN_OK)
            atomic_store(&all->has_failed, true);
    }
}

qn_status qn_team_for_each(qn_team *team, int parts, int count, qn_item_task *task, const void *context) {
    enum { RUNS_A_PART = 8 };
    items all = {.task = task, .context = context, .count = count, .run = QN_MAX(count / (parts * RUNS_A_PART), 1)};
    if (parts > 1) qn_team_run(team, parts, take_runs, &all);
    return parts > 1 && !atomic_load(&all.has_failed) ? QN_OK : do_items(&all, 0, count, 0);
}

/* Returns an error number. The program's signals stay with the program's own threads; faults cannot. */
static int start_worker(seat *s) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (int i = 0; i < QN_COUNTOF(faults); i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    const int error = pthread_create(&s->thread, NULL, work, s);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

qn_status qn_team_create(qn_team **out, int threads) {
    *out = NULL;
    const size_t bytes = sizeof(qn_team) + (size_t)threads * sizeof(seat);
    qn_team *team = qn_alloc_aligned(bytes, CACHE_LINE);
    if (!team) return QN_ERR_NO_MEMORY;
    memset(team, 0, bytes);
    for (int i = 0; i < threads; i++) {
        seat *s = &team->seats[i];
        s->team = team;
        sem_init(&s->bell, 0, 0);
        const int error = i > 0 ? start_worker(s) : 0;
        if (error) {
            sem_destroy(&s->bell);
            qn_team_destroy(team);
            return qn_fail(QN_ERR_SYSTEM, "cannot start thread %d of %d (%s); ask for fewer threads", i + 1, threads,
                           strerror(error));
        }
        team->seated++;
    }
    *out = team;
    return QN_OK;
}

int qn_team_size(const qn_team *team) { return team ? team->seated : 1; }

void qn_team_destroy(qn_team *team) {
    if (!team) return;
    for (int i = 1; i < team->seated; i++) tell(&team->seats[i], DISMISSED);
    for (int i = 1; i < team->seated; i++) pthread_join(team->seats[i].thread, NULL);
    for (int i = 0; i < team->seated; i++) sem_destroy(&team->seats[i].bell);
    qn_free(team);
}
