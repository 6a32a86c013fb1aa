/* What the library asks of its two modules for data-parallel runs. Each exports one of these structs, allocates
 * nothing of its own, and gives NULL from a call that worked, or else the reason. */
#ifndef QN_DEVICE_COLLECTIVES_H
#define QN_DEVICE_COLLECTIVES_H

#include "device/device.h"
#include "device/modules.h"

/* Raise the number with any change to this file. */
#define QN_RANKS_INTERFACE QN_GPU_INTERFACE " (ranks 2)"

typedef enum qn_reduction { QN_SUM_F32, QN_MAX_F32, QN_SUM_F64, QN_SUM_I64, QN_MAX_I64 } qn_reduction;

/* Both structs start with this. */
typedef struct qn_module_header {
    const char *interface;
    size_t state_bytes; /* the library gives the module that many zeroed bytes */
} qn_module_header;

typedef struct qn_rank_place {
    int rank, count;
    int local_rank; /* among those on its machine */
} qn_rank_place;

typedef struct qn_mpi qn_mpi;

typedef struct qn_mpi_module {
    qn_module_header header;
    const char *(*join)(qn_mpi *mpi, qn_rank_place *place);
    /* Waits for the other ranks, so it is left out after a call has failed. */
    void (*leave)(qn_mpi *mpi);
    /* In place. With QN_MAX_I64, a long wait sleeps. */
    const char *(*reduce)(qn_mpi *mpi, void *values, int count, qn_reduction how);
    const char *(*broadcast)(qn_mpi *mpi, void *bytes, int count, int from);
} qn_mpi_module;

typedef struct qn_nccl qn_nccl;

typedef struct qn_nccl_id {
    char bytes[128];
} qn_nccl_id;

/* No call waits for another rank. `join` and `reduce` may go on in the background, and until `poll` says that they are
 * done, only `abandon` may be called. */
typedef struct qn_nccl_module {
    qn_module_header header;
    const char *(*make_id)(qn_nccl_id *id);
    const char *(*join)(qn_nccl *nccl, struct qn_gpu_session *session, const qn_nccl_id *id, qn_rank_place place);
    /* Gives up whatever is still queued, for good. It must come last, however `join` went, and may be repeated. */
    void (*abandon)(qn_nccl *nccl);
    /* Queues a reduction of floats, in place, behind the session's launches so far. Later ones run beside it. */
    const char *(*reduce)(qn_nccl *nccl, qn_mem values, size_t count, qn_reduction how);
    /* Makes the session's later launches wait for all reductions so far. */
    const char *(*await)(qn_nccl *nccl);
    /* Gives why queued work has been given up, if it has. What the device has computed since then is wrong. */
    const char *(*poll)(qn_nccl *nccl, bool *is_busy);
} qn_nccl_module;

#define QN_MPI_SYMBOL "quench_mpi_module"
#define QN_NCCL_SYMBOL "quench_nccl_module"

#endif
