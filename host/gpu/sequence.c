#include "gpu/sequence.h"

#include <string.h>

#include "base/memory.h"
#include "gpu/host_call.h"

static qn_status write_script(qn_script *script, size_t *workspace_bytes, const qn_sequence *sequence) {
    qn_accesses accesses = {0};
    for (size_t i = 0, lowered = 0; i < sequence->count && script->status == QN_OK; i += lowered) {
        const size_t first_step = script->step_count;
        lowered = qn_gpu_lower_fused(script, sequence->calls + i, sequence->count - i);
        *workspace_bytes = QN_MAX(*workspace_bytes, script->workspace_bytes);
        if (script->status == QN_OK)
            script->status = qn_gpu_note_accesses(&accesses, script, first_step, sequence->calls + i, lowered);
    }
    if (script->status == QN_OK) script->status = qn_gpu_reorder(script, &accesses);
    qn_free(accesses.item);
    return script->status;
}

static qn_status prepare_constants(qn_script *script) {
    qn_script once = {.gpu = script->gpu, .steps = script->steps};
    while (once.step_count < script->step_count && script->steps[once.step_count].rank == QN_RUNS_ONCE)
        once.step_count++;
    if (once.step_count == 0) return QN_OK;
    QN_TRY(qn_script_run(&once, (qn_mem){0}));
    script->step_count -= once.step_count;
    memmove(script->steps, script->steps + once.step_count, script->step_count * sizeof *script->steps);
    return QN_OK;
}

/* Without a graph, the script is run launch by launch. */
static qn_status capture(qn_recording *recording) {
    qn_gpu *gpu = recording->script.gpu;
    if (!gpu->driver->begin_graph) return QN_OK;
    qn_status status = gpu->driver->begin_graph(gpu->session);
    if (status == QN_OK)
        status = gpu->driver->end_graph(gpu->session, &recording->graph,
                                        qn_script_run(&recording->script, recording->workspace));
    if (status == QN_OK || status == QN_ERR_NO_MEMORY) return status;
    qn_device_note(&gpu->base, "cannot record a run as a graph (%s): launching its kernels one by one",
                   qn_last_error());
    gpu->base.fallbacks++;
    return QN_OK;
}

static qn_status record(qn_recording *recording, qn_sequence *sequence) {
    qn_script *script = &recording->script;
    qn_device *device = &script->gpu->base;
    size_t workspace_bytes = 0;
    QN_TRY(write_script(script, &workspace_bytes, sequence));
    recording->workspace = sequence->workspace;
    if (workspace_bytes > sequence->workspace.buffer->bytes - sequence->workspace.offset) {
        QN_TRY(qn_buffer_create(&recording->own_workspace, device, workspace_bytes));
        recording->workspace = (qn_mem){recording->own_workspace, 0};
    }
    QN_TRY(qn_script_bind_kept(&recording->kept, script));
    QN_TRY(prepare_constants(script));
    for (size_t i = 0; i < script->step_count; i++) sequence->bytes_moved += script->steps[i].bytes;
    QN_TRY(qn_gpu_merge(recording));
    sequence->launches = script->step_count;
    return capture(recording);
}

qn_status qn_gpu_record(qn_device *device, qn_sequence *sequence) {
    qn_recording *first = NULL, **link = &first;
    qn_status status = QN_OK;
    for (size_t done = 0; done < sequence->count && status == QN_OK;) {
        qn_recording *recording = *link = qn_alloc(1, sizeof *recording);
        if (!recording) {
            status = QN_ERR_NO_MEMORY;
            break;
        }
        link = &recording->next;
        recording->script = (qn_script){.gpu = (qn_gpu *)device, .keeps = true};
        qn_sequence part = {.calls = sequence->calls + done, .workspace = sequence->workspace};
        part.count = qn_count_fast_calls(device, part.calls, sequence->count - done);
        if (part.count > 0) status = record(recording, &part);
        sequence->launches += part.launches;
        sequence->bytes_moved += part.bytes_moved;
        done += part.count;
        if (done < sequence->count) recording->then_on_host = sequence->calls[done++];
    }
    sequence->state = first;
    if (status != QN_OK) qn_gpu_forget(device, sequence);
    return status;
}

qn_status qn_gpu_replay(qn_device *device, const qn_sequence *sequence) {
    const qn_gpu *gpu = (qn_gpu *)device;
    for (const qn_recording *recording = sequence->state; recording; recording = recording->next) {
        QN_TRY(recording->graph ? gpu->driver->launch_graph(gpu->session, recording->graph)
                                : qn_script_run(&recording->script, recording->workspace));
        if (recording->then_on_host) QN_TRY(qn_gpu_run_on_host(recording->then_on_host));
    }
    return QN_OK;
}

void qn_gpu_forget(qn_device *device, qn_sequence *sequence) {
    const qn_gpu *gpu = (qn_gpu *)device;
    while (sequence->state) {
        qn_recording *recording = sequence->state;
        sequence->state = recording->next;
        if (recording->graph) gpu->driver->destroy_graph(gpu->session, recording->graph);
        qn_script_clear(&recording->script);
        qn_buffer_destroy(recording->kept);
        qn_buffer_destroy(recording->table);
        qn_buffer_destroy(recording->own_workspace);
        qn_free(recording);
    }
}
