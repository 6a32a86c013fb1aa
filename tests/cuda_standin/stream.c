/* Streams and events. Work runs as late as CUDA allows: only when something waits for it. */
#include <stdlib.h>
#include <string.h>

#include "standin.h"

typedef struct work {
    struct work *next;
    void (*run)(void *data);
    _Alignas(max_align_t) unsigned char data[];
} work;

struct CUstream_st {
    work *first, *last;
    long queued, finished;
    int references; /* its creator's, and one for each event last recorded in it */
};

struct CUevent_st {
    CUstream stream;
    long place;
};

/* Created streams do not wait for this one, so work sent here by mistake never runs. */
static struct CUstream_st default_stream = {.references = 1};

static CUstream or_default(CUstream stream) { return stream ? stream : &default_stream; }

static void let_go(CUstream stream) {
    if (stream && stream != &default_stream && --stream->references == 0) free(stream);
}

CUresult standin_enqueue(CUstream stream, void (*run)(void *data), const void *data, size_t bytes) {
    stream = or_default(stream);
    work *w = malloc(sizeof *w + bytes);
    if (!w) return CUDA_ERROR_OUT_OF_MEMORY;
    w->next = NULL;
    w->run = run;
    memcpy(w->data, data, bytes);
    *(stream->first ? &stream->last->next : &stream->first) = w;
    stream->last = w;
    stream->queued++;
    return CUDA_SUCCESS;
}

static CUresult run_until(CUstream stream, long place) {
    standin_counters.waits++;
    for (; stream->finished < place; stream->finished++) {
        work *w = stream->first;
        stream->first = w->next;
        if (!standin_has_faulted()) w->run(w->data);
        free(w);
    }
    return standin_check_context();
}

CUresult standin_drain(CUstream stream) { return run_until(or_default(stream), or_default(stream)->queued); }

CUresult cuStreamCreate(CUstream *stream, unsigned int flags) {
    STANDIN_ENTER();
    if (flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_NOT_SUPPORTED;
    *stream = calloc(1, sizeof **stream);
    if (!*stream) return CUDA_ERROR_OUT_OF_MEMORY;
    (*stream)->references = 1;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    STANDIN_ENTER();
    return standin_drain(stream);
}

CUresult cuStreamDestroy(CUstream stream) {
    STANDIN_ENTER();
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    standin_drain(stream);
    let_go(stream);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned int flags) {
    STANDIN_ENTER();
    /* The stand-in is never timed. */
    if (flags != CU_EVENT_DISABLE_TIMING) return CUDA_ERROR_NOT_SUPPORTED;
    *event = calloc(1, sizeof **event);
    return *event ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    STANDIN_ENTER();
    stream = or_default(stream);
    stream->references++;
    const struct CUevent_st earlier = *event;
    *event = (struct CUevent_st){stream, stream->queued};
    let_go(earlier.stream);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    STANDIN_ENTER();
    return event->stream && event->stream->finished < event->place ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    STANDIN_ENTER();
    return event->stream ? run_until(event->stream, event->place) : CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    STANDIN_ENTER();
    let_go(event->stream);
    free(event);
    return CUDA_SUCCESS;
}
