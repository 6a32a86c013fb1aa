/* The NCCL module. Reductions run in a stream of their own, which two events order with the session's.
 *
 * NCCL can be aborted safely only if the communicator is nonblocking, and no other thread is inside a call. So the lock
 * covers each call, and none of them waits for a peer: connecting goes on in the background, and `poll` follows it. */
#include <nccl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "device/collectives.h"
#include "session.h"

enum { WATCHDOG_NANOSECONDS = 50000000, POLL_NANOSECONDS = 10000, TRIES_PER_POLL = 50 };

_Static_assert(sizeof(ncclUniqueId) == sizeof(qn_nccl_id), "ids are copied whole");

struct qn_nccl {
    const qn_gpu_session *session;
    CUstream stream;
    CUevent filled, reduced;
    pthread_t watchdog;
    bool is_watched;
    pthread_mutex_t lock; /* covers the rest, once there is a watchdog */
    ncclComm_t group;     /* NULL once it has been given up */
    char reason[512];
};

/* NCCL takes its device from the thread's context. */
static bool enter(const qn_nccl *nccl) { return cuCtxPushCurrent(nccl->session->context) == CUDA_SUCCESS; }

static const char *reason_for(CUresult result) {
    const char *meaning = NULL;
    if (result == CUDA_SUCCESS) return NULL;
    cuGetErrorString(result, &meaning);
    return meaning ? meaning : "an unknown CUDA error";
}

/* What `later` gets from now on waits for all that `earlier` has got so far. */
static CUresult order_streams(CUstream earlier, CUevent event, CUstream later) {
    const CUresult result = cuEventRecord(event, earlier);
    return result == CUDA_SUCCESS ? cuStreamWaitEvent(later, event, 0) : result;
}

static void abandon_group(qn_nccl *nccl) {
    if (nccl->group) ncclCommAbort(nccl->group);
    nccl->group = NULL;
}

static const char *note_result(qn_nccl *nccl, ncclResult_t result) {
    if (result != ncclSuccess && result != ncclInProgress && !nccl->reason[0]) {
        const char *detail = ncclGetLastError(nccl->group);
        snprintf(nccl->reason, sizeof nccl->reason, "%s%s%s", ncclGetErrorString(result), detail[0] ? ": " : "",
                 detail);
        abandon_group(nccl);
    }
    return nccl->reason[0] ? nccl->reason : NULL;
}

static const char *read_state(qn_nccl *nccl, bool *is_busy) {
    ncclResult_t state = ncclSuccess;
    pthread_mutex_lock(&nccl->lock);
    const ncclResult_t result = nccl->group ? ncclCommGetAsyncError(nccl->group, &state) : ncclSuccess;
    const char *reason = note_result(nccl, result == ncclSuccess ? state : result);
    pthread_mutex_unlock(&nccl->lock);
    *is_busy = !reason && state == ncclInProgress;
    return reason;
}

/* A call that has nothing to connect is done within these tries, which spares the ranks a second vote. */
static const char *poll_group(qn_nccl *nccl, bool *is_busy) {
    const char *reason = read_state(nccl, is_busy);
    for (int tries = 1; *is_busy && tries < TRIES_PER_POLL; tries++) {
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
        reason = read_state(nccl, is_busy);
    }
    return reason;
}

/* A reduction whose peer is lost never ends by itself, and the job's thread may be waiting for it. */
static void *watch(void *nccl) {
    bool is_busy = false;
    while (!read_state(nccl, &is_busy)) nanosleep(&(struct timespec){.tv_nsec = WATCHDOG_NANOSECONDS}, NULL);
    return NULL;
}

static const char *make_id(qn_nccl_id *id) {
    ncclUniqueId made;
    const ncclResult_t result = ncclGetUniqueId(&made);
    if (result != ncclSuccess) return ncclGetErrorString(result);
    memcpy(id, &made, sizeof made);
    return NULL;
}

/* With the highest priority, a reduction starts as soon as a multiprocessor has room, and not after a whole kernel. */
static CUresult create_stream(qn_nccl *nccl) {
    int lowest = 0, highest = 0;
    CUresult result = cuCtxGetStreamPriorityRange(&lowest, &highest);
    if (result == CUDA_SUCCESS) result = cuEventCreate(&nccl->filled, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS) result = cuEventCreate(&nccl->reduced, CU_EVENT_DISABLE_TIMING);
    return result == CUDA_SUCCESS ? cuStreamCreateWithPriority(&nccl->stream, CU_STREAM_NON_BLOCKING, highest) : result;
}

/* Memory is freed once the session's stream has finished, so that must not run ahead of an aborted reduction. */
static void destroy_stream(qn_nccl *nccl) {
    if (nccl->stream) {
        order_streams(nccl->stream, nccl->reduced, nccl->session->stream);
        cuStreamDestroy(nccl->stream);
    }
    if (nccl->filled) cuEventDestroy(nccl->filled);
    if (nccl->reduced) cuEventDestroy(nccl->reduced);
    nccl->stream = NULL;
    nccl->filled = nccl->reduced = NULL;
}

static const char *start_group(qn_nccl *nccl, const qn_nccl_id *id, qn_rank_place place) {
    ncclUniqueId given;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    memcpy(&given, id, sizeof given);
    config.blocking = 0;
    return note_result(nccl, ncclCommInitRankConfig(&nccl->group, place.count, given, place.rank, &config));
}

static const char *join(qn_nccl *nccl, qn_gpu_session *session, const qn_nccl_id *id, qn_rank_place place) {
    *nccl = (qn_nccl){.session = session, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!enter(nccl)) return "the CUDA context is lost";
    const char *reason = reason_for(create_stream(nccl));
    if (!reason) reason = start_group(nccl, id, place);
    qn_cuda_leave(QN_OK);
    if (reason) return reason;
    nccl->is_watched = pthread_create(&nccl->watchdog, NULL, watch, nccl) == 0;
    return nccl->is_watched ? NULL : "cannot start a thread";
}

static void abandon(qn_nccl *nccl) {
    const bool has_entered = enter(nccl);
    pthread_mutex_lock(&nccl->lock);
    if (!nccl->reason[0]) snprintf(nccl->reason, sizeof nccl->reason, "an earlier failure has ended it");
    abandon_group(nccl);
    pthread_mutex_unlock(&nccl->lock);
    if (has_entered) {
        destroy_stream(nccl);
        qn_cuda_leave(QN_OK);
    }
    if (nccl->is_watched) pthread_join(nccl->watchdog, NULL);
    nccl->is_watched = false;
}

static const char *queue_reduction(qn_nccl *nccl, void *address, size_t count, ncclRedOp_t op) {
    ncclResult_t result = ncclSuccess;
    pthread_mutex_lock(&nccl->lock);
    if (nccl->group) result = ncclAllReduce(address, address, count, ncclFloat32, op, nccl->group, nccl->stream);
    const char *reason = note_result(nccl, result);
    pthread_mutex_unlock(&nccl->lock);
    return reason;
}

static const char *reduce(qn_nccl *nccl, qn_mem values, size_t count, qn_reduction how) {
    void *address = qn_cuda_pointer(qn_cuda_address(values));
    if (!enter(nccl)) return "the CUDA context is lost";
    const char *reason =
        nccl->stream ? reason_for(order_streams(nccl->session->stream, nccl->filled, nccl->stream)) : NULL;
    if (!reason) reason = queue_reduction(nccl, address, count, how == QN_MAX_F32 ? ncclMax : ncclSum);
    qn_cuda_leave(QN_OK);
    return reason;
}

static const char *await(qn_nccl *nccl) {
    if (!nccl->stream) return NULL;
    if (!enter(nccl)) return "the CUDA context is lost";
    const CUresult result = order_streams(nccl->stream, nccl->reduced, nccl->session->stream);
    qn_cuda_leave(QN_OK);
    return reason_for(result);
}

QN_API const qn_nccl_module quench_nccl_module = {
    {QN_RANKS_INTERFACE, sizeof(qn_nccl)}, make_id, join, abandon, reduce, await, poll_group};
