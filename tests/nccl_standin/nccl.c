/* The part of NCCL that quench uses, for ranks on one machine that run on the CUDA stand-in. MPI carries the bytes.
 * docs/internals/gpu.md lists what it models, and its faults. */
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "standin.h"

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

enum { MOST_RANKS = 16, REDUCTION_THAT_FAILS = 3, RANK_THAT_FAILS = 1, POISON = 0xFF };

/* So long that the others vote several times while a later rank is still connecting. */
#define SECONDS_TO_CONNECT_PER_RANK 0.02

typedef struct delivery {
    CUdeviceptr to;
    size_t bytes;
    bool is_lost;
    float values[];
} delivery;

/* There is one at a time. */
static struct ncclComm {
    MPI_Comm peers;
    int rank, count, reductions, overlapped;
    long graph_launches; /* at the latest reduction */
    bool is_blocking;
    atomic_bool is_open, has_lost_peer;
    /* The latest call, while it is in progress. */
    bool is_in_progress;
    double ends_at;
    ncclResult_t outcome;
    delivery *unqueued;
    CUstream stream;
} group;

static const char *last_error = "";

static ncclResult_t refuse(const char *why) {
    last_error = why;
    return ncclInvalidUsage;
}

/* For what hangs the real library, or what its guide leaves undefined. */
static _Noreturn void break_down(const char *why) {
    fprintf(stderr, "NCCL stand-in: %s\n", why);
    abort();
}

static void pause_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static atomic_int callers;

static int begin_call(void) {
    if (callers++ > 0) break_down("two threads use the communicator at once");
    return 0;
}

static void end_call(const int *guard) { (void)guard, callers--; }

#define ONE_CALLER_AT_A_TIME() __attribute__((cleanup(end_call), unused)) const int caller_guard = begin_call()

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    return last_error;
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclInvalidUsage  ? "invalid usage"
           : result == ncclRemoteError ? "remote process exited or there was a network error"
                                       : "unhandled error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    for (size_t i = 0; i < sizeof id->internal; i++) id->internal[i] = (char)((size_t)getpid() + i);
    return ncclSuccess;
}

/* ---- Calls in progress ---- */

static void deliver(void *data) {
    const delivery *d = data;
    group.has_lost_peer = group.has_lost_peer || d->is_lost;
    while (d->is_lost && group.is_open) pause_briefly();
    unsigned char *to = standin_reach(d->to, d->bytes, "ncclAllReduce");
    if (!to || !group.is_open) return;
    for (size_t i = 0; i < d->bytes; i++)
        if (to[i] != POISON) break_down("memory was written while it was being reduced");
    memcpy(to, d->values, d->bytes);
}

static void drop_unqueued(void) {
    free(group.unqueued);
    group.unqueued = NULL;
}

/* A reduction reaches its stream only here. */
static ncclResult_t make_progress(void) {
    if (!group.is_in_progress) return group.outcome;
    if (now() < group.ends_at) return ncclInProgress;
    group.is_in_progress = false;
    if (group.unqueued && group.outcome == ncclSuccess) {
        STANDIN_LOCK();
        const size_t bytes = sizeof(delivery) + group.unqueued->bytes;
        if (standin_enqueue(group.stream, deliver, group.unqueued, bytes) != CUDA_SUCCESS)
            group.outcome = ncclUnhandledCudaError;
    }
    drop_unqueued();
    return group.outcome;
}

/* `fault` is NULL for a call that has nothing to connect. Under that fault one rank gets an error, and the others wait
 * for it for ever. */
static ncclResult_t start_call(ncclResult_t outcome, const char *fault) {
    const bool fails = fault && standin_fault_is(fault), never_ends = fails && group.rank != RANK_THAT_FAILS;
    group.is_in_progress = true;
    group.outcome = fails ? ncclRemoteError : outcome;
    group.ends_at = never_ends ? 1e300 : fault ? now() + SECONDS_TO_CONNECT_PER_RANK * group.rank : 0;
    if (!group.is_blocking) return ncclInProgress;
    if (never_ends) break_down("a blocking call waits for a peer that is lost");
    while (make_progress() == ncclInProgress) pause_briefly();
    return group.outcome;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    ONE_CALLER_AT_A_TIME();
    if (!comm->is_open) break_down("the communicator is used after its end");
    *asyncError = comm->has_lost_peer ? ncclRemoteError : make_progress();
    return ncclSuccess;
}

/* ---- The communicator ---- */

typedef struct member {
    ncclUniqueId id;
    CUdevice device;
    int rank, count;
} member;

static ncclResult_t check_members(const member *all, int count) {
    for (int i = 0; i < count; i++) {
        if (all[i].device < 0) return refuse("no CUDA context is current");
        if (all[i].rank != i || all[i].count != count) return refuse("the ranks are not numbered as MPI's are");
        if (memcmp(&all[i].id, &all[0].id, sizeof all->id) != 0) return refuse("the ranks have different ids");
        for (int k = 0; k < i; k++)
            if (all[k].device == all[i].device) return refuse("Duplicate GPU detected");
    }
    return ncclSuccess;
}

/* One rank alone needs no MPI. */
ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t *config) {
    ONE_CALLER_AT_A_TIME();
    member own = {commId, -1, rank, nranks}, all[MOST_RANKS];
    int count = 1;
    if (nranks > 1) MPI_Comm_size(MPI_COMM_WORLD, &count);
    if (count > MOST_RANKS || group.is_open) return refuse("the stand-in has one small communicator");
    if (config && config->size != sizeof *config) return refuse("the configuration was not initialized");
    group = (struct ncclComm){.rank = rank, .count = count, .is_blocking = !config || config->blocking != 0};
    cuCtxGetDevice(&own.device);
    all[0] = own;
    if (count > 1) {
        MPI_Allgather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, MPI_COMM_WORLD);
        MPI_Comm_dup(MPI_COMM_WORLD, &group.peers);
    }
    group.is_open = true;
    *comm = &group;
    return start_call(check_members(all, count), "nccl-join-fails");
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    return ncclCommInitRankConfig(comm, nranks, commId, rank, NULL);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    ONE_CALLER_AT_A_TIME();
    if (comm->is_blocking) break_down("a blocking communicator cannot be aborted safely");
    if (!atomic_exchange(&comm->is_open, false)) break_down("the communicator is used after its end");
    drop_unqueued();
    if (getenv("NCCL_DEBUG") && comm->rank == 0)
        fprintf(stderr, "NCCL stand-in: %d of %d reductions ran beside a graph\n", comm->overlapped, comm->reductions);
    return ncclSuccess;
}

/* ---- Reductions ---- */

static bool all_ranks_give(long number) {
    long ends[] = {number, -number};
    if (group.count > 1) MPI_Allreduce(MPI_IN_PLACE, ends, 2, MPI_LONG, MPI_MAX, group.peers);
    return ends[0] == -ends[1];
}

/* The one before this overlapped if a graph has been launched since, and nothing has had to wait for it. */
static void count_overlap(CUstream stream) {
    const bool was_awaited = standin_was_awaited(stream);
    group.overlapped += group.reductions > 0 && !was_awaited && standin_counters.graph_launches > group.graph_launches;
    group.graph_launches = standin_counters.graph_launches;
}

/* Until the result is delivered, its place holds NaN. */
static CUresult take_values(delivery *d, CUdeviceptr from, CUstream stream) {
    const CUresult result = cuMemcpyDtoHAsync(d->values, from, d->bytes, stream);
    void *to = result == CUDA_SUCCESS ? standin_reach(d->to, d->bytes, "ncclAllReduce") : NULL;
    if (to) memset(to, POISON, d->bytes);
    return result;
}

/* The sum is made now, since no other thread would make it while this rank waits for something else. */
ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    ONE_CALLER_AT_A_TIME();
    STANDIN_LOCK();
    const size_t bytes = count * sizeof(float);
    if (!comm->is_open) break_down("the communicator is used after its end");
    if (comm->is_in_progress) break_down("the previous call is still in progress");
    if (standin_check_context() != CUDA_SUCCESS) return refuse("no CUDA context is current");
    if (datatype != ncclFloat32 || (op != ncclSum && op != ncclMax)) return refuse("the stand-in lacks this reduction");
    if (!all_ranks_give((long)count * ncclNumOps + op)) return refuse("the ranks issue different collectives");
    delivery *d = comm->unqueued = calloc(1, sizeof *d + bytes);
    if (!d) return ncclSystemError;
    count_overlap(stream);
    comm->stream = stream;
    d->to = (uintptr_t)recvbuff;
    d->bytes = bytes;
    d->is_lost = ++comm->reductions == REDUCTION_THAT_FAILS && standin_fault_is("nccl-peer-lost");
    /* Nothing behind a lost reduction runs, and the caller must not have to wait for it here. */
    const bool is_stuck = comm->reductions > REDUCTION_THAT_FAILS && standin_fault_is("nccl-peer-lost");
    const CUresult result = is_stuck ? CUDA_SUCCESS : take_values(d, (uintptr_t)sendbuff, stream);
    if (comm->count > 1)
        MPI_Allreduce(MPI_IN_PLACE, d->values, (int)count, MPI_FLOAT, op == ncclSum ? MPI_SUM : MPI_MAX, comm->peers);
    return start_call(result == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError,
                      comm->reductions == 1 ? "nccl-connect-fails" : NULL);
}
