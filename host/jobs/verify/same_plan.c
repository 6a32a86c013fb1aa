#include "jobs/verify/same_plan.h"

#include <math.h>
#include <string.h>

#include "base/spill.h"
#include "device/describe.h"
#include "jobs/verify/views.h"
#include "runtime/schedule.h"

typedef struct side {
    const qn_program *program;
    const qn_schedule *schedule;
    /* By id: the other side's value that is known to hold the same. Of those that runs write, only owners have one. */
    const qn_value **twins;
    qn_view view;
} side;

typedef struct proof {
    side a, b;
    bool holds;
} proof;

#define PARAMS_BYTES(id, name, member) sizeof(qn_##member##_params),
static const size_t params_bytes[QN_KERNEL_COUNT] = {QN_KERNELS(PARAMS_BYTES)};

static const qn_placed_value *placed(const side *s, const qn_value *value) { return &s->schedule->values[value->id]; }

static bool have_same_form(const qn_value *a, const qn_value *b) {
    return a->type == b->type && a->layout == b->layout && qn_shape_equal(&a->shape, &b->shape);
}

static qn_status match_constants(proof *p, const qn_value *a, const qn_value *b) {
    const size_t bytes = qn_value_bytes(a);
    if (p->a.twins[a->id] == b) return QN_OK;
    p->holds &= bytes == qn_value_bytes(b);
    if (!p->holds || bytes == 0) return QN_OK;
    QN_TRY(qn_view_value(&p->a.view, p->a.program, a, a->layout));
    QN_TRY(qn_view_value(&p->b.view, p->b.program, b, b->layout));
    p->holds = memcmp(p->a.view.values, p->b.view.values, bytes) == 0;
    p->a.twins[a->id] = b;
    qn_evict(p->a.view.values, bytes);
    qn_evict(p->b.view.values, bytes);
    return QN_OK;
}

/* Two values become twins where both are first written. So state, which a run reads before that, has none. */
static qn_status match(proof *p, const qn_value *a, const qn_value *b, bool is_read) {
    const qn_placed_value *in_a = placed(&p->a, a), *in_b = placed(&p->b, b);
    p->holds &= in_a->is_constant == in_b->is_constant;
    if (!p->holds) return QN_OK;
    if (in_a->is_constant) return match_constants(p, a, b);
    const qn_value **of_a = &p->a.twins[in_a->owner->id], **of_b = &p->b.twins[in_b->owner->id];
    if (!is_read && !*of_a && !*of_b) {
        *of_a = in_b->owner;
        *of_b = in_a->owner;
    }
    p->holds = *of_a == in_b->owner && in_a->offset == in_b->offset &&
               qn_value_bytes(in_a->owner) == qn_value_bytes(in_b->owner);
    return QN_OK;
}

static size_t offset_in_value(const side *s, const qn_step *step, int slot) {
    return step->call.arg[slot].offset - qn_plan_memory(s->program->plan, step->arg[slot]).offset;
}

static qn_bounds *epilogue_bounds(qn_kernel kernel, qn_params *params) {
    switch (kernel) {
    case QN_KERNEL_QCONV: return &params->qconv.bounds;
    case QN_KERNEL_QMATMUL: return &params->qmatmul.bounds;
    case QN_KERNEL_QPOOL: return &params->qpool.bounds;
    case QN_KERNEL_QBINARY: return &params->qbinary.bounds;
    case QN_KERNEL_QUANTIZE: return &params->quantize.bounds;
    default: return NULL;
    }
}

static float code_of_limit(float limit, float scale, int32_t zero, qn_bounds b) {
    return fminf(fmaxf(nearbyintf(limit / scale) + (float)zero, b.qmin), b.qmax) + 0.0F; /* never -0 */
}

/* Export drops a clip that cuts off no code. By the epilogue's contract, its bounds reach the codes only as the least
 * and the greatest code, so where those are fixed, they are what is compared. */
static qn_status read_params(qn_params *out, const qn_call *call) {
    *out = call->params;
    qn_bounds *bounds = epilogue_bounds(call->kernel, out);
    if (!bounds) return QN_OK;
    const qn_call_info info = qn_call_describe(call);
    const bool has_zero = info.arg[QN_EPILOGUE_ZERO].count > 0;
    const uint32_t fixed = QN_ARG_BIT(QN_EPILOGUE_SCALE) | (has_zero ? QN_ARG_BIT(QN_EPILOGUE_ZERO) : 0);
    if (info.arg[QN_EPILOGUE_Y].type != QN_U8 || info.arg[QN_EPILOGUE_MASK].count > 0) return QN_OK;
    if (info.arg[QN_EPILOGUE_SCALE].count != 1 || (call->constant_args & fixed) != fixed) return QN_OK;
    float scale = 0;
    int32_t zero = 0;
    QN_TRY(qn_mem_download(&scale, call->arg[QN_EPILOGUE_SCALE], sizeof scale));
    if (has_zero) QN_TRY(qn_mem_download(&zero, call->arg[QN_EPILOGUE_ZERO], sizeof zero));
    if (isnormal(scale) && scale > 0)
        *bounds = (qn_bounds){code_of_limit(bounds->clip_min, scale, zero, *bounds),
                              code_of_limit(bounds->clip_max, scale, zero, *bounds), -INFINITY, INFINITY};
    return QN_OK;
}

static qn_status match_steps(proof *p, const qn_step *a, const qn_step *b) {
    qn_params of_a, of_b;
    QN_TRY(read_params(&of_a, &a->call));
    QN_TRY(read_params(&of_b, &b->call));
    p->holds &= a->call.kernel == b->call.kernel && a->call.precision == b->call.precision &&
                memcmp(&of_a, &of_b, params_bytes[a->call.kernel]) == 0;
    const qn_call_info info = qn_call_describe(&a->call);
    /* What is read comes first, lest a call vouch for its own input. */
    for (int reads = 1; reads >= 0; reads--)
        for (int i = 0; i < QN_MAX_ARGS && p->holds; i++) {
            p->holds = !a->arg[i] == !b->arg[i];
            if (!p->holds || !a->arg[i] || info.arg[i].read != reads) continue;
            p->holds = offset_in_value(&p->a, a, i) == offset_in_value(&p->b, b, i);
            QN_TRY(match(p, a->arg[i], b->arg[i], reads));
        }
    return QN_OK;
}

static size_t first_step_of_run(const qn_schedule *s) {
    return s->constant_nodes < s->node_count ? s->nodes[s->constant_nodes].first_step : s->lowering.count;
}

static qn_status match_runs(proof *p) {
    const qn_lowering *a = &p->a.schedule->lowering, *b = &p->b.schedule->lowering;
    const size_t first_a = first_step_of_run(p->a.schedule), first_b = first_step_of_run(p->b.schedule);
    p->holds &= a->count - first_a == b->count - first_b;
    for (size_t i = 0; p->holds && first_a + i < a->count; i++)
        QN_TRY(match_steps(p, &a->steps[first_a + i], &b->steps[first_b + i]));
    return QN_OK;
}

static qn_status match_namesakes(proof *p, const qn_value *a, const qn_value *b, bool is_read) {
    p->holds &= b && strcmp(a->name, b->name) == 0 && have_same_form(a, b);
    return p->holds ? match(p, a, b, is_read) : QN_OK;
}

static qn_status match_ports(proof *p, const qn_ports *a, const qn_ports *b, bool are_read) {
    p->holds &= a->count == b->count;
    for (size_t i = 0; p->holds && i < a->count; i++)
        QN_TRY(match_namesakes(p, a->port[i].value, b->port[i].value, are_read));
    return QN_OK;
}

static qn_status prove(proof *p) {
    const qn_graph *a = p->a.program->graph, *b = p->b.program->graph;
    QN_TRY(match_ports(p, &a->inputs, &b->inputs, false));
    QN_TRY(match_runs(p));
    QN_TRY(match_ports(p, &a->outputs, &b->outputs, true));
    QN_EACH_VALUE (value, a)
        if (value->is_kept) QN_TRY(match_namesakes(p, value, qn_graph_find(b, value->name), true));
    return QN_OK;
}

static side side_of(const qn_program *program) {
    return (side){.program = program,
                  .schedule = qn_plan_schedule(program->plan),
                  .twins = qn_alloc((size_t)program->graph->value_count, sizeof(qn_value *))};
}

static void release_side(side *s) {
    qn_free(s->twins);
    qn_free(s->view.room);
}

qn_status qn_have_same_plan(bool *same, const qn_program *first, const qn_program *second) {
    proof p = {side_of(first), side_of(second), first->plans.device == second->plans.device};
    const qn_status status = p.a.twins && p.b.twins ? prove(&p) : QN_ERR_NO_MEMORY;
    *same = status == QN_OK && p.holds;
    release_side(&p.a);
    release_side(&p.b);
    return status;
}
