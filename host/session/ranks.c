#include "session/ranks.h"

#include <assert.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/launcher.h"
#include "base/memory.h"

struct qn_ranks {
    qn_rank_place place;
    const qn_mpi_module *mpi_module;
    const qn_nccl_module *nccl_module;
    qn_mpi *mpi;
    qn_nccl *nccl; /* NULL unless the devices are CUDA's */
    qn_device *device;
    float *staging;
    size_t staging_capacity;
    int fallbacks_told;
    bool has_job;
    bool is_nccl_busy; /* on some rank, at the latest vote */
    /* No vote is possible after any of these. */
    bool is_broken;     /* MPI has failed */
    bool is_deserted;   /* some rank has left */
    bool job_has_ended; /* on some rank */
};

/* What a vote is for: one of these, plus a size or a fingerprint times PURPOSES. */
enum { TO_LEAVE, TO_END_JOB, TO_AGREE, TO_COMPARE, TO_BROADCAST, TO_REDUCE, PURPOSES };

static bool is_in_job(const qn_ranks *ranks) { return ranks && ranks->has_job; }

int qn_rank_count(const qn_ranks *ranks) { return is_in_job(ranks) ? ranks->place.count : 1; }

int qn_rank_of(const qn_ranks *ranks) { return is_in_job(ranks) ? ranks->place.rank : 0; }

static qn_status mpi_status(qn_ranks *ranks, const char *reason) {
    if (!reason) return QN_OK;
    ranks->is_broken = true;
    return qn_fail(QN_ERR_SYSTEM, "MPI: %s", reason);
}

static qn_status nccl_status(const char *reason) { return reason ? qn_fail(QN_ERR_DEVICE, "NCCL: %s", reason) : QN_OK; }

static qn_status spread_failure(qn_ranks *ranks, qn_status status, int from) {
    struct {
        qn_status status;
        char message[QN_MESSAGE_SIZE];
    } told = {status, ""};
    snprintf(told.message, sizeof told.message, "%s", qn_last_error());
    QN_TRY(mpi_status(ranks, ranks->mpi_module->broadcast(ranks->mpi, &told, sizeof told, from)));
    return from ? qn_fail(told.status, "rank %d: %s", from, told.message) : qn_fail(told.status, "%s", told.message);
}

static qn_status count_votes(qn_ranks *ranks, qn_status status, int64_t purpose) {
    enum { FAILED, GREATEST, LEAST, BUSY, VOTES };
    const int count = ranks->place.count;
    int64_t votes[VOTES] = {status == QN_OK ? 0 : count - ranks->place.rank, purpose, -purpose, ranks->is_nccl_busy};
    QN_TRY(mpi_status(ranks, ranks->mpi_module->reduce(ranks->mpi, votes, VOTES, QN_MAX_I64)));
    ranks->is_nccl_busy = votes[BUSY];
    ranks->is_deserted = -votes[LEAST] == TO_LEAVE;
    ranks->job_has_ended = -votes[LEAST] <= TO_END_JOB;
    if (votes[FAILED]) return spread_failure(ranks, status, count - (int)votes[FAILED]);
    if (votes[GREATEST] == -votes[LEAST]) return QN_OK;
    if (ranks->is_deserted) return qn_fail(QN_ERR_SYSTEM, "another rank has left");
    return qn_fail(QN_ERR_INVALID, "the ranks disagree: each needs the same model, data, checkpoint and settings, and "
                                   "the same kind of device");
}

static qn_status vote(qn_ranks *ranks, qn_status status, int purpose, size_t detail) {
    if (!is_in_job(ranks)) return status;
    if (ranks->is_broken || ranks->is_deserted || ranks->job_has_ended)
        return status == QN_OK ? qn_fail(QN_ERR_SYSTEM, "the other ranks have given up") : status;
    if (status == QN_OK && ranks->nccl)
        status = nccl_status(ranks->nccl_module->poll(ranks->nccl, &ranks->is_nccl_busy));
    status = count_votes(ranks, status, purpose + (int64_t)detail * PURPOSES);
    /* A queued reduction may be waiting for a part that will never come. */
    if (ranks->nccl && (status == QN_ERR_DEVICE || ranks->is_broken)) ranks->nccl_module->abandon(ranks->nccl);
    return status;
}

qn_status qn_ranks_agree(qn_ranks *ranks, qn_status status) { return vote(ranks, status, TO_AGREE, 0); }

qn_status qn_ranks_check_same(qn_ranks *ranks, uint32_t fingerprint) {
    return vote(ranks, QN_OK, TO_COMPARE, fingerprint);
}

/* `status` is that of whatever this rank did to get ready. */
static qn_status reduce(qn_ranks *ranks, qn_status status, void *values, size_t count, qn_reduction how) {
    assert(count <= INT_MAX);
    QN_TRY(vote(ranks, status, TO_REDUCE, count));
    return mpi_status(ranks, ranks->mpi_module->reduce(ranks->mpi, values, (int)count, how));
}

static qn_status broadcast(qn_ranks *ranks, qn_status status, void *bytes, size_t count) {
    assert(count <= INT_MAX);
    QN_TRY(vote(ranks, status, TO_BROADCAST, count));
    return mpi_status(ranks, ranks->mpi_module->broadcast(ranks->mpi, bytes, (int)count, 0));
}

qn_status qn_ranks_reduce(qn_ranks *ranks, void *values, size_t count, qn_reduction how) {
    return is_in_job(ranks) ? reduce(ranks, QN_OK, values, count, how) : QN_OK;
}

/* Votes until a call of NCCL is done on all ranks. A rank that is still connecting thus hears when its peer fails. */
static qn_status finish_nccl_call(qn_ranks *ranks, const char *reason) {
    QN_TRY(qn_ranks_agree(ranks, nccl_status(reason)));
    while (ranks->is_nccl_busy) QN_TRY(qn_ranks_agree(ranks, QN_OK));
    return QN_OK;
}

qn_status qn_ranks_start_reducing(qn_ranks *ranks, qn_mem values, size_t count, qn_reduction how) {
    if (ranks->nccl) {
        QN_TRY(vote(ranks, QN_OK, TO_REDUCE, count));
        /* No rank may go on to wait for its device until all have queued their parts. */
        return finish_nccl_call(ranks, ranks->nccl_module->reduce(ranks->nccl, values, count, how));
    }
    QN_TRY(qn_reserve(&ranks->staging, &ranks->staging_capacity, count, sizeof(float)));
    QN_TRY(reduce(ranks, qn_mem_download(ranks->staging, values, count * sizeof(float)), ranks->staging, count, how));
    return qn_mem_upload(values, ranks->staging, count * sizeof(float));
}

qn_status qn_ranks_await_reductions(qn_ranks *ranks) {
    return ranks->nccl ? nccl_status(ranks->nccl_module->await(ranks->nccl)) : QN_OK;
}

static qn_status spread_result(json_t **result, qn_ranks *ranks) {
    const bool is_first = ranks->place.rank == 0;
    size_t size = is_first ? json_dumpb(*result, NULL, 0, JSON_ENCODE_ANY) : 0;
    QN_TRY(broadcast(ranks, is_first && !size ? qn_fail_no_memory() : QN_OK, &size, sizeof size));
    char *text = qn_alloc(size, 1);
    qn_status status = text ? QN_OK : QN_ERR_NO_MEMORY;
    if (text && is_first && json_dumpb(*result, text, size, JSON_ENCODE_ANY) != size) status = qn_fail_no_memory();
    status = broadcast(ranks, status, text, size);
    if (status == QN_OK && !is_first) status = qn_json_give(result, json_loadb(text, size, JSON_DECODE_ANY, NULL));
    qn_free(text);
    return status;
}

qn_status qn_ranks_delegate(json_t **out, qn_ranks *ranks, qn_status (*work)(json_t **out, void *state), void *state) {
    if (!is_in_job(ranks)) return work(out, state);
    ranks->has_job = false;
    const qn_status status = ranks->place.rank == 0 ? work(out, state) : QN_OK;
    ranks->has_job = true;
    QN_TRY(qn_ranks_agree(ranks, status));
    return out ? spread_result(out, ranks) : QN_OK;
}

void qn_ranks_begin_job(qn_ranks *ranks) {
    if (!ranks) return;
    ranks->has_job = true;
    ranks->job_has_ended = false;
}

/* Only rank 0's notes reach the user. */
static qn_status tell_of_fallbacks(qn_ranks *ranks) {
    int64_t others = ranks->place.rank ? ranks->device->fallbacks - ranks->fallbacks_told : 0;
    ranks->fallbacks_told = ranks->device->fallbacks;
    QN_TRY(qn_ranks_reduce(ranks, &others, 1, QN_SUM_I64));
    if (others) qn_device_note(ranks->device, "ranks other than 0 gave up a fast path %lld time(s)", (long long)others);
    return QN_OK;
}

qn_status qn_ranks_end_job(qn_ranks *ranks, qn_status status) {
    if (!ranks) return status;
    if (status == QN_OK) status = tell_of_fallbacks(ranks);
    status = vote(ranks, status, TO_END_JOB, 0);
    ranks->has_job = false;
    return status;
}

/* A module is never unloaded. The caller frees its state. */
static qn_status load_module(const void **out, void *state, const char *file, const char *symbol) {
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s%s", qn_module_folder(), file);
    void *handle = qn_module_folder()[0] ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!handle) return qn_fail(QN_ERR_DEVICE, "%s", qn_module_folder()[0] ? dlerror() : "its folder is unknown");
    const qn_module_header *header = *out = dlsym(handle, symbol);
    if (!header || strcmp(header->interface, QN_RANKS_INTERFACE) != 0)
        return qn_fail(QN_ERR_DEVICE, "%s was not built for quench %s", path, QN_RANKS_INTERFACE);
    void *block = qn_alloc(header->state_bytes, 1);
    memcpy(state, &block, sizeof block);
    return block ? QN_OK : QN_ERR_NO_MEMORY;
}

static qn_status start_mpi(qn_ranks *ranks, long launched) {
    const void *module = NULL;
    ranks->is_broken = true;
    const qn_status status = load_module(&module, &ranks->mpi, "quench-mpi.so", QN_MPI_SYMBOL);
    if (status != QN_OK)
        return qn_fail_in(status, "started as one of %ld ranks, but the MPI module cannot be loaded", launched);
    ranks->mpi_module = module;
    QN_TRY(mpi_status(ranks, ranks->mpi_module->join(ranks->mpi, &ranks->place)));
    if (ranks->place.count != launched)
        return qn_fail(QN_ERR_SYSTEM,
                       "started as one of %ld ranks, but MPI finds %d: the launcher is not of the MPI "
                       "that quench was built with",
                       launched, ranks->place.count);
    ranks->is_broken = false;
    return QN_OK;
}

static qn_status start_nccl(qn_ranks *ranks) {
    const void *module = NULL;
    qn_nccl *nccl = NULL;
    qn_nccl_id id = {{0}};
    qn_status status = load_module(&module, &nccl, "quench-nccl.so", QN_NCCL_SYMBOL);
    if (status != QN_OK) return qn_fail_in(status, "ranks on cuda need the NCCL module");
    ranks->nccl_module = module;
    if (ranks->place.rank == 0) status = nccl_status(ranks->nccl_module->make_id(&id));
    status = broadcast(ranks, status, &id, sizeof id);
    if (status != QN_OK) {
        qn_free(nccl);
        return status;
    }
    ranks->nccl = nccl;
    return finish_nccl_call(ranks, ranks->nccl_module->join(nccl, ranks->device->session, &id, ranks->place));
}

/* A scheduler may show each rank only its own GPU, so the numbers wrap around. */
static qn_status open_own_device(qn_ranks *ranks, const char *name, const qn_device_config *config) {
    const qn_backend *const numbered[] = {&qn_backend_cuda, &qn_backend_opencl};
    const bool chooses = strcmp(name, "auto") == 0;
    for (int i = 0, count = 0; i < QN_COUNTOF(numbered); i++) {
        char own[sizeof ranks->device->name];
        if (!chooses && strcmp(name, numbered[i]->name) != 0) continue;
        if (numbered[i]->count(&count) != QN_OK || count == 0) continue;
        snprintf(own, sizeof own, "%s:%d", numbered[i]->name, ranks->place.local_rank % count);
        QN_TRY(qn_device_open(&ranks->device, own, config));
        if (!chooses || ranks->device->is_gpu) return QN_OK;
        qn_device_close(ranks->device);
        ranks->device = NULL;
    }
    return qn_device_open(&ranks->device, name, config);
}

static qn_status open_devices(qn_ranks *ranks, const char *name, const qn_device_config *config) {
    QN_TRY(open_own_device(ranks, name, config));
    uint32_t backend = 0;
    while (strncmp(ranks->device->name, qn_backends[backend]->name, strlen(qn_backends[backend]->name)) != 0) backend++;
    QN_TRY(qn_ranks_check_same(ranks, backend));
    return qn_backends[backend] == &qn_backend_cuda ? start_nccl(ranks) : QN_OK;
}

qn_status qn_ranks_join(qn_ranks **out, qn_device **device, const char *name, const qn_device_config *config) {
    const long launched = qn_launch_of_process().count;
    *out = NULL;
    if (launched <= 1) return qn_device_open(device, name, config);
    qn_ranks *ranks = qn_alloc(1, sizeof *ranks);
    if (!ranks) return QN_ERR_NO_MEMORY;
    qn_status status = start_mpi(ranks, launched);
    if (status == QN_OK) {
        qn_ranks_begin_job(ranks);
        status = qn_ranks_end_job(ranks, open_devices(ranks, name, config));
    }
    qn_device *opened = ranks->device;
    if (status != QN_OK) {
        qn_ranks_leave(ranks);
        qn_device_close(opened);
        return status;
    }
    *out = ranks;
    *device = opened;
    return QN_OK;
}

void qn_ranks_leave(qn_ranks *ranks) {
    if (!ranks) return;
    if (!ranks->is_broken && !ranks->is_deserted) (void)count_votes(ranks, QN_OK, TO_LEAVE);
    if (ranks->nccl) ranks->nccl_module->abandon(ranks->nccl);
    if (!ranks->is_broken) ranks->mpi_module->leave(ranks->mpi);
    qn_free(ranks->nccl);
    qn_free(ranks->mpi);
    qn_free(ranks->staging);
    qn_free(ranks);
}
