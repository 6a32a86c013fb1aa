#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for madvise, mremap and fallocate */
#include "base/spill.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/parse.h"
#include "base/scratch.h"
#include "base/seekable.h"

/* A block that could not be spilled stays in the middle state, and is not tried again. */
typedef enum block_state { IN_MEMORY, TRIED, SPILLED } block_state;

typedef struct spillable {
    char *start;
    size_t bytes; /* whole pages */
    block_state state;
    struct spillable *next;
} spillable;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static spillable *blocks;
static atomic_size_t spilled_bytes;
static atomic_int readers;

static size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

qn_status qn_is_large_model(bool *out, double weights) {
    const char *text = getenv("QUENCH_LARGE_MODEL");
    int64_t least = QN_LARGE_MODEL_WEIGHTS;
    const char *end = text && text[0] ? qn_parse_int(&least, text) : "";
    *out = weights >= (double)least;
    if (end && !*end && least >= 0) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "QUENCH_LARGE_MODEL: '%s' is not a number of weights", text);
}

void qn_spill_begin(void) { readers++; }

void qn_spill_end(void) { readers--; }

void *qn_spillable_alloc(size_t bytes) {
    if (bytes < QN_LEAST_SPILLED_BYTES || (readers == 0 && spilled_bytes == 0)) return NULL;
    bytes = qn_round_up(bytes, page_bytes());
    spillable *block = qn_alloc(1, sizeof *block);
    char *start = block ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (start == MAP_FAILED) {
        qn_free(block);
        return NULL;
    }
    madvise(start, bytes, MADV_HUGEPAGE);
    pthread_mutex_lock(&lock);
    *block = (spillable){start, bytes, IN_MEMORY, blocks};
    blocks = block;
    pthread_mutex_unlock(&lock);
    return start;
}

/* The caller holds the lock. The link is to NULL if there is no such block. */
static spillable **link_to(const void *start) {
    spillable **link = &blocks;
    while (*link && (*link)->start != start) link = &(*link)->next;
    return link;
}

void qn_spillable_free(void *start) {
    pthread_mutex_lock(&lock);
    spillable **link = link_to(start), *block = *link;
    if (block) *link = block->next;
    pthread_mutex_unlock(&lock);
    if (!block) return;
    if (block->state == SPILLED) spilled_bytes -= block->bytes;
    munmap(block->start, block->bytes);
    qn_free(block);
}

/* Spilling takes at most half of the free space, so that the job's results still fit. Writing past the limit on a
 * file's size would raise a signal. */
static bool has_room(size_t bytes) {
    struct statvfs disk;
    struct rlimit limit;
    if (statvfs(qn_scratch_root(), &disk) != 0 || getrlimit(RLIMIT_FSIZE, &limit) != 0) return false;
    return bytes <= limit.rlim_cur && spilled_bytes + 2 * bytes <= (uint64_t)disk.f_bavail * disk.f_frsize;
}

/* The disk's space is taken here, where a failure is a status, and not by a later store, where it would be a signal. */
static bool fill_file(const qn_seekable *file, const spillable *block) {
    const bool is_blank = block->start[0] == 0 && memcmp(block->start, block->start + 1, block->bytes - 1) == 0;
    if (is_blank && fallocate(file->file, 0, 0, (off_t)block->bytes) == 0) return true;
    return qn_seekable_write(file, block->start, block->bytes, 0) == QN_OK;
}

/* The mapping keeps the file, which needs no descriptor then, and goes with it. */
static bool move_to_file(const spillable *block) {
    qn_seekable file = {0};
    void *mapped = MAP_FAILED;
    if (has_room(block->bytes) && qn_seekable_open_scratch(&file, block->bytes) == QN_OK && fill_file(&file, block))
        mapped = mmap(NULL, block->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.file, 0);
    qn_seekable_close(&file);
    if (mapped == MAP_FAILED) return false;
    if (mremap(mapped, block->bytes, block->bytes, MREMAP_MAYMOVE | MREMAP_FIXED, block->start) != MAP_FAILED)
        return true;
    munmap(mapped, block->bytes);
    return false;
}

void qn_spill(const void *start, size_t bytes) {
    if (bytes < QN_LEAST_SPILLED_BYTES) return;
    pthread_mutex_lock(&lock);
    spillable *block = *link_to(start);
    const bool is_new = block && block->state == IN_MEMORY;
    if (is_new) block->state = TRIED;
    pthread_mutex_unlock(&lock);
    if (!is_new || !move_to_file(block)) return;
    pthread_mutex_lock(&lock);
    block->state = SPILLED;
    spilled_bytes += block->bytes;
    pthread_mutex_unlock(&lock);
    qn_evict_all();
}

bool qn_is_spilled(const void *start, size_t bytes) {
    if (bytes < QN_LEAST_SPILLED_BYTES || spilled_bytes == 0) return false;
    pthread_mutex_lock(&lock);
    const spillable *block = *link_to(start);
    const bool is_spilled = block && block->state == SPILLED;
    pthread_mutex_unlock(&lock);
    return is_spilled;
}

void qn_evict(const void *start, size_t bytes) {
    if (qn_is_spilled(start, bytes)) madvise((void *)start, bytes, MADV_DONTNEED);
}

void qn_evict_all(void) {
    pthread_mutex_lock(&lock);
    for (const spillable *block = blocks; block; block = block->next)
        if (block->state == SPILLED) madvise(block->start, block->bytes, MADV_DONTNEED);
    pthread_mutex_unlock(&lock);
}

void qn_discard_pages(void *start, size_t bytes) {
    const size_t page = page_bytes(), head = -(uintptr_t)start % page;
    if (bytes >= head + page) madvise((char *)start + head, (bytes - head) / page * page, MADV_DONTNEED);
}
