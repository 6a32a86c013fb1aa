/* How many threads to use, and running shares on them. No other file knows of OpenMP. */
#include <stdio.h>
#include <stdlib.h>

#include "cpu/kernel.h"

int qn_cpu_cores_within_quota(int cores, const char *path) {
    char text[64] = {0}, *rest = NULL;
    FILE *file = fopen(path, "r");
    if (!file) return cores;
    const bool has_text = fgets(text, sizeof text, file) != NULL;
    fclose(file);
    if (!has_text) return cores;
    const long long quota = strtoll(text, &rest, 10), period = strtoll(rest, NULL, 10); /* no limit reads "max" */
    return quota > 0 && period > 0 ? (int)QN_MIN((quota - 1) / period + 1, cores) : cores;
}

#ifdef _OPENMP
#include <omp.h>

enum { MAX_THREADS = 1024 };

bool qn_cpu_has_threads(void) { return true; }

/* A container sees all of its host's cores. Threads beyond its quota would only wait for each other. */
int qn_cpu_thread_count(int wanted) {
    if (wanted <= 0) wanted = qn_cpu_cores_within_quota(omp_get_num_procs(), "/sys/fs/cgroup/cpu.max");
    return QN_MIN(wanted, MAX_THREADS);
}
#else
bool qn_cpu_has_threads(void) { return false; }

int qn_cpu_thread_count(int wanted) {
    (void)wanted;
    return 1;
}
#endif

qn_cpu_split qn_cpu_divide(int threads, int items, int granule, double item_cycles) {
    const double least_share_cycles = 16000;
    const double worthwhile = items * item_cycles / least_share_cycles;
    const int most = QN_MIN(threads, qn_cpu_ceil_div(items, granule));
    return (qn_cpu_split){items, granule, worthwhile >= most ? most : QN_MAX((int)worthwhile, 1)};
}

static int share_begin(qn_cpu_split split, int index) {
    const int64_t granules = qn_cpu_ceil_div(split.items, split.granule);
    return (int)QN_MIN(granules * index / split.shares * split.granule, split.items);
}

qn_cpu_share qn_cpu_share_of(qn_cpu_split split, int index) {
    return (qn_cpu_share){index, share_begin(split, index), share_begin(split, index + 1), NULL};
}

static qn_cpu_extremes run_share(const qn_cpu_job *job, qn_cpu_share share, qn_cpu_work *work, const void *context) {
    qn_cpu_extremes seen = {0, 0};
    share.extremes = &seen;
    work(job, context, share);
    return seen;
}

qn_cpu_extremes qn_cpu_run(const qn_cpu_job *job, qn_cpu_split split, qn_cpu_work *work, const void *context) {
    if (split.shares == 1) return run_share(job, qn_cpu_share_of(split, 0), work, context);
#ifdef _OPENMP
/* Always the whole team: the runtime ends the threads that a smaller one leaves out, and has to start them again. */
#pragma omp parallel for num_threads(job->threads) schedule(static, 1)
#endif
    for (int i = 0; i < split.shares; i++) job->extremes[i] = run_share(job, qn_cpu_share_of(split, i), work, context);
    qn_cpu_extremes all = {0, 0};
    for (int i = 0; i < split.shares; i++) {
        all.least = QN_MIN(job->extremes[i].least, all.least);
        all.greatest = QN_MAX(job->extremes[i].greatest, all.greatest);
    }
    return all;
}
