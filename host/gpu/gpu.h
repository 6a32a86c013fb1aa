/* The device that both GPU back ends share: a vendor's driver (driver.h), and the launcher, which is the rest of this
 * folder. The launcher turns each call into launches of the entry points in kernels/. A "place" is a position in device
 * memory, a "group" is a CUDA block or an OpenCL work-group, and "the library" is the vendor's BLAS. */
#ifndef QN_GPU_GPU_H
#define QN_GPU_GPU_H

#include "gpu/driver.h"

enum { QN_STAGING_BYTES = 4 << 20, QN_MAX_STAGING = 64 };

/* Uploads fill the last block. The others wait, oldest first, for the queue to finish with them. */
typedef struct qn_gpu_uploads {
    qn_gpu_staging block[QN_MAX_STAGING];
    int count;
    size_t block_bytes, used;
} qn_gpu_uploads;

typedef struct qn_gpu {
    qn_device base;
    const qn_gpu_driver *driver;
    qn_gpu_session *session;
    qn_gpu_traits traits;
    size_t chunk_bytes;                    /* the most memory for one chunk of unfolded patches and its results */
    size_t fewest_library_weights;         /* a smaller layer is not worth the library's GEMM in int8 or bf16 */
    size_t fewest_chained;                 /* elements. Smaller calls gain more by being merged */
    qn_gpu_uploads uploads, large_uploads; /* in blocks of QN_STAGING_BYTES, and as large as qn_gpu_stage needs */
    struct qn_gpu_verdict *verdicts;       /* on the library's GEMM, by shape */
    size_t verdict_count, verdict_capacity;
    struct qn_path_verdict *path_verdicts; /* likewise on our own fast paths */
    size_t path_verdict_count, path_verdict_capacity;
    struct qn_race_result *races;
    size_t race_count, race_capacity;
    double (*clock)(void); /* in seconds; NULL where timings mean nothing */
    bool has_noted_host_call[QN_KERNEL_COUNT];
    bool reduces_rightly; /* it has passed qn_gpu_check_reductions */
} qn_gpu;

extern const qn_entry_info qn_entries[QN_ENTRY_COUNT];

qn_status qn_gpu_open(qn_device **out, const qn_gpu_driver *driver, int index);

/* Waits only when every staging block holds a copy that the device has yet to make. */
qn_status qn_gpu_upload(qn_gpu *gpu, qn_mem to, const void *host, size_t bytes);
/* As in qn_device_ops. The first waits as an upload does, and also when it is asked for more than ever before. */
qn_status qn_gpu_stage(qn_device *device, void **host, size_t bytes);
qn_status qn_gpu_send(qn_device *device, qn_mem to, size_t bytes);
/* The queue must have finished. */
void qn_gpu_release_uploads(qn_gpu *gpu);

/* Fails if the threads of a group combine their values wrongly. Once it has passed, it does nothing. */
qn_status qn_gpu_check_reductions(qn_gpu *gpu);
/* Tells whether the library computes this GEMM as the portable kernel does. The first question about a shape runs
 * both on scratch data, and leaves a note if the library refuses or differs. */
qn_status qn_gpu_check_library(bool *sound, qn_gpu *gpu, const qn_gpu_gemm *gemm);
/* The fastest path that suits the call and computes its shape as the portable kernel does, checked in the same way. */
qn_status qn_gpu_choose_path(qn_gpu_path *out, qn_gpu *gpu, const qn_call *call);
/* Turns a path on tensor cores into QN_PATH_PORTABLE where the library, which that path then calls, is faster. */
qn_status qn_gpu_race_library(qn_gpu_path *path, qn_gpu *gpu, const qn_call *call);

#endif
