/* Runs each case on the device and on ref, from the same inputs, and compares every byte that the device could reach.
 * A case is launched twice with different inputs, as a replayed plan would be, and once more with the same ones. */
#include "jobs/tools/selftest.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "device/cases.h"

enum { WORKSPACE = QN_MAX_ARGS, REGIONS, ROUNDS = 2, GUARD_BYTES = QN_DEVICE_ALIGNMENT };

/* As floats, the device's poisons are NaN and 1.5e16. Ref's differs, so an output that neither wrote is a mismatch. */
static const uint8_t device_poison[ROUNDS] = {0xFF, 0x5A}, ref_poison = 0xD3;

/* An argument or the workspace, between its guards. */
typedef struct region {
    size_t lead, bytes, size; /* the first guard, the payload, and all three parts */
    qn_mem start;
    uint8_t *sent, *received; /* what the device held before a launch, and after */
    qn_buffer on_ref;         /* the payload, in host memory */
} region;

typedef struct trial {
    const qn_case *c;
    qn_call_info info;
    qn_device *device, *ref;
    qn_kernel_report *report;
    region region[REGIONS];
    qn_buffer *buffer[REGIONS];
    qn_pool memory;
    qn_call call;
    bool prepared, failed;
    int launches;
} trial;

static void QN_PRINTF(2) record_failure(trial *t, const char *format, ...) {
    if (t->failed) return;
    t->failed = true;
    if (t->report->failures++ > 0) return;
    char detail[QN_MESSAGE_SIZE / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(detail, sizeof detail, format, args);
    va_end(args);
    const qn_case *c = t->c;
    snprintf(t->report->first_failure, sizeof t->report->first_failure,
             "%s (%s; seed %" PRIu64 ", omitted 0x%x, constant 0x%x%s%s%s), launch %d: %s", qn_kernel_name(c->kernel),
             c->name, c->seed, (unsigned)c->omitted, (unsigned)c->constant_args, c->misaligned ? ", misaligned" : "",
             c->in_place ? ", in place" : "", t->device->config.bf16_backward ? ", bf16" : "", t->launches, detail);
}

/* In place, argument 0 lives in another argument's region. */
static int region_of(const trial *t, int arg) { return arg == 0 ? t->c->in_place : arg; }

/* The argument that the kernel writes into a region, or -1. */
static int output_in(const trial *t, int index) {
    if (index == t->c->in_place) return 0;
    return index != WORKSPACE && t->info.arg[index].written ? index : -1;
}

static const char *region_name(const trial *t, int index) {
    return index == WORKSPACE ? "the workspace" : t->info.arg[index].name;
}

/* Guards would hide an overrun from a checker that watches the ends of buffers. So a checking device gets none, and an
 * input in a buffer of its own gets none after it, for the sake of sanitizers. */
static qn_status size_region(trial *t, int index, size_t bytes, size_t misalignment) {
    const size_t guard = t->device->separate_buffers ? 0 : GUARD_BYTES;
    const bool open_ended = t->c->own_buffers && index != WORKSPACE && output_in(t, index) < 0;
    region *r = &t->region[index];
    r->lead = guard + misalignment;
    r->bytes = bytes;
    r->size = r->lead + bytes + (open_ended ? 0 : guard);
    r->sent = qn_pool_alloc(&t->memory, r->size, 1);
    r->received = qn_pool_alloc(&t->memory, r->size, 1);
    r->on_ref = (qn_buffer){t->ref, bytes, qn_pool_alloc(&t->memory, bytes, 1)};
    return r->sent && r->received && r->on_ref.handle ? QN_OK : QN_ERR_NO_MEMORY;
}

static qn_status give_own_buffer(trial *t, int index) {
    QN_TRY(qn_buffer_create(&t->buffer[index], t->device, t->region[index].size));
    t->region[index].start = (qn_mem){t->buffer[index], 0};
    return QN_OK;
}

static qn_status place_arguments(trial *t) {
    const bool own_buffers = t->c->own_buffers || t->device->separate_buffers;
    size_t arena_bytes = 0;
    for (int i = 0; i < QN_MAX_ARGS; i++) {
        const qn_arg_info *arg = &t->info.arg[i];
        if (arg->count == 0 || region_of(t, i) != i) continue;
        const size_t odd_elements = 1 + 2 * (size_t)(i % 3);
        QN_TRY(size_region(t, i, qn_arg_bytes(arg), t->c->misaligned ? odd_elements * qn_type_size(arg->type) : 0));
        t->region[i].start.offset = arena_bytes;
        arena_bytes += qn_round_up(t->region[i].size, QN_DEVICE_ALIGNMENT);
        if (own_buffers) QN_TRY(give_own_buffer(t, i));
    }
    if (own_buffers) return QN_OK;
    QN_TRY(qn_buffer_create(&t->buffer[0], t->device, arena_bytes));
    for (int i = 0; i < QN_MAX_ARGS; i++) t->region[i].start.buffer = t->buffer[0];
    return QN_OK;
}

static qn_mem payload(const region *r) { return (qn_mem){r->start.buffer, r->start.offset + r->lead}; }

static bool may_use_bf16(qn_kernel kernel) {
    return kernel == QN_KERNEL_CONV_GRAD_INPUT || kernel == QN_KERNEL_CONV_GRAD_WEIGHT || kernel == QN_KERNEL_GEMM ||
           kernel == QN_KERNEL_GEMM_STACK;
}

static qn_status prepare(trial *t) {
    QN_TRY(place_arguments(t));
    t->call = (qn_call){.kernel = t->c->kernel, .params = t->c->params, .constant_args = t->c->constant_args};
    if (may_use_bf16(t->c->kernel)) t->call.precision = QN_PRECISION_BF16;
    for (int i = 0; i < QN_MAX_ARGS; i++)
        if (t->info.arg[i].count > 0) t->call.arg[i] = payload(&t->region[region_of(t, i)]);
    QN_TRY(t->device->ops->prepare(t->device, &t->call));
    t->prepared = true;
    if (t->call.workspace_bytes == 0) return QN_OK;
    QN_TRY(size_region(t, WORKSPACE, t->call.workspace_bytes, 0));
    return give_own_buffer(t, WORKSPACE);
}

/* Operands that bf16 holds exactly let its products meet the same tolerance as any others. In steps of 2^-7, their sums
 * also lose nothing to tensor cores, which truncate as they add. */
static void fit_to_bf16(const trial *t, int index) {
    const bool is_scale = t->c->kernel == QN_KERNEL_CONV_GRAD_WEIGHT && index == QN_CONV_GRAD_WEIGHT_X_SCALE;
    if (!t->device->config.bf16_backward || t->info.arg[index].type != QN_F32 || is_scale) return;
    float *values = t->region[index].on_ref.handle;
    for (int64_t i = 0; i < t->info.arg[index].count; i++) {
        int exponent = 0;
        frexpf(values[i], &exponent);
        const int step = QN_MAX(exponent - 8, -7);
        values[i] = ldexpf(truncf(ldexpf(values[i], -step)), step);
    }
}

static void draw_inputs(trial *t, int round) {
    for (int i = 0; i < REGIONS; i++) {
        const region *r = &t->region[i];
        if (r->size == 0) continue;
        memset(r->sent, device_poison[round], r->size);
        memset(r->on_ref.handle, ref_poison, r->bytes);
        if (i == WORKSPACE || t->c->fill[i].kind == QN_FILL_NONE) continue;
        qn_case_fill(r->on_ref.handle, t->c, i, round);
        fit_to_bf16(t, i);
        memcpy(r->sent + r->lead, r->on_ref.handle, r->bytes);
    }
}

static qn_status launch_on_ref(trial *t) {
    qn_call call = {.kernel = t->c->kernel, .params = t->c->params};
    for (int i = 0; i < QN_MAX_ARGS; i++)
        if (t->info.arg[i].count > 0) call.arg[i].buffer = &t->region[region_of(t, i)].on_ref;
    return t->ref->ops->launch(t->ref, &call, (qn_mem){0});
}

static qn_status launch_on_device(double *seconds, trial *t) {
    for (const region *r = t->region; r < t->region + REGIONS; r++) QN_TRY(qn_mem_upload(r->start, r->sent, r->size));
    QN_TRY(t->device->ops->finish(t->device));
    const double start = qn_seconds();
    t->launches++;
    QN_TRY(t->device->ops->launch(t->device, &t->call, payload(&t->region[WORKSPACE])));
    QN_TRY(t->device->ops->finish(t->device));
    *seconds = qn_seconds() - start;
    for (const region *r = t->region; r < t->region + REGIONS; r++)
        QN_TRY(qn_mem_download(r->received, r->start, r->size));
    return QN_OK;
}

static void check_untouched(trial *t, int index, size_t first, size_t end, const char *what) {
    const region *r = &t->region[index];
    if (memcmp(r->sent + first, r->received + first, end - first) == 0) return;
    while (r->sent[first] == r->received[first]) first++;
    record_failure(t, "%s %s, at byte %td of %zu", what, region_name(t, index), (ptrdiff_t)first - (ptrdiff_t)r->lead,
                   r->bytes);
}

/* Written so that a NaN on one side only never agrees. */
static bool agrees(double actual, double expected, double allowance) {
    if (isnan(expected)) return isnan(actual);
    return actual == expected || (isfinite(expected) && fabs(actual - expected) <= allowance);
}

static void check_output(trial *t, const region *r, int arg) {
    const qn_arg_info *info = &t->info.arg[arg];
    const uint8_t *on_device = r->received + r->lead, *on_ref = r->on_ref.handle;
    const size_t size = qn_type_size(info->type);
    t->report->values += info->count;
    if (memcmp(on_device, on_ref, r->bytes) == 0) return;
    for (int64_t i = 0; i < info->count; i++) {
        if (memcmp(on_device + (size_t)i * size, on_ref + (size_t)i * size, size) == 0) continue;
        const double actual = qn_element_get(info->type, on_device, i),
                     expected = qn_element_get(info->type, on_ref, i);
        const double allowance = info->close ? QN_CLOSE_TOLERANCE * (fabs(expected) + t->c->magnitude[arg]) : 0;
        if (info->type == QN_F32 && agrees(actual, expected, allowance)) continue;
        record_failure(t, "%s[%" PRId64 "] is %.10g, and %.10g on ref", info->name, i, actual, expected);
        return;
    }
}

static void check_regions(trial *t) {
    for (int i = 0; i < REGIONS; i++) {
        const region *r = &t->region[i];
        if (r->size == 0) continue;
        check_untouched(t, i, 0, r->lead, "wrote before");
        check_untouched(t, i, r->lead + r->bytes, r->size, "wrote past");
        if (output_in(t, i) >= 0)
            check_output(t, r, output_in(t, i));
        else if (i != WORKSPACE)
            check_untouched(t, i, r->lead, r->lead + r->bytes, "changed the input");
    }
}

/* Even a close kernel must give the same bits every time. By now the call is warm, so this launch is the one timed. */
static qn_status check_repeatable(trial *t) {
    for (int i = 0; i < QN_MAX_ARGS; i++) {
        const region *r = &t->region[i];
        if (r->size > 0) memcpy(r->on_ref.handle, r->received + r->lead, r->bytes);
    }
    double seconds = 0;
    QN_TRY(launch_on_device(&seconds, t));
    if (t->c->large) t->report->seconds += seconds;
    for (int i = 0; i < QN_MAX_ARGS; i++) {
        const region *r = &t->region[i];
        if (r->size > 0 && memcmp(r->on_ref.handle, r->received + r->lead, r->bytes) != 0)
            record_failure(t, "%s differs from the last launch, on the same inputs", region_name(t, i));
    }
    return QN_OK;
}

static qn_status run_trial(trial *t) {
    const int earlier_fallbacks = t->device->fallbacks;
    QN_TRY(prepare(t));
    for (int round = 0; round < ROUNDS && !t->failed; round++) {
        double seconds = 0;
        draw_inputs(t, round);
        QN_TRY(launch_on_ref(t));
        QN_TRY(launch_on_device(&seconds, t));
        check_regions(t);
    }
    if (!t->failed && !t->device->is_simulated) QN_TRY(check_repeatable(t));
    const int expected_fallbacks = t->device->has_launcher && !t->device->has_fast_form[t->c->kernel];
    if (t->device->fallbacks > earlier_fallbacks + expected_fallbacks)
        record_failure(t, "the device fell back from a fast path");
    return QN_OK;
}

static qn_status run_case(qn_kernel_report *report, qn_device *device, qn_device *ref, const qn_case *c) {
    trial t = {.c = c, .info = qn_case_describe(c), .device = device, .ref = ref, .report = report};
    const qn_status status = run_trial(&t);
    if (t.prepared) device->ops->discard(device, &t.call);
    for (int i = 0; i < REGIONS; i++) qn_buffer_destroy(t.buffer[i]);
    qn_pool_release(&t.memory);
    report->cases++;
    return status == QN_OK ? QN_OK : qn_fail_in(status, "%s (%s)", qn_kernel_name(c->kernel), c->name);
}

qn_status qn_selftest_cases(qn_kernel_report *report, qn_device *device, const qn_case_list *list) {
    *report = (qn_kernel_report){0};
    qn_device *ref = NULL;
    QN_TRY(qn_device_open(&ref, "ref", NULL));
    qn_status status = QN_OK;
    const bool asked_for_bf16 = device->config.bf16_backward;
    for (int bf16 = 0; bf16 <= (device->has_bf16 && may_use_bf16(list->kernel)); bf16++) {
        device->config.bf16_backward = bf16;
        for (size_t i = 0; i < list->count && status == QN_OK; i++)
            if (!(list->item[i].large && device->separate_buffers))
                status = run_case(report, device, ref, &list->item[i]);
    }
    device->config.bf16_backward = asked_for_bf16;
    qn_device_close(ref);
    return status;
}

qn_status qn_selftest_kernel(qn_kernel_report *report, qn_device *device, qn_kernel kernel) {
    *report = (qn_kernel_report){0};
    qn_case_list list;
    qn_status status = qn_cases_list(&list, kernel);
    if (status == QN_OK) status = qn_selftest_cases(report, device, &list);
    qn_cases_release(&list);
    return status;
}
