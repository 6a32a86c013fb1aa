#include "runtime/schedule.h"

#include "device/describe.h"
#include "ops/op.h"

static bool computes_constant(const qn_schedule *schedule, const qn_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && !schedule->values[node->in[i]->id].is_constant) return false;
    return !node->op->updates && !(node->op->flags & QN_OP_EACH_RUN);
}

static bool reads_only_state(const qn_schedule *schedule, const qn_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && !schedule->values[node->in[i]->id].follows_from_state) return false;
    return !(node->op->flags & QN_OP_EACH_RUN);
}

static qn_status check_state(const qn_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && qn_slot_in(node->op->updates, i) && !qn_value_is_initializer(node->in[i]))
            return qn_fail_at(qn_fail(QN_ERR_INVALID, "its state '%s' is not an initializer", node->in[i]->name), node);
    return QN_OK;
}

static qn_status lower_nodes(qn_schedule *schedule, const qn_graph *graph, bool constant) {
    qn_lowering *lowering = &schedule->lowering;
    QN_EACH_NODE (node, graph) {
        if (computes_constant(schedule, node) != constant) continue;
        const size_t first_step = lowering->count;
        QN_TRY(check_state(node));
        QN_TRY(qn_lower_node(lowering, node));
        schedule->nodes[schedule->node_count++] =
            (qn_scheduled_node){.node = node, .first_step = first_step, .end_step = lowering->count};
        const bool follows_from_state = reads_only_state(schedule, node);
        for (int i = 0; i < node->output_count; i++) {
            if (!node->out[i]) continue;
            schedule->values[node->out[i]->id].is_constant = constant;
            schedule->values[node->out[i]->id].follows_from_state = follows_from_state;
        }
        if (lowering->view_of && node->out[0])
            schedule->values[node->out[0]->id].owner = schedule->values[lowering->view_of->id].owner;
    }
    return QN_OK;
}

static qn_status place(qn_schedule *schedule, const qn_value *value) {
    qn_placed_value *owner = qn_schedule_owner(schedule, value);
    if (owner->is_placed) return QN_OK;
    owner->is_placed = true;
    return qn_arenas_take(&owner->block, &schedule->arenas, qn_value_bytes(schedule->values[value->id].owner));
}

static bool dies_at(const qn_placed_value *owner, size_t step) {
    return !owner->is_lasting && owner->last_step == step;
}

static qn_status give_back_spent(qn_schedule *schedule, size_t index) {
    const qn_step *step = &schedule->lowering.steps[index];
    for (int i = 0; i < QN_MAX_ARGS; i++) {
        qn_placed_value *owner = step->arg[i] ? qn_schedule_owner(schedule, step->arg[i]) : NULL;
        if (!owner || !dies_at(owner, index)) continue;
        owner->is_lasting = true; /* so that it is given back only once */
        QN_TRY(qn_arenas_give_back(&schedule->arenas, owner->block));
    }
    return QN_OK;
}

/* The step after it must exist. */
static bool dequantizes_for_conv(const qn_step *step) {
    return step[0].call.kernel == QN_KERNEL_DEQUANTIZE && step[1].call.kernel == QN_KERNEL_CONV &&
           step[1].arg[QN_CONV_X] == step[0].arg[QN_DEQUANTIZE_Y];
}

/* A device that records may run calls that stream as one. A GPU may also add a residual within the convolution before
 * it, and dequantize within the product after. On the host, a run may begin with a dequantize and its convolution. The
 * results of such a run, from the step `first` on, must not take the memory of its inputs. */
static bool may_fuse_with_next(const qn_schedule *schedule, size_t first, size_t index) {
    enum { LONGEST_RUN = 32 };
    const qn_step *step = &schedule->lowering.steps[index];
    if (!schedule->device->ops->record || index + 1 == schedule->lowering.count) return false;
    const qn_kernel kernel = step[0].call.kernel, next = step[1].call.kernel;
    if (!schedule->device->has_launcher) {
        if (index + 2 < schedule->lowering.count && dequantizes_for_conv(step + 1)) return false;
        if (dequantizes_for_conv(step)) return true;
        if (index > first && dequantizes_for_conv(step - 1)) return qn_kernel_streams(next);
    }
    if (qn_kernel_streams(kernel) && qn_kernel_streams(next)) return index + 1 - first < LONGEST_RUN;
    return schedule->device->has_launcher && ((kernel == QN_KERNEL_QCONV && next == QN_KERNEL_QBINARY) ||
                                              (kernel == QN_KERNEL_DEQUANTIZE && next == QN_KERNEL_GEMM_STACK));
}

static qn_status place_step(qn_schedule *schedule, size_t index) {
    qn_step *step = &schedule->lowering.steps[index];
    for (int i = 0; i < QN_MAX_ARGS; i++)
        if (step->arg[i] && dies_at(qn_schedule_owner(schedule, step->arg[i]), index)) step->call.spent_args |= 1U << i;
    qn_placed_value *result = qn_schedule_owner(schedule, step->arg[0]);
    qn_placed_value *spent = step->may_overwrite ? qn_schedule_owner(schedule, step->may_overwrite) : NULL;
    if (spent && !result->is_placed && !result->has_parts && !spent->has_parts && dies_at(spent, index)) {
        result->block = spent->block;
        result->is_placed = spent->is_lasting = true; /* the block is now the result's to give back */
    }
    for (int i = 0; i < QN_MAX_ARGS; i++)
        if (step->arg[i]) QN_TRY(place(schedule, step->arg[i]));
    return QN_OK;
}

/* A device that merges calls updates the state of all layers in one launch, at the end of a run. So the gradients and
 * ranges that updates read must keep their memory until then. Batch norm has a result, and so cannot wait. */
static void hold_what_updates_read(qn_schedule *schedule, const qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        for (int i = 0; node->op->updates && !node->out[0] && i < node->input_count; i++)
            if (node->in[i]) qn_schedule_owner(schedule, node->in[i])->is_lasting = true;
}

/* What must survive from one run to the next is placed first; the rest shares memory by lifetime. */
static qn_status place_values(qn_schedule *schedule, const qn_graph *graph) {
    QN_EACH_VALUE (value, graph) {
        const qn_placed_value *placed = &schedule->values[value->id];
        /* With memory of its own, such a value can be computed for all layers at once, when a run starts. */
        const bool comes_early = placed->follows_from_state && schedule->device->merges_calls;
        const bool survives = !value->producer || placed->is_constant || comes_early;
        if (survives || value->is_output || value->is_kept) qn_schedule_owner(schedule, value)->is_lasting = true;
        if (survives || qn_value_bytes(value) == 0) QN_TRY(place(schedule, value));
    }
    if (schedule->device->merges_calls) hold_what_updates_read(schedule, graph);
    for (size_t index = 0; index < schedule->lowering.count; index++)
        for (int i = 0; i < QN_MAX_ARGS; i++) {
            const qn_value *value = schedule->lowering.steps[index].arg[i];
            if (value) qn_schedule_owner(schedule, value)->last_step = index;
        }
    if (schedule->device->has_launcher) QN_TRY(qn_schedule_share_parts(schedule, graph));
    for (size_t index = 0, first_held = 0; index < schedule->lowering.count; index++) {
        QN_TRY(place_step(schedule, index));
        if (may_fuse_with_next(schedule, first_held, index)) continue;
        for (; first_held <= index; first_held++) QN_TRY(give_back_spent(schedule, first_held));
    }
    return QN_OK;
}

/* A constant that the store lacks is uploaded by the plan. State cannot be: it would part from the other plans'. */
static qn_status borrow_initializers(qn_schedule *schedule, const qn_graph *graph, const qn_store *store) {
    QN_EACH_VALUE (value, graph) {
        if (!qn_value_is_initializer(value)) continue;
        qn_placed_value *placed = &schedule->values[value->id];
        placed->stored = qn_store_find(store, value);
        placed->is_placed = placed->stored.buffer != NULL;
        placed->is_transient = qn_store_has_lent(store, placed->stored);
        schedule->has_transients |= placed->is_transient;
        if (!placed->is_placed && !placed->is_constant)
            return qn_fail(QN_ERR_UNSUPPORTED, "the state '%s' differs from one input shape to another", value->name);
    }
    return QN_OK;
}

qn_status qn_schedule_build(qn_schedule *schedule, const qn_graph *graph, const qn_device *device,
                            const qn_store *store) {
    size_t nodes = 0;
    QN_EACH_NODE (node, graph) nodes++;
    schedule->device = device;
    schedule->arenas.limit = device->separate_buffers ? 0 : device->max_buffer_bytes;
    schedule->nodes = qn_alloc(nodes, sizeof *schedule->nodes);
    schedule->values = qn_alloc((size_t)graph->value_count, sizeof *schedule->values);
    if (!schedule->nodes || !schedule->values) return QN_ERR_NO_MEMORY;
    QN_EACH_VALUE (value, graph)
        schedule->values[value->id] =
            (qn_placed_value){.owner = value,
                              .is_constant = qn_value_is_initializer(value) && !qn_value_is_updated(value),
                              .follows_from_state = qn_value_is_initializer(value)};
    QN_TRY(borrow_initializers(schedule, graph, store));
    QN_TRY(lower_nodes(schedule, graph, true));
    schedule->constant_nodes = schedule->node_count;
    QN_TRY(lower_nodes(schedule, graph, false));
    QN_TRY(qn_schedule_place_transients(schedule, graph));
    return place_values(schedule, graph);
}

void qn_schedule_release(qn_schedule *schedule) {
    qn_free(schedule->lowering.steps);
    qn_free(schedule->nodes);
    qn_free(schedule->values);
    qn_arenas_release(&schedule->arenas);
}
