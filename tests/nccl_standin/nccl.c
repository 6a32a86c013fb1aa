/* The part of NCCL that quench uses, for ranks on one machine that run on the CUDA stand-in. MPI carries the bytes.
 * It refuses two ranks on one device and collectives that do not match, and a result reaches device memory only when
 * its stream gets there. With QUENCH_STANDIN_FAULT=nccl-peer-lost, the third reduction waits until it is aborted. */
#include <mpi.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "standin.h"

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

enum { MOST_RANKS = 16, REDUCTION_THAT_FAILS = 3 };

/* There is one at a time. */
static struct ncclComm {
    MPI_Comm peers;
    int reductions;
    atomic_bool is_open, has_lost_peer;
} group;

static const char *last_error = "";

static ncclResult_t refuse(const char *why) {
    last_error = why;
    return ncclInvalidUsage;
}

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

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    member own = {commId, -1, rank, nranks}, all[MOST_RANKS];
    int count = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    if (count > MOST_RANKS || group.is_open) return refuse("the stand-in has one small communicator");
    cuCtxGetDevice(&own.device);
    MPI_Allgather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, MPI_COMM_WORLD);
    const ncclResult_t result = check_members(all, count);
    if (result != ncclSuccess) return result;
    MPI_Comm_dup(MPI_COMM_WORLD, &group.peers);
    group.is_open = true;
    *comm = &group;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    *asyncError = comm->has_lost_peer ? ncclRemoteError : ncclSuccess;
    return comm->is_open ? ncclSuccess : refuse("the communicator is gone");
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    return atomic_exchange(&comm->is_open, false) ? ncclSuccess : refuse("the communicator is gone");
}

typedef struct delivery {
    CUdeviceptr to;
    size_t bytes;
    bool is_lost;
    float values[];
} delivery;

static void deliver(void *data) {
    const delivery *d = data;
    group.has_lost_peer = group.has_lost_peer || d->is_lost;
    while (d->is_lost && group.is_open) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    void *to = standin_reach(d->to, d->bytes, "ncclAllReduce");
    if (to && group.is_open) memcpy(to, d->values, d->bytes);
}

static bool all_ranks_give(long number) {
    long ends[] = {number, -number};
    MPI_Allreduce(MPI_IN_PLACE, ends, 2, MPI_LONG, MPI_MAX, group.peers);
    return ends[0] == -ends[1];
}

/* The sum is made now, since no other thread would make it while this rank waits for something else. */
ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    STANDIN_LOCK();
    const size_t bytes = count * sizeof(float);
    if (!comm->is_open) return refuse("the communicator is gone");
    if (standin_check_context() != CUDA_SUCCESS) return refuse("no CUDA context is current");
    if (datatype != ncclFloat32 || (op != ncclSum && op != ncclMax)) return refuse("the stand-in lacks this reduction");
    if (!all_ranks_give((long)count * ncclNumOps + op)) return refuse("the ranks issue different collectives");
    delivery *d = calloc(1, sizeof *d + bytes);
    if (!d) return ncclSystemError;
    d->to = (uintptr_t)recvbuff;
    d->bytes = bytes;
    d->is_lost = ++comm->reductions == REDUCTION_THAT_FAILS && standin_fault_is("nccl-peer-lost");
    /* Nothing behind a lost reduction runs, and the caller must not have to wait for it here. */
    const bool is_stuck = comm->reductions > REDUCTION_THAT_FAILS && standin_fault_is("nccl-peer-lost");
    CUresult result = is_stuck ? CUDA_SUCCESS : cuMemcpyDtoHAsync(d->values, (uintptr_t)sendbuff, bytes, stream);
    MPI_Allreduce(MPI_IN_PLACE, d->values, (int)count, MPI_FLOAT, op == ncclSum ? MPI_SUM : MPI_MAX, comm->peers);
    if (result == CUDA_SUCCESS) result = standin_enqueue(stream, deliver, d, sizeof *d + bytes);
    free(d);
    return result == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError;
}
