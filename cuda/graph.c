/* Graphs: what is sent to the stream once, and then launched as a whole. */
#include "session.h"

/* In this mode, what other threads ask of CUDA meanwhile does not spoil the capture. */
qn_status qn_cuda_begin_graph(qn_gpu_session *session) {
    QN_TRY(qn_cuda_enter(session));
    const CUresult result = cuStreamBeginCapture(session->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    return qn_cuda_leave(qn_cuda_status(result, "starting a graph"));
}

qn_status qn_cuda_end_graph(qn_gpu_session *session, void **graph, qn_status so_far) {
    QN_TRY(qn_cuda_enter(session));
    CUgraph captured = NULL;
    CUgraphExec executable = NULL;
    CUresult result = cuStreamEndCapture(session->stream, &captured);
    if (result == CUDA_SUCCESS && so_far == QN_OK) result = cuGraphInstantiateWithFlags(&executable, captured, 0);
    if (captured) cuGraphDestroy(captured);
    if (result == CUDA_SUCCESS) *graph = executable;
    return qn_cuda_leave(so_far != QN_OK ? so_far : qn_cuda_status(result, "finishing a graph"));
}

qn_status qn_cuda_launch_graph(qn_gpu_session *session, void *graph) {
    QN_TRY(qn_cuda_enter(session));
    return qn_cuda_leave(qn_cuda_status(cuGraphLaunch(graph, session->stream), "launching a graph"));
}

void qn_cuda_destroy_graph(qn_gpu_session *session, void *graph) {
    if (qn_cuda_enter(session) != QN_OK) return;
    cuStreamSynchronize(session->stream);
    cuGraphExecDestroy(graph);
    qn_cuda_leave(QN_OK);
}
