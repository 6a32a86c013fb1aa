/* What a launcher, such as mpirun or srun, tells a process that it has started. The program reads this too. */
#ifndef QN_BASE_LAUNCHER_H
#define QN_BASE_LAUNCHER_H

#include <stdlib.h>

typedef struct qn_launch {
    long rank, count;
} qn_launch;

/* Rank 0 of 1 without a launcher. Slurm's count is the step's: a batch script is not one of its job's tasks. */
static inline qn_launch qn_launch_of_process(void) {
    static const char *const variables[][2] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                               {"PMI_RANK", "PMI_SIZE"},
                                               {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};
    for (size_t i = 0; i < sizeof variables / sizeof variables[0]; i++) {
        const char *rank = getenv(variables[i][0]), *count = getenv(variables[i][1]);
        if (count) return (qn_launch){rank ? strtol(rank, NULL, 10) : 0, strtol(count, NULL, 10)};
    }
    return (qn_launch){0, 1};
}

#endif
