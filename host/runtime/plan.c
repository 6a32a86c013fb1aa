#include "runtime/plan.h"

#include <stdio.h>

#include "ops/loss.h"
#include "ops/ops.h"
#include "runtime/fetch.h"

/* The nodes of a run between two calls of the host. Only the first may read a transient. */
typedef struct part {
    qn_plan_span span;
    bool awaits; /* after it, the all-reduces so far must have ended */
} part;

struct qn_plan {
    qn_device *device;
    const qn_graph *graph;
    qn_store *own_store; /* NULL if it borrows one */
    qn_schedule schedule;
    qn_buffer **arenas;
    qn_buffer *workspace;
    qn_fetcher fetcher;
    size_t prepared_steps;
    size_t needed_bytes;
    bool lacks_room;
    part *parts;
    size_t part_count;
    qn_plan_host host;
    char *reordered; /* room for any input that the host gives in the other layout */
    size_t reordered_bytes;
};

static qn_mem memory_of(const qn_plan *plan, const qn_value *value) {
    const qn_placed_value *owner = qn_schedule_owner(&plan->schedule, value);
    if (owner->stored.buffer) return owner->stored;
    return (qn_mem){plan->arenas[owner->block.arena], owner->block.offset + plan->schedule.values[value->id].offset};
}

static void bind_step(const qn_plan *plan, qn_step *step) {
    for (int i = 0; i < QN_MAX_ARGS; i++) {
        if (!step->arg[i]) continue;
        const qn_mem start = memory_of(plan, step->arg[i]);
        step->call.arg[i] = (qn_mem){start.buffer, start.offset + step->call.arg[i].offset};
        const bool is_transient = qn_schedule_owner(&plan->schedule, step->arg[i])->is_transient;
        if (qn_plan_is_constant(plan, step->arg[i]) && !is_transient) step->call.constant_args |= 1U << i;
    }
}

static qn_status create_buffer(qn_buffer **out, qn_plan *plan, size_t bytes) {
    const qn_status status = qn_buffer_create(out, plan->device, bytes);
    plan->lacks_room = status == QN_ERR_NO_MEMORY;
    return status;
}

static qn_status prepare_steps(qn_plan *plan) {
    const qn_schedule *schedule = &plan->schedule;
    size_t workspace_bytes = 0;
    for (size_t n = 0; n < schedule->node_count; n++)
        for (; plan->prepared_steps < schedule->nodes[n].end_step; plan->prepared_steps++) {
            qn_step *step = &schedule->lowering.steps[plan->prepared_steps];
            bind_step(plan, step);
            if (n < schedule->constant_nodes) step->call.constant_args = 0; /* it runs once, and writes constants */
            const qn_status status = plan->device->ops->prepare(plan->device, &step->call);
            if (status != QN_OK) return qn_fail_at(status, schedule->nodes[n].node);
            workspace_bytes = QN_MAX(workspace_bytes, step->call.workspace_bytes);
        }
    plan->needed_bytes += workspace_bytes;
    return create_buffer(&plan->workspace, plan, workspace_bytes);
}

static qn_status launch_step(qn_plan *plan, const qn_scheduled_node *scheduled, size_t step) {
    const qn_call *call = &plan->schedule.lowering.steps[step].call;
    const qn_status status = plan->device->ops->launch(plan->device, call, (qn_mem){plan->workspace, 0});
    return status == QN_OK ? QN_OK : qn_fail_at(status, scheduled->node);
}

static qn_status launch_node(qn_plan *plan, const qn_scheduled_node *scheduled) {
    QN_TRY(qn_fetch_inputs(&plan->fetcher, scheduled));
    for (size_t i = scheduled->first_step; i < scheduled->end_step; i++) QN_TRY(launch_step(plan, scheduled, i));
    qn_let_inputs_go(&plan->fetcher, scheduled);
    qn_discard_spent_inputs(&plan->fetcher, scheduled);
    return QN_OK;
}

static const qn_scheduled_node *node_of_run(const qn_plan *plan, size_t index) {
    return &plan->schedule.nodes[plan->schedule.constant_nodes + index];
}

static bool moves_memory_after(const qn_plan *plan, size_t index) {
    return qn_spends_large_input(&plan->schedule, node_of_run(plan, index)) ||
           qn_schedule_reads_transient(&plan->schedule, node_of_run(plan, index + 1)->node);
}

qn_status qn_plan_record_span(qn_plan *plan, qn_plan_span *span) {
    const size_t first = node_of_run(plan, span->first_node)->first_step,
                 end = node_of_run(plan, span->end_node - 1)->end_step;
    if (!plan->device->ops->record || first == end) return QN_OK;
    for (size_t i = span->first_node; i + 1 < span->end_node; i++)
        if (moves_memory_after(plan, i)) return QN_OK; /* it runs node by node */
    qn_sequence *sequence = &span->sequence;
    *sequence = (qn_sequence){.count = end - first, .workspace = {plan->workspace, 0}};
    sequence->calls = qn_alloc(sequence->count, sizeof(qn_call *));
    if (!sequence->calls) return QN_ERR_NO_MEMORY;
    for (size_t i = 0; i < sequence->count; i++) sequence->calls[i] = &plan->schedule.lowering.steps[first + i].call;
    return plan->device->ops->record(plan->device, sequence);
}

qn_status qn_plan_run_span(qn_plan *plan, const qn_plan_span *span) {
    if (span->sequence.state) {
        QN_TRY(qn_fetch_inputs(&plan->fetcher, node_of_run(plan, span->first_node)));
        QN_TRY(plan->device->ops->replay(plan->device, &span->sequence));
        qn_let_inputs_go(&plan->fetcher, node_of_run(plan, span->first_node));
        qn_discard_spent_inputs(&plan->fetcher, node_of_run(plan, span->end_node - 1));
        return QN_OK;
    }
    for (size_t i = span->first_node; i < span->end_node; i++) QN_TRY(launch_node(plan, node_of_run(plan, i)));
    return QN_OK;
}

void qn_plan_forget_span(qn_plan *plan, qn_plan_span *span) {
    if (span->sequence.state) plan->device->ops->forget(plan->device, &span->sequence);
    qn_free(span->sequence.calls);
    span->sequence = (qn_sequence){0};
}

static bool needs_host(const qn_node *node) { return node->op == &qn_op_all_reduce || node->op == &qn_op_host_loss; }

static const qn_node *last_node_of(const qn_plan *plan, const part *p) {
    return qn_plan_node(plan, p->span.end_node - 1);
}

/* Whether it reads an all-reduce that ends one of the parts from `first` on. */
static bool reads_reduction(const qn_plan *plan, const qn_node *node, const part *first) {
    for (int i = 0; i < node->input_count; i++) {
        const qn_node *producer = node->in[i] ? node->in[i]->producer : NULL;
        if (!producer || producer->op != &qn_op_all_reduce) continue;
        for (const part *p = first; p < plan->parts + plan->part_count; p++)
            if (last_node_of(plan, p) == producer) return true;
    }
    return false;
}

/* A part ends at a node that needs the host, before one that must wait for an all-reduce, where memory is given back or
 * a transient is fetched, and at the end. */
static void divide_run(qn_plan *plan) {
    const part *unawaited = plan->parts;
    bool is_reducing = false;
    for (size_t index = 0, count = qn_plan_node_count(plan), first = 0; index < count; index++) {
        const qn_node *node = qn_plan_node(plan, index);
        const bool is_last = index + 1 == count;
        part *p = &plan->parts[plan->part_count++];
        *p = (part){.span = {.first_node = first, .end_node = index + 1}};
        is_reducing |= node->op == &qn_op_all_reduce;
        p->awaits = is_reducing && (is_last || reads_reduction(plan, qn_plan_node(plan, index + 1), unawaited));
        if (p->awaits) unawaited = p + 1, is_reducing = false;
        if (p->awaits || needs_host(node) || is_last || moves_memory_after(plan, index))
            first = p->span.end_node;
        else
            plan->part_count--; /* it goes on */
    }
}

static qn_status record_run(qn_plan *plan) {
    size_t most_parts = 1;
    for (size_t node = 0; node + 1 < qn_plan_node_count(plan); node++)
        most_parts += needs_host(qn_plan_node(plan, node)) ? 3 : moves_memory_after(plan, node);
    plan->parts = qn_alloc(most_parts, sizeof *plan->parts);
    if (!plan->parts) return QN_ERR_NO_MEMORY;
    divide_run(plan);
    for (size_t i = 0; i < plan->part_count; i++) QN_TRY(qn_plan_record_span(plan, &plan->parts[i].span));
    return QN_OK;
}

static qn_status make_room_to_reorder(qn_plan *plan, const qn_graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const qn_value *input = graph->inputs.port[i].value;
        if (qn_needs_reordering(input, QN_PLAIN))
            plan->reordered_bytes = QN_MAX(plan->reordered_bytes, qn_value_bytes(input));
    }
    plan->reordered = qn_alloc(plan->reordered_bytes, 1);
    return plan->reordered ? QN_OK : QN_ERR_NO_MEMORY;
}

static qn_status build(qn_plan *plan, const qn_store *store) {
    const qn_graph *graph = plan->graph;
    qn_schedule *schedule = &plan->schedule;
    QN_TRY(qn_schedule_build(schedule, graph, plan->device, store));
    plan->arenas = qn_alloc(schedule->arenas.count, sizeof(qn_buffer *));
    if (!plan->arenas) return QN_ERR_NO_MEMORY;
    plan->needed_bytes = plan->device->bytes_in_use - plan->device->resident_bytes;
    for (size_t i = 0; i < schedule->arenas.count; i++) plan->needed_bytes += schedule->arenas.size[i];
    for (size_t i = 0; i < schedule->arenas.count; i++)
        QN_TRY(create_buffer(&plan->arenas[i], plan, schedule->arenas.size[i]));
    QN_TRY(prepare_steps(plan));
    plan->fetcher = (qn_fetcher){plan->device, schedule, plan->arenas, plan->workspace, 0};
    QN_TRY(make_room_to_reorder(plan, graph));
    QN_EACH_VALUE (value, graph)
        if (qn_value_is_initializer(value) && !schedule->values[value->id].stored.buffer)
            QN_TRY(qn_upload_initializer(memory_of(plan, value), value));
    for (size_t n = 0; n < schedule->constant_nodes; n++)
        if (!schedule->nodes[n].is_transient) QN_TRY(launch_node(plan, &schedule->nodes[n]));
    return record_run(plan);
}

qn_status qn_plan_create(qn_plan **out, qn_device *device, const qn_graph *graph) {
    size_t needed = 0;
    qn_store *store = NULL;
    *out = NULL;
    QN_TRY(qn_store_create(&store, &needed, device, graph, true));
    const qn_status status = qn_plan_create_on(out, &needed, device, graph, store);
    if (status == QN_OK)
        (*out)->own_store = store;
    else
        qn_store_destroy(store);
    return status;
}

qn_status qn_plan_create_on(qn_plan **out, size_t *needed, qn_device *device, const qn_graph *graph,
                            const qn_store *store) {
    *out = NULL;
    *needed = 0;
    qn_plan *plan = qn_alloc(1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    plan->device = device;
    plan->graph = graph;
    const qn_status status = build(plan, store);
    /* A GPU also takes memory of its own while it prepares and records. */
    if (plan->lacks_room || (status == QN_ERR_NO_MEMORY && device->has_launcher)) *needed = plan->needed_bytes;
    if (status == QN_OK)
        *out = plan;
    else
        qn_plan_destroy(plan);
    return status;
}

void qn_plan_destroy(qn_plan *plan) {
    if (!plan) return;
    for (size_t i = 0; i < plan->part_count; i++) qn_plan_forget_span(plan, &plan->parts[i].span);
    qn_free(plan->parts);
    qn_free(plan->reordered);
    for (size_t i = 0; i < plan->prepared_steps; i++)
        plan->device->ops->discard(plan->device, &plan->schedule.lowering.steps[i].call);
    for (size_t i = 0; plan->arenas && i < plan->schedule.arenas.count; i++) qn_buffer_destroy(plan->arenas[i]);
    qn_buffer_destroy(plan->workspace);
    qn_store_destroy(plan->own_store);
    qn_free(plan->arenas);
    qn_schedule_release(&plan->schedule);
    qn_free(plan);
}

size_t qn_plan_node_count(const qn_plan *plan) { return plan->schedule.node_count - plan->schedule.constant_nodes; }

const qn_node *qn_plan_node(const qn_plan *plan, size_t index) { return node_of_run(plan, index)->node; }

void qn_plan_set_host(qn_plan *plan, qn_plan_host host) { plan->host = host; }

static qn_status call_host_after(qn_plan *plan, size_t index) {
    const qn_node *node = qn_plan_node(plan, index);
    return needs_host(node) ? plan->host.step(node, memory_of(plan, node->out[0]), plan->host.user) : QN_OK;
}

qn_status qn_plan_run_node(qn_plan *plan, size_t index) {
    QN_TRY(launch_node(plan, node_of_run(plan, index)));
    QN_TRY(call_host_after(plan, index));
    return qn_plan_node(plan, index)->op == &qn_op_all_reduce ? plan->host.await(plan->host.user) : QN_OK;
}

size_t qn_plan_call_count(const qn_plan *plan, size_t node) {
    return node_of_run(plan, node)->end_step - node_of_run(plan, node)->first_step;
}

const qn_call *qn_plan_call(const qn_plan *plan, size_t node, size_t index) {
    return &plan->schedule.lowering.steps[node_of_run(plan, node)->first_step + index].call;
}

qn_status qn_plan_run_call(qn_plan *plan, size_t node, size_t index) {
    const qn_scheduled_node *scheduled = node_of_run(plan, node);
    QN_TRY(qn_fetch_inputs(&plan->fetcher, scheduled));
    QN_TRY(launch_step(plan, scheduled, scheduled->first_step + index));
    qn_let_inputs_go(&plan->fetcher, scheduled);
    return QN_OK;
}

static qn_status run_part(qn_plan *plan, const part *p) {
    QN_TRY(qn_plan_run_span(plan, &p->span));
    return call_host_after(plan, p->span.end_node - 1);
}

/* The plan's memory may be freed next, which waits only for the device's own queue. The first message stands. */
static qn_status await_after_failure(qn_plan *plan, qn_status status) {
    char message[QN_MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s", qn_last_error());
    return plan->host.await(plan->host.user) == QN_OK ? status : qn_fail(status, "%s", message);
}

qn_status qn_plan_run(qn_plan *plan) {
    bool is_reducing = false;
    for (const part *p = plan->parts; p < plan->parts + plan->part_count; p++) {
        const qn_status status = run_part(plan, p);
        if (status != QN_OK) return is_reducing ? await_after_failure(plan, status) : status;
        if (p->awaits) QN_TRY(plan->host.await(plan->host.user));
        is_reducing = !p->awaits && (is_reducing || last_node_of(plan, p)->op == &qn_op_all_reduce);
    }
    return QN_OK;
}

const qn_schedule *qn_plan_schedule(const qn_plan *plan) { return &plan->schedule; }

bool qn_plan_is_constant(const qn_plan *plan, const qn_value *value) {
    return plan->schedule.values[value->id].is_constant;
}

static qn_status find_namesake(const qn_value **value, const qn_plan *plan) {
    const qn_value *own = qn_graph_find(plan->graph, (*value)->name);
    if (!own) return qn_fail(QN_ERR_UNSUPPORTED, "at this input shape, the plan has no '%s'", (*value)->name);
    *value = own;
    return QN_OK;
}

void qn_plan_spend(qn_plan *plan, const qn_value *value) {
    if (plan->schedule.has_transients) qn_discard_if_large(memory_of(plan, value), qn_value_bytes(value));
}

qn_mem qn_plan_memory(const qn_plan *plan, const qn_value *value) { return memory_of(plan, value); }

qn_status qn_plan_write(qn_plan *plan, const qn_value *value, const void *host, qn_layout layout) {
    QN_TRY(find_namesake(&value, plan));
    if (qn_schedule_owner(&plan->schedule, value)->is_transient)
        return qn_fail(QN_ERR_INVALID, "'%s' is a constant, and cannot be written", value->name);
    void *scratch = qn_value_bytes(value) <= plan->reordered_bytes ? plan->reordered : NULL;
    return qn_upload_value(memory_of(plan, value), value, host, layout, scratch);
}

qn_status qn_plan_read(void *host, qn_plan *plan, const qn_value *value, qn_layout layout) {
    QN_TRY(find_namesake(&value, plan));
    QN_TRY(qn_fetch_value(&plan->fetcher, value));
    const qn_status status = qn_download_value(host, memory_of(plan, value), value, layout);
    qn_let_value_go(&plan->fetcher, value);
    return status;
}

qn_status qn_plan_read_tensor(qn_tensor **out, qn_plan *plan, const qn_value *value) {
    *out = NULL;
    QN_TRY(find_namesake(&value, plan));
    QN_TRY(qn_tensor_zeros(out, value->type, &value->shape));
    const qn_status status = qn_plan_read((*out)->values, plan, value, QN_PLAIN);
    if (status == QN_OK) return QN_OK;
    qn_tensor_destroy(*out);
    *out = NULL;
    return status;
}
