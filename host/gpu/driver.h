/* What a GPU back end gives the launcher: memory, one in-order queue, the entry points of gpu/kernels/, and a
 * vendor's GEMM. A driver lives in a module that is loaded at run time, so the library starts without its vendor. */
#ifndef QN_GPU_DRIVER_H
#define QN_GPU_DRIVER_H

#include "device/device.h"
#include "device/modules.h"
#include "gpu/kernels/merged.h"
#include "gpu/kernels/tensor_entries.h"

/* With any change to this file, raise the number in QN_GPU_INTERFACE. */
#define QN_GPU_MODULE_SYMBOL "quench_gpu_module"

/* Every driver has the first QN_PORTABLE_ENTRY_COUNT. */
#define QN_ALL_ENTRIES(X) QN_ENTRIES(X) QN_CUDA_ENTRIES(X) QN_TENSOR_ENTRIES(X)

typedef enum qn_entry {
#define QN_ENTRY_ID(name) QN_ENTRY_##name,
    QN_ALL_ENTRIES(QN_ENTRY_ID)
#undef QN_ENTRY_ID
        QN_ENTRY_COUNT
} qn_entry;

enum { QN_PORTABLE_ENTRY_COUNT = QN_ENTRY_merged, QN_FIRST_TENSOR_ENTRY = QN_ENTRY_qconv_tensor_64 };

/* An entry point takes `places` places in memory, then one struct by value. */
typedef struct qn_entry_info {
    qn_entry id;
    const char *symbol;
    int places;
    size_t params_bytes, local_bytes;
    const char *uses; /* for each place, 'r' if it is only read, and else 'w' */
} qn_entry_info;

/* Together they fit the 1024 bytes of arguments that every OpenCL device takes. */
enum { QN_MAX_PLACES = 20, QN_MAX_PARAMS_BYTES = 704 };

typedef struct qn_gpu_launch {
    const qn_entry_info *entry;
    qn_index groups, layers; /* only `merged` has more than one layer */
    size_t local_bytes;      /* how much of its local memory a tensor entry needs for this launch */
    qn_mem place[QN_MAX_PLACES];
    _Alignas(8) unsigned char params[QN_MAX_PARAMS_BYTES];
} qn_gpu_launch;

/* Of a and b. Those of TF32 are floats in memory. Only a driver with tensor cores has the last two. */
typedef enum qn_gemm_type { QN_GEMM_FLOAT, QN_GEMM_INT8, QN_GEMM_TF32, QN_GEMM_BF16 } qn_gemm_type;

/* c[m, n] = alpha * a b, plus c if `accumulate`; dense and row-major, with transposes as in qn_gemm_params. c is float.
 * With int8: a and b are signed bytes, c is int32, only b is transposed, alpha is 1, n and k are multiples of 16, and
 * every operand starts at a multiple of 256 bytes. */
typedef struct qn_gpu_gemm {
    qn_gemm_params shape;
    qn_gemm_type type;
    bool accumulate;
    qn_mem a, b, c;
    qn_mem factor;        /* with bf16, a float that may take the place of alpha, unless it accumulates */
    int later_products;   /* of floats, with `library_convolves`: each on the three matrices that follow in memory */
    qn_buffer *temporary; /* of gemm_temporary_bytes, unless that is 0 */
} qn_gpu_gemm;

/* What multiplies in a convolution, from the slowest. A device that has one has those before it too. */
typedef enum qn_gpu_path { QN_PATH_PORTABLE, QN_PATH_DOT, QN_PATH_MMA, QN_PATH_WGMMA } qn_gpu_path;

typedef struct qn_gpu_traits {
    char description[160];
    size_t max_buffer_bytes;
    bool is_gpu, is_simulated, separate_buffers;
    qn_gpu_path best_path;
    qn_index max_groups;                          /* enough to fill the device */
    size_t processors, local_bytes_per_processor; /* with tensor cores */
    const char *library;                          /* whose GEMM it is, or NULL for none */
    bool library_convolves;                       /* it also takes int8, and is worth unfolding images for */
    size_t library_buffer_bytes;                  /* it cannot address operands in a larger buffer */
} qn_gpu_traits;

/* Host memory that the device copies from, and a marker in the queue after its latest copy. */
typedef struct qn_gpu_staging {
    void *bytes, *marker;
    qn_buffer *relay; /* as much device memory, if `relay` has needed it */
} qn_gpu_staging;

/* One open device. It may pass from thread to thread. */
typedef struct qn_gpu_session qn_gpu_session;

typedef struct qn_gpu_driver {
    qn_status (*count)(int *count);
    qn_status (*open)(qn_gpu_session **out, qn_gpu_traits *traits, int index);
    void (*close)(qn_gpu_session *session);

    /* As in qn_device_ops. */
    qn_status (*allocate)(qn_gpu_session *session, qn_buffer *buffer);
    void (*release)(qn_gpu_session *session, qn_buffer *buffer);
    qn_status (*download)(qn_gpu_session *session, void *host, qn_mem from, size_t bytes);
    qn_status (*finish)(qn_gpu_session *session);
    qn_status (*free_memory)(qn_gpu_session *session, size_t *bytes); /* may be NULL */

    qn_status (*create_staging)(qn_gpu_session *session, qn_gpu_staging *staging, size_t bytes);
    /* The queue must have finished. */
    void (*destroy_staging)(qn_gpu_session *session, qn_gpu_staging *staging);
    /* Queues a copy from `offset` in the staging memory, and moves the marker after it. */
    qn_status (*upload)(qn_gpu_session *session, qn_mem to, qn_gpu_staging *staging, size_t offset, size_t bytes);
    /* May be NULL. The same, by way of that offset in the relay, which is filled while earlier launches run. */
    qn_status (*relay)(qn_gpu_session *session, qn_mem to, qn_gpu_staging *staging, size_t offset, size_t bytes);
    /* Tells whether the queue has passed the marker, after waiting for that if asked to. */
    qn_status (*poll_staging)(qn_gpu_session *session, bool *passed, const qn_gpu_staging *staging, bool wait);

    /* Readies an entry point for `enqueue`. May compile, and may be repeated. */
    qn_status (*load)(qn_gpu_session *session, const qn_entry_info *entry);
    qn_status (*enqueue)(qn_gpu_session *session, const qn_gpu_launch *launch);

    /* NULL without QN_CUDA_ENTRIES. What a kernel sees a place as; 0 for one left out. */
    qn_u64 (*address)(qn_mem mem);

    /* May all be NULL. Between the first two, launches and GEMMs go into a graph instead of the queue. The second is
     * told how those went, and makes no graph if they failed. */
    qn_status (*begin_graph)(qn_gpu_session *session);
    qn_status (*end_graph)(qn_gpu_session *session, void **graph, qn_status so_far);
    qn_status (*launch_graph)(qn_gpu_session *session, void *graph);
    void (*destroy_graph)(qn_gpu_session *session, void *graph);

    /* May be NULL. These two fail with the library's own reason where it refuses. */
    qn_status (*gemm_temporary_bytes)(qn_gpu_session *session, size_t *bytes, const qn_gpu_gemm *gemm);
    qn_status (*gemm)(qn_gpu_session *session, const qn_gpu_gemm *gemm);
} qn_gpu_driver;

/* What a module borrows from the library, whose symbols are hidden from it. */
typedef struct qn_gpu_services {
    void (*set_error)(const char *format, ...);
    void *(*alloc)(size_t count, size_t item_size);
    void *(*alloc_aligned)(size_t bytes, size_t alignment);
    void (*free)(void *block);
} qn_gpu_services;

/* A module's one symbol, whose type never changes. Returns the module's QN_GPU_INTERFACE, and sets *driver only if
 * that equals `interface`. */
typedef const char *qn_gpu_module_fn(const qn_gpu_driver **driver, const char *interface,
                                     const qn_gpu_services *services);

#endif
