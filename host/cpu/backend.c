/* The cpu device. A launch runs to its end before it returns. */
#include <stdio.h>
#include <stdlib.h>

#include "base/cores.h"
#include "cpu/chain.h"
#include "cpu/cpu.h"

typedef struct cpu_device {
    qn_device base;
    const qn_cpu_level *level;
    int threads;
    qn_cpu_extremes extremes[];
} cpu_device;

typedef struct call_state {
    qn_pool pool;
    void *plan;
    const qn_cpu_flow *flow;
    bool can_lead;
} call_state;

typedef struct sequence_state {
    qn_pool pool;
    qn_cpu_chain *chains[]; /* that each call begins, or NULL */
} sequence_state;

#define KERNEL_ROW(id, name, member) &qn_cpu_##name,
static const qn_cpu_kernel *const kernels[QN_KERNEL_COUNT] = {QN_KERNELS(KERNEL_ROW)};

static void discard(qn_device *device, qn_call *call) {
    (void)device;
    call_state *state = call->state;
    if (state) qn_pool_release(&state->pool);
    qn_free(state);
    call->state = NULL;
}

static qn_status prepare(qn_device *device, qn_call *call) {
    const cpu_device *cpu = (const cpu_device *)device;
    call->workspace_bytes = 0;
    call->state = NULL;
    if (!device->has_fast_form[call->kernel] || !kernels[call->kernel]->prepare) return QN_OK;
    call_state *state = call->state = qn_alloc(1, sizeof *state);
    if (!state) return QN_ERR_NO_MEMORY;
    qn_cpu_setup setup = {cpu->level, cpu->threads, call, .may_round = device->has_bf16 && device->config.bf16_backward,
                          .pool = &state->pool};
    const qn_status status = kernels[call->kernel]->prepare(&setup);
    if (status != QN_OK) {
        discard(device, call);
        return qn_fail_in(status, "cpu: %s", qn_kernel_name(call->kernel));
    }
    state->plan = setup.plan;
    state->flow = setup.flow;
    state->can_lead = setup.can_lead;
    call->workspace_bytes = setup.workspace_bytes;
    return QN_OK;
}

static qn_cpu_job job_of(qn_device *device, const qn_call *call, qn_mem workspace) {
    cpu_device *cpu = (cpu_device *)device;
    const call_state *state = call->state;
    return (qn_cpu_job){
        .level = cpu->level,
        .threads = cpu->threads,
        .team = device->team,
        .params = &call->params,
        .arg = qn_call_addresses(call),
        .plan = state ? state->plan : NULL,
        .flow = state ? state->flow : NULL,
        .workspace = qn_mem_address(workspace),
        .extremes = cpu->extremes,
    };
}

static qn_status launch(qn_device *device, const qn_call *call, qn_mem workspace) {
    const qn_cpu_job job = job_of(device, call, workspace);
    if (device->has_fast_form[call->kernel])
        kernels[call->kernel]->run(&job);
    else
        qn_kernel_run_plain(call->kernel, job.params, &job.arg);
    return QN_OK;
}

static void forget(qn_device *device, qn_sequence *sequence) {
    (void)device;
    sequence_state *state = sequence->state;
    qn_pool_release(&state->pool);
    qn_free(state);
    sequence->state = NULL;
}

static qn_status plan_chain(qn_device *device, const qn_sequence *sequence, size_t first) {
    sequence_state *state = sequence->state;
    qn_cpu_link links[QN_CPU_LONGEST_CHAIN];
    const int count = (int)QN_MIN(sequence->count - first, QN_CPU_LONGEST_CHAIN);
    for (int i = 0; i < count; i++) {
        const qn_call *call = sequence->calls[first + i];
        const call_state *prepared = call->state;
        links[i] = (qn_cpu_link){call, job_of(device, call, sequence->workspace),
                                 prepared && prepared->can_lead ? kernels[call->kernel]->run : NULL};
    }
    return qn_cpu_plan_chain(&state->chains[first], &state->pool, links, count);
}

static qn_status record(qn_device *device, qn_sequence *sequence) {
    sequence_state *state = sequence->state = qn_alloc(1, sizeof *state + sequence->count * sizeof(qn_cpu_chain *));
    if (!state) return QN_ERR_NO_MEMORY;
    qn_status status = QN_OK;
    for (size_t i = 0; status == QN_OK && i < sequence->count; i += qn_cpu_chain_length(state->chains[i])) {
        sequence->launches++;
        status = plan_chain(device, sequence, i);
    }
    if (status != QN_OK) forget(device, sequence);
    return status;
}

static qn_status replay(qn_device *device, const qn_sequence *sequence) {
    const sequence_state *state = sequence->state;
    for (size_t i = 0; i < sequence->count; i += qn_cpu_chain_length(state->chains[i])) {
        if (state->chains[i])
            qn_cpu_run_chain(state->chains[i]);
        else
            QN_TRY(launch(device, sequence->calls[i], sequence->workspace));
    }
    return QN_OK;
}

static void destroy(qn_device *device) { qn_free(device); }

static const qn_device_ops ops = {
    .destroy = destroy,
    .allocate = qn_host_allocate,
    .release = qn_host_release,
    .upload = qn_host_upload,
    .download = qn_host_download,
    .finish = qn_host_finish,
    .prepare = prepare,
    .launch = launch,
    .discard = discard,
    .record = record,
    .replay = replay,
    .forget = forget,
};

qn_status qn_cpu_open_level(qn_device **out, const qn_cpu_level *level, const qn_device_config *config) {
    *out = NULL;
    const int threads = qn_thread_count(config ? config->threads : 0);
    cpu_device *cpu = qn_alloc(1, sizeof *cpu + (size_t)threads * sizeof cpu->extremes[0]);
    if (!cpu) return QN_ERR_NO_MEMORY;
    qn_team *team = NULL;
    const qn_status status = qn_team_create(&team, threads);
    if (status != QN_OK) {
        qn_free(cpu);
        return status;
    }
    cpu->base = (qn_device){.ops = &ops, .max_buffer_bytes = SIZE_MAX / 4, .name = "cpu", .team = team};
    if (config) cpu->base.config = *config;
    for (int k = 0; k < QN_KERNEL_COUNT; k++) cpu->base.has_fast_form[k] = kernels[k] != NULL;
    cpu->base.has_bf16 = cpu->base.rounds_beside_codes = level->fixed != NULL;
    cpu->level = level;
    cpu->threads = threads;
    char processor[64];
    qn_cpu_name(processor, sizeof processor);
    snprintf(cpu->base.description, sizeof cpu->base.description, "%s, %s, %d thread%s", processor, level->name,
             threads, threads == 1 ? "" : "s");
    if (cpu->base.config.threads > threads) qn_device_note(&cpu->base, "cpu: running on %s", cpu->base.description);
    *out = &cpu->base;
    return QN_OK;
}

static qn_status count_one(int *count) {
    *count = 1;
    return QN_OK;
}

static qn_status open_cpu(qn_device **out, int index, const qn_device_config *config) {
    (void)index;
    *out = NULL;
    const qn_cpu_level *level = NULL;
    const qn_status status = qn_cpu_find_level(&level, getenv("QUENCH_CPU_ISA"));
    if (status != QN_OK) return qn_fail_in(status, "QUENCH_CPU_ISA");
    return qn_cpu_open_level(out, level, config);
}

const qn_backend qn_backend_cpu = {.name = "cpu", .count = count_one, .open = open_cpu};
