#include "jobs/tools/profile.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/median.h"
#include "device/describe.h"

typedef struct cost {
    qn_kernel kernel;
    int64_t launches;
    double seconds, bytes, operations;
} cost;

static double gemm_operations(const qn_gemm_params *p) { return 2.0 * p->m * p->n * p->k; }

static double taps_of(const qn_window *w) { return (double)w->batch * w->out_h * w->out_w * w->kernel_h * w->kernel_w; }

static double conv_operations(const qn_conv_params *p) {
    return 2 * taps_of(&p->window) * p->in_channels * p->out_channels / p->groups;
}

/* As the contract has them, whatever a back end saves. */
static double operations_of(const qn_call *call, double most_elements) {
    const qn_params *p = &call->params;
    switch (call->kernel) {
    case QN_KERNEL_GEMM: return gemm_operations(&p->gemm);
    case QN_KERNEL_GEMM_STACK: return p->gemm_stack.products * gemm_operations(&p->gemm_stack.gemm);
    case QN_KERNEL_QMATMUL: return 2.0 * p->qmatmul.products * p->qmatmul.m * p->qmatmul.n * p->qmatmul.k;
    case QN_KERNEL_CONV:
    case QN_KERNEL_CONV_GRAD_INPUT:
    case QN_KERNEL_CONV_GRAD_WEIGHT: return conv_operations(&p->conv);
    case QN_KERNEL_QCONV: return conv_operations(&p->qconv.conv);
    case QN_KERNEL_POOL:
    case QN_KERNEL_POOL_GRAD: return taps_of(&p->pool.window) * p->pool.channels;
    case QN_KERNEL_QPOOL: return taps_of(&p->qpool.pool.window) * p->qpool.pool.channels;
    default: return most_elements;
    }
}

static cost cost_of(const qn_call *call, double seconds) {
    const qn_call_info info = qn_call_describe(call);
    double bytes = 0;
    int64_t most_elements = 0;
    for (const qn_arg_info *arg = info.arg; arg < info.arg + QN_MAX_ARGS && arg->name; arg++) {
        bytes += (double)qn_arg_bytes(arg) * (arg->read + arg->written);
        most_elements = QN_MAX(most_elements, arg->count);
    }
    return (cost){call->kernel, 1, seconds, bytes, operations_of(call, (double)most_elements)};
}

static json_t *cost_json(const cost *c) {
    return json_pack("{s:s, s:f, s:f, s:f}", "kernel", qn_kernel_name(c->kernel), "ms", 1e3 * c->seconds, "bytes",
                     c->bytes, "operations", c->operations);
}

/* The time of call i goes to seconds[i * stride]. */
static qn_status time_calls(double *seconds, size_t stride, qn_plan *plan, qn_device *device) {
    for (size_t node = 0; node < qn_plan_node_count(plan); node++) {
        for (size_t i = 0; i < qn_plan_call_count(plan, node); i++, seconds += stride) {
            const double start = qn_seconds();
            QN_TRY(qn_plan_run_call(plan, node, i));
            QN_TRY(device->ops->finish(device));
            *seconds = qn_seconds() - start;
        }
    }
    return QN_OK;
}

static qn_status list_calls(json_t *calls, cost *totals, const qn_plan *plan, double *seconds, size_t runs) {
    for (size_t node = 0; node < qn_plan_node_count(plan); node++) {
        for (size_t i = 0; i < qn_plan_call_count(plan, node); i++, seconds += runs) {
            const cost c = cost_of(qn_plan_call(plan, node, i), qn_median(seconds, runs));
            cost *total = &totals[c.kernel];
            *total = (cost){c.kernel, total->launches + 1, total->seconds + c.seconds, total->bytes + c.bytes,
                            total->operations + c.operations};
            json_t *row = cost_json(&c);
            QN_TRY(qn_json_append(calls, row));
            QN_TRY(qn_json_set(row, "node", qn_json_text(qn_node_label(qn_plan_node(plan, node)))));
        }
    }
    return QN_OK;
}

static int slowest_first(const void *a, const void *b) {
    const double x = ((const cost *)a)->seconds, y = ((const cost *)b)->seconds;
    return (x < y) - (x > y);
}

static qn_status list_kernels(json_t *kernels, cost *totals) {
    qsort(totals, QN_KERNEL_COUNT, sizeof *totals, slowest_first);
    for (const cost *total = totals; total < totals + QN_KERNEL_COUNT; total++) {
        if (total->launches == 0) continue;
        json_t *row = cost_json(total);
        QN_TRY(qn_json_append(kernels, row));
        QN_TRY(qn_json_set(row, "launches", json_integer(total->launches)));
    }
    return QN_OK;
}

static qn_status fill_profile(json_t *profile, double *seconds, qn_plan *plan, qn_device *device, size_t runs) {
    cost totals[QN_KERNEL_COUNT] = {0};
    for (size_t run = 0; run < runs; run++) QN_TRY(time_calls(seconds + run, runs, plan, device));
    QN_TRY(list_calls(json_object_get(profile, "calls"), totals, plan, seconds, runs));
    double sum = 0;
    for (int i = 0; i < QN_KERNEL_COUNT; i++) sum += totals[i].seconds;
    QN_TRY(qn_json_set(profile, "ms", json_real(1e3 * sum)));
    return list_kernels(json_object_get(profile, "kernels"), totals);
}

qn_status qn_profile(json_t **out, qn_plan *plan, qn_device *device, size_t runs) {
    json_t *profile = NULL;
    size_t calls = 0;
    *out = NULL;
    for (size_t node = 0; node < qn_plan_node_count(plan); node++) calls += qn_plan_call_count(plan, node);
    QN_TRY(qn_json_give(&profile, json_pack("{sIs[]s[]}", "launches", (json_int_t)calls, "kernels", "calls")));
    double *seconds = qn_alloc(calls, runs * sizeof *seconds);
    const qn_status status = seconds ? fill_profile(profile, seconds, plan, device, runs) : QN_ERR_NO_MEMORY;
    qn_free(seconds);
    if (status == QN_OK)
        *out = profile;
    else
        json_decref(profile);
    return status;
}
