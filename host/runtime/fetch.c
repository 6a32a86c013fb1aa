#include "runtime/fetch.h"

#include "base/spill.h"
#include "ops/op.h"

/* Scratch memory of this size is given back after each use. Only the largest layers need that much, such as the head of
 * a language model, and several plans may be alive together. */
enum { LEAST_DISCARDED_BYTES = 16 << 20 };

void qn_discard_if_large(qn_mem memory, size_t bytes) {
    if (bytes >= LEAST_DISCARDED_BYTES) qn_discard_pages(qn_mem_address(memory), bytes);
}

static void evict_if_lent(const qn_placed_value *owner) {
    if (owner->is_transient && !owner->made_by) qn_evict(owner->stored.buffer->handle, owner->stored.buffer->bytes);
}

/* Once in a round, however many ways lead to the value. */
static qn_status compute(const qn_fetcher *f, const qn_value *value) {
    qn_scheduled_node *maker = value ? qn_schedule_owner(f->schedule, value)->made_by : NULL;
    if (!maker || maker->last_round == f->round) return QN_OK;
    const qn_node *node = maker->node;
    maker->last_round = f->round;
    for (int i = 0; i < node->input_count; i++) QN_TRY(compute(f, node->in[i]));
    for (size_t i = maker->first_step; i < maker->end_step; i++) {
        const qn_call *call = &f->schedule->lowering.steps[i].call;
        const qn_status status = f->device->ops->launch(f->device, call, (qn_mem){f->workspace, 0});
        if (status != QN_OK) return qn_fail_at(status, node);
    }
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i]) evict_if_lent(qn_schedule_owner(f->schedule, node->in[i]));
    return QN_OK;
}

qn_status qn_fetch_value(qn_fetcher *f, const qn_value *value) {
    f->round++;
    return compute(f, value);
}

qn_status qn_fetch_inputs(qn_fetcher *f, const qn_scheduled_node *reader) {
    const qn_node *node = reader->node;
    f->round++;
    for (int i = 0; reader->first_step < reader->end_step && i < node->input_count; i++)
        QN_TRY(compute(f, node->in[i]));
    return QN_OK;
}

void qn_let_value_go(const qn_fetcher *f, const qn_value *value) {
    const qn_placed_value *owner = qn_schedule_owner(f->schedule, value);
    qn_scheduled_node *maker = owner->made_by;
    evict_if_lent(owner);
    if (!maker) return;
    qn_discard_if_large((qn_mem){f->arenas[owner->block.arena], owner->block.offset}, owner->block.bytes);
    if (maker->last_round != f->round) return;
    maker->last_round = 0;
    qn_let_inputs_go(f, maker);
}

void qn_let_inputs_go(const qn_fetcher *f, const qn_scheduled_node *reader) {
    const qn_node *node = reader->node;
    if (!qn_schedule_reads_transient(f->schedule, node)) return;
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i]) qn_let_value_go(f, node->in[i]);
    for (size_t i = reader->first_step; i < reader->end_step; i++)
        qn_discard_if_large((qn_mem){f->workspace, 0}, f->schedule->lowering.steps[i].call.workspace_bytes);
}

/* The block of an argument of the node's last step, if it is a large input that is spent, and not overwritten. */
static const qn_block *spent_block(const qn_schedule *schedule, const qn_scheduled_node *reader, int slot) {
    if (!schedule->has_transients || reader->first_step == reader->end_step) return NULL;
    const qn_step *step = &schedule->lowering.steps[reader->end_step - 1];
    if (!(step->call.spent_args >> slot & 1)) return NULL;
    const qn_placed_value *owner = qn_schedule_owner(schedule, step->arg[slot]);
    if (owner->block.bytes < LEAST_DISCARDED_BYTES || owner->owner->producer == reader->node) return NULL;
    return step->may_overwrite && qn_schedule_owner(schedule, step->may_overwrite) == owner ? NULL : &owner->block;
}

bool qn_spends_large_input(const qn_schedule *schedule, const qn_scheduled_node *reader) {
    for (int slot = 0; slot < QN_MAX_ARGS; slot++)
        if (spent_block(schedule, reader, slot)) return true;
    return false;
}

void qn_discard_spent_inputs(const qn_fetcher *f, const qn_scheduled_node *reader) {
    for (int slot = 0; f->schedule->has_transients && slot < QN_MAX_ARGS; slot++) {
        const qn_block *block = spent_block(f->schedule, reader, slot);
        if (block) qn_discard_if_large((qn_mem){f->arenas[block->arena], block->offset}, block->bytes);
    }
}
