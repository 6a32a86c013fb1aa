/* Streams, events and graphs. Work runs as late as CUDA allows: only when something waits for it. */
#include <stdlib.h>
#include <string.h>

#include "standin.h"

typedef struct work {
    struct work *next;
    void (*run)(void *data);
    size_t bytes;
    _Alignas(max_align_t) unsigned char data[];
} work;

typedef struct work_list {
    work *first, *last;
} work_list;

struct CUgraph_st {
    work_list work;
    bool is_spoiled;
};

struct CUgraphExec_st {
    work_list work;
};

struct CUstream_st {
    work_list work;
    CUgraph capture; /* takes the work instead, if there is one */
    long queued, finished;
    bool was_awaited;
    int references; /* its creator's, and one for each event last recorded in it */
};

struct CUevent_st {
    CUstream stream;
    long place;
};

/* Created streams do not wait for this one, so work sent here by mistake never runs. */
static struct CUstream_st default_stream = {.references = 1};

static _Thread_local CUgraph own_capture;

static CUstream or_default(CUstream stream) { return stream ? stream : &default_stream; }

static void let_go(CUstream stream) {
    if (stream && stream != &default_stream && --stream->references == 0) free(stream);
}

static CUresult append(work_list *list, void (*run)(void *data), const void *data, size_t bytes) {
    work *w = malloc(sizeof *w + bytes);
    if (!w) return CUDA_ERROR_OUT_OF_MEMORY;
    *w = (work){NULL, run, bytes};
    memcpy(w->data, data, bytes);
    *(list->first ? &list->last->next : &list->first) = w;
    list->last = w;
    return CUDA_SUCCESS;
}

static void drop_first(work_list *list) {
    work *w = list->first;
    list->first = w->next;
    free(w);
}

CUresult standin_enqueue(CUstream stream, void (*run)(void *data), const void *data, size_t bytes) {
    stream = or_default(stream);
    const CUresult result = append(stream->capture ? &stream->capture->work : &stream->work, run, data, bytes);
    stream->queued += result == CUDA_SUCCESS && !stream->capture;
    return result;
}

CUresult standin_check_no_capture(void) {
    if (!own_capture) return CUDA_SUCCESS;
    own_capture->is_spoiled = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

static void advance(CUstream stream, long place) {
    for (; stream->finished < place; stream->finished++) {
        if (!standin_has_faulted()) stream->work.first->run(stream->work.first->data);
        drop_first(&stream->work);
    }
}

static CUresult run_until(CUstream stream, long place) {
    if (standin_check_no_capture() != CUDA_SUCCESS) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    standin_counters.waits++;
    advance(stream, place);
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

CUresult cuCtxGetStreamPriorityRange(int *lowest, int *highest) {
    STANDIN_ENTER();
    *lowest = 0;
    *highest = -1;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned int flags, int priority) {
    (void)priority;
    return cuStreamCreate(stream, flags);
}

bool standin_was_awaited(CUstream stream) {
    const bool was_awaited = or_default(stream)->was_awaited;
    or_default(stream)->was_awaited = false;
    return was_awaited;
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

static void catch_up(void *data) {
    const struct CUevent_st *awaited = data;
    advance(awaited->stream, awaited->place);
    let_go(awaited->stream);
}

/* It is the event's latest record that is waited for, not a later one. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned int flags) {
    STANDIN_ENTER();
    if (flags != 0 || or_default(stream)->capture) return CUDA_ERROR_NOT_SUPPORTED;
    if (!event->stream || event->stream == or_default(stream)) return CUDA_SUCCESS;
    const CUresult result = standin_enqueue(stream, catch_up, event, sizeof *event);
    event->stream->was_awaited = true;
    event->stream->references += result == CUDA_SUCCESS;
    return result;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    STANDIN_ENTER();
    if (!stream || standin_fault_is("no-graphs")) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    if (mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL || own_capture) return CUDA_ERROR_NOT_SUPPORTED;
    own_capture = stream->capture = calloc(1, sizeof *stream->capture);
    return own_capture ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    STANDIN_ENTER();
    if (!stream || !stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    if (stream->capture != own_capture) return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    *graph = own_capture;
    own_capture = stream->capture = NULL;
    if (!(*graph)->is_spoiled) return CUDA_SUCCESS;
    cuGraphDestroy(*graph);
    *graph = NULL;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphDestroy(CUgraph graph) {
    while (graph->work.first) drop_first(&graph->work);
    free(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    STANDIN_ENTER();
    if (flags != 0) return CUDA_ERROR_NOT_SUPPORTED;
    standin_counters.allocations++;
    CUgraphExec copy = calloc(1, sizeof *copy);
    CUresult result = copy ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    for (const work *w = graph->work.first; w && result == CUDA_SUCCESS; w = w->next)
        result = append(&copy->work, w->run, w->data, w->bytes);
    if (result == CUDA_SUCCESS)
        *executable = copy;
    else if (copy)
        cuGraphExecDestroy(copy);
    return result;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    STANDIN_ENTER();
    standin_counters.graph_launches++;
    or_default(stream)->was_awaited = true;
    CUresult result = CUDA_SUCCESS;
    for (const work *w = executable->work.first; w && result == CUDA_SUCCESS; w = w->next)
        result = standin_enqueue(stream, w->run, w->data, w->bytes);
    return result;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    while (executable->work.first) drop_first(&executable->work);
    free(executable);
    return CUDA_SUCCESS;
}
