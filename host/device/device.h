/* The device interface: memory, and one in-order queue of kernel launches. A back end sees device/ and base/, and never
 * the graph. */
#ifndef QN_DEVICE_DEVICE_H
#define QN_DEVICE_DEVICE_H

#include "base/team.h"
#include "device/kernels.h"

/* Buffers start at a multiple of this, and so does each tensor that a plan places in one. */
enum { QN_DEVICE_ALIGNMENT = 256 };

typedef struct qn_device qn_device;

typedef struct qn_buffer {
    qn_device *device;
    size_t bytes;
    void *handle; /* the back end's own: a host address on ref and cpu */
} qn_buffer;

/* A place in device memory. Without a buffer it is an argument left out. */
typedef struct qn_mem {
    qn_buffer *buffer;
    size_t offset; /* in bytes */
} qn_mem;

/* What the operands of a float product may be rounded to, where `bf16_backward` is set. Sums stay in float. */
typedef enum qn_precision { QN_PRECISION_FLOAT, QN_PRECISION_TF32, QN_PRECISION_BF16 } qn_precision;

/* One kernel with its parameters and arguments: prepared once, launched many times, then discarded. */
typedef struct qn_call {
    qn_kernel kernel;
    qn_params params;
    qn_mem arg[QN_MAX_ARGS];
    /* Bit i: argument i keeps the contents it has at the first launch, so the back end may pack it once. */
    uint32_t constant_args;
    /* Bit i: no later call of a sequence, and nothing after it, reads what argument i now holds. */
    uint32_t spent_args;
    qn_precision precision; /* the gradients of conv may always take bf16 */
    /* Set by prepare. */
    size_t workspace_bytes;
    void *state;
} qn_call;

/* Prepared calls that always run together and in order. A device may merge, fuse and reorder them, so long as every
 * argument that is not marked in spent_args ends up as it would call by call. */
typedef struct qn_sequence {
    const qn_call **calls;
    size_t count;
    qn_mem workspace; /* enough for any one of them */
    /* Set by record. Only GPUs count bytes_moved, which adds up the whole size of each array that a launch touches. */
    size_t launches, bytes_moved;
    void *state;
} qn_sequence;

typedef struct qn_device_ops {
    void (*destroy)(qn_device *device);
    /* Sets buffer->handle to buffer->bytes (never 0) of uninitialized memory. */
    qn_status (*allocate)(qn_device *device, qn_buffer *buffer);
    /* Safe while queued work still uses the buffer. */
    void (*release)(qn_device *device, qn_buffer *buffer);
    /* Queued in order. `host` may be reused on return, and the call does not wait for earlier launches. */
    qn_status (*upload)(qn_device *device, qn_mem to, const void *host, size_t bytes);
    /* Waits for the queue. */
    qn_status (*download)(qn_device *device, void *host, qn_mem from, size_t bytes);
    qn_status (*finish)(qn_device *device);
    /* May allocate, compile and wait. The arguments are bound, but hold nothing yet and must not be touched. The call
     * does not move in memory afterwards. On failure there is nothing to discard. */
    qn_status (*prepare)(qn_device *device, qn_call *call);
    /* Never allocates or waits, unless a GPU runs a plain form. `workspace` is aligned scratch memory that all calls
     * share. */
    qn_status (*launch)(qn_device *device, const qn_call *call, qn_mem workspace);
    void (*discard)(qn_device *device, qn_call *call);
    /* A back end has all three of these or none. They are to a sequence what the last three are to a call, except that
     * constant arguments already hold their contents. */
    qn_status (*record)(qn_device *device, qn_sequence *sequence);
    qn_status (*replay)(qn_device *device, const qn_sequence *sequence);
    void (*forget)(qn_device *device, qn_sequence *sequence);
    /* Only a back end whose memory is not the host's has these. The first two are as qn_mem_stage and qn_mem_send. */
    qn_status (*stage)(qn_device *device, void **host, size_t bytes);
    qn_status (*send)(qn_device *device, qn_mem to, size_t bytes);
    qn_status (*free_memory)(qn_device *device, size_t *bytes);
} qn_device_ops;

typedef void qn_note_fn(const char *message, void *user);

typedef struct qn_device_config {
    int threads;      /* 0 takes every core that the process may use */
    qn_note_fn *note; /* told what the user should know, such as a fast path that was given up; may be NULL */
    void *note_user;
    /* Products may round their operands, as far as their qn_precision allows. Read by prepare and record. */
    bool bf16_backward;
    double resident_share; /* of its free memory, in which data sets may stay */
} qn_device_config;

/* A back end's device struct starts with this one. Its open function fills in the first group. */
struct qn_device {
    const qn_device_ops *ops;
    char description[160];   /* the hardware, in words */
    size_t max_buffer_bytes; /* the most that one buffer can hold */
    bool is_gpu;
    bool is_simulated;        /* software that imitates a device: its timings mean nothing */
    bool separate_buffers;    /* give each tensor its own buffer, so that a checker sees overruns */
    bool has_launcher;        /* gpu/ drives it: it fuses residuals into layers, and takes memory of its own */
    bool merges_calls;        /* a sequence runs small calls of many layers as one, unless they reuse memory */
    bool has_bf16;            /* it makes use of bf16_backward */
    bool rounds_beside_codes; /* but only in the gradients for weights whose layer reads codes */
    /* Whether it has code of its own for a kernel. If not, it runs the plain form. A GPU does that on the host, between
     * copies, and so leaves a note and counts a fallback. */
    bool has_fast_form[QN_KERNEL_COUNT];
    struct qn_gpu_session *session; /* a GPU driver's own state, for a collective library to queue work in */

    char name[24]; /* "cpu", "cuda:0" */
    qn_device_config config;
    size_t bytes_in_use, peak_bytes;
    qn_team *team; /* its own; a GPU has none until a batch is large enough to need one */
    /* Data sets that stay on it (session/resident.h). They only save time, so whatever lacks room evicts them. */
    struct qn_resident *residents;
    size_t resident_bytes; /* among those in use */
    void (*evict_residents)(qn_device *device);
    int fallbacks; /* how often a fast path was refused, failed its self-check, or on a GPU was missing */
};

/* A back end declares a fast form for every kernel with this, and defines those that it has. The address of any other
 * is NULL. */
#define QN_IF_DEFINED __attribute__((weak, visibility("hidden")))

typedef struct qn_backend {
    const char *name;
    /* Fails, with the reason, where there is no device. */
    qn_status (*count)(int *count);
    qn_status (*open)(qn_device **out, int index, const qn_device_config *config);
} qn_backend;

/* Each exists in every build; one that was left out says so from `count`. */
extern const qn_backend qn_backend_ref, qn_backend_cpu, qn_backend_opencl, qn_backend_cuda;
/* In order of preference; ends with NULL. */
extern const qn_backend *const qn_backends[];

/* `name` is auto, cuda[:N], opencl[:N], cpu or ref. Only auto chooses: CUDA, else an OpenCL GPU, else cpu.
 * `config` may be NULL. */
qn_status qn_device_open(qn_device **out, const char *name, const qn_device_config *config);
void qn_device_close(qn_device *device);
void qn_device_note(const qn_device *device, const char *format, ...) QN_PRINTF(2);

static inline void qn_device_evict_residents(qn_device *device) {
    if (device->evict_residents) device->evict_residents(device);
}

/* How many of the calls come before the first for which the device has no fast form. */
size_t qn_count_fast_calls(const qn_device *device, const qn_call *const *calls, size_t count);

qn_status qn_buffer_create(qn_buffer **out, qn_device *device, size_t bytes);
void qn_buffer_destroy(qn_buffer *buffer);
/* These check bounds, and accept 0 bytes. */
qn_status qn_mem_upload(qn_mem to, const void *host, size_t bytes);
qn_status qn_mem_download(void *host, qn_mem from, size_t bytes);
/* An upload without its copy on the host: the first gives memory to fill, from any threads, and the second queues what
 * it then holds. No other upload may come between them. Without the second, what `to` holds is unspecified. */
qn_status qn_mem_stage(void **host, qn_mem to, size_t bytes);
qn_status qn_mem_send(qn_mem to, size_t bytes);

/* For back ends whose memory is the host's: the address, or NULL for an argument left out. */
static inline void *qn_mem_address(qn_mem mem) { return mem.buffer ? (char *)mem.buffer->handle + mem.offset : NULL; }

static inline qn_arguments qn_call_addresses(const qn_call *call) {
    qn_arguments arguments;
    for (int i = 0; i < QN_MAX_ARGS; i++) arguments.slot[i] = qn_mem_address(call->arg[i]);
    return arguments;
}

/* The memory operations of those back ends. */
qn_status qn_host_allocate(qn_device *device, qn_buffer *buffer);
void qn_host_release(qn_device *device, qn_buffer *buffer);
qn_status qn_host_upload(qn_device *device, qn_mem to, const void *host, size_t bytes);
qn_status qn_host_download(qn_device *device, void *host, qn_mem from, size_t bytes);
qn_status qn_host_finish(qn_device *device);

#endif
