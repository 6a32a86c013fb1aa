#include "jobs/verify/lockstep.h"

#include <math.h>

#include "ops/dynamic_range.h"
#include "ops/groups.h"

enum { LEAST_BYTES_FOR_A_THREAD = 1 << 16 };

/* Where the reference's tensor is, while the subject has yet to compute its own. */
typedef enum whereabouts { NOWHERE, IN_PLAN, RECORDED } whereabouts;

typedef struct qn_pair {
    const qn_value *value, *twin; /* the subject's, and the reference's */
    const qn_node *layer;
    qn_closeness closeness;
    bool per_sample; /* its first axis counts samples */
    whereabouts waits;
    char *record; /* of the twin, in the value's layout; NULL until one is needed */
} qn_pair;

/* The zero point of a dynamic range is a code too. */
static bool holds_codes(const qn_value *value) {
    return value->type == QN_U8 || qn_value_made_by(value, &qn_op_quantize) ||
           (value->type == QN_I32 && qn_value_made_by(value, &qn_op_dynamic_range));
}

bool qn_follows_batch(const qn_shape *shape, int batch, const qn_shape *other, int other_batch) {
    if (shape->rank == 0 || shape->dim[0] % batch != 0) return false;
    qn_shape expected = *shape;
    expected.dim[0] = shape->dim[0] / batch * other_batch;
    return qn_shape_equal(&expected, other);
}

static void add_pair(qn_lockstep *l, const qn_node *layer, const qn_value *value) {
    const qn_value *twin = qn_graph_find(l->reference->graph, value->name);
    const double unit = l->rules.sum_units ? l->rules.sum_units[value->id] : 0;
    const bool follows_range = layer->op == &qn_op_dynamic_range || layer->op == &qn_op_round_groups;
    if (!l->rules.every_tensor && !holds_codes(value) && !value->is_output && !follows_range && unit == 0) return;
    if (l->rules.skips_weights && layer->op->flags & QN_OP_EACH_RUN) return;
    /* A position in a flattened batch depends on its sample's place. What is gathered from there is compared. */
    if (value->type == QN_I64 && !value->is_output && l->subject->batch != l->reference->batch) return;
    const bool per_sample = twin && !(layer->op->flags & QN_OP_EACH_RUN) &&
                            qn_follows_batch(&value->shape, l->subject->batch, &twin->shape, l->reference->batch);
    if (!twin || twin->type != value->type || !(per_sample || qn_shape_equal(&value->shape, &twin->shape))) {
        if (value->is_output && !l->finding->failed)
            qn_finding_set(l->finding, layer, "%s has no output '%s' of that type and shape", l->rules.reference,
                           value->name);
        return;
    }
    if (!twin->producer || qn_plan_is_constant(l->reference->plan, twin)) return; /* no run computes it */
    const bool is_exact =
        holds_codes(value) || l->rules.floats_equal || (l->rules.every_tensor && layer->op->flags & QN_OP_EXACT);
    const qn_closeness closeness = {value->type,
                                    holds_codes(value),
                                    l->rules.allowance,
                                    qn_type_is_float(value->type) && !is_exact,
                                    holds_codes(value) && qn_has_fp8_formula(layer),
                                    unit};
    qn_pair *pair = &l->pairs[l->pair_count++];
    *pair = (qn_pair){.value = value, .twin = twin, .layer = layer, .closeness = closeness, .per_sample = per_sample};
    l->of_subject[value->id] = l->of_reference[twin->id] = pair;
}

static qn_pair *pair_of(qn_pair *const *by_id, const qn_node *node, int slot) {
    return node->out[slot] ? by_id[node->out[slot]->id] : NULL;
}

/* A GPU would take memory and time for each recording. A device need not write a result that nothing reads. */
static qn_status cut_run(qn_lockstep_spans *spans, const qn_program *program, qn_pair *const *by_id,
                         bool at_each_node) {
    qn_plan *plan = spans->plan = program->plan;
    const size_t nodes = qn_plan_node_count(plan);
    spans->span = qn_alloc(nodes, sizeof *spans->span);
    if (!spans->span) return QN_ERR_NO_MEMORY;
    for (size_t n = 0, first = 0; n < nodes; n++) {
        const qn_node *node = qn_plan_node(plan, n);
        /* Weights that are not compared wait for their reader, so that a run that waits does not hold them. */
        bool ends = (at_each_node && !(node->op->flags & QN_OP_EACH_RUN)) || n + 1 == nodes;
        bool may_fuse = n > first && !program->plans.device->has_launcher;
        for (int i = 0; i < node->output_count; i++) {
            if (!pair_of(by_id, node, i)) continue;
            ends = true;
            may_fuse &= node->out[i]->uses || node->out[i]->is_output;
        }
        if (!ends) continue;
        qn_plan_span *span = &spans->span[spans->count++];
        *span = (qn_plan_span){.first_node = first, .end_node = n + 1};
        if (may_fuse) QN_TRY(qn_plan_record_span(plan, span));
        first = n + 1;
    }
    return QN_OK;
}

static void release_spans(qn_lockstep_spans *spans) {
    for (size_t i = 0; i < spans->count; i++) qn_plan_forget_span(spans->plan, &spans->span[i]);
    qn_free(spans->span);
}

static const qn_node *last_node_of(const qn_lockstep_spans *spans, size_t index) {
    return qn_plan_node(spans->plan, spans->span[index].end_node - 1);
}

qn_status qn_lockstep_begin(qn_lockstep *l, qn_program *subject, qn_program *reference, qn_lockstep_rules rules,
                            qn_finding *finding) {
    *l = (qn_lockstep){.subject = subject, .reference = reference, .rules = rules, .finding = finding};
    l->pairs = qn_alloc((size_t)subject->graph->value_count, sizeof(qn_pair));
    l->of_subject = qn_alloc((size_t)subject->graph->value_count, sizeof(qn_pair *));
    l->of_reference = qn_alloc((size_t)reference->graph->value_count, sizeof(qn_pair *));
    l->gaps = qn_alloc((size_t)reference->batch, sizeof(qn_gap));
    if (!l->pairs || !l->of_subject || !l->of_reference || !l->gaps) return QN_ERR_NO_MEMORY;
    for (size_t n = 0; n < qn_plan_node_count(subject->plan); n++) {
        const qn_node *node = qn_plan_node(subject->plan, n);
        l->has_batch_ranges |= node->op == &qn_op_dynamic_range;
        for (int i = 0; i < node->output_count; i++)
            if (node->out[i]) add_pair(l, node, node->out[i]);
    }
    l->first_bad_pair = finding->failed ? 0 : l->pair_count; /* what an earlier look found stands */
    l->first_shown_pair = finding->wants_evidence ? l->pair_count : 0;
    QN_TRY(cut_run(&l->subject_spans, subject, l->of_subject, rules.every_tensor));
    return cut_run(&l->reference_spans, reference, l->of_reference, rules.every_tensor);
}

void qn_lockstep_release(qn_lockstep *l) {
    for (size_t i = 0; i < l->pair_count; i++) qn_free(l->pairs[i].record);
    release_spans(&l->subject_spans);
    release_spans(&l->reference_spans);
    qn_free(l->pairs);
    qn_free(l->of_subject);
    qn_free(l->of_reference);
    qn_free(l->gaps);
    qn_free(l->subject_view.room);
    qn_free(l->reference_view.room);
    *l = (qn_lockstep){0};
}

/* Both tensors of a pair on the host, in parts: one for each sample, or else the whole. */
typedef struct comparison {
    const qn_lockstep *lockstep;
    const qn_pair *pair;
    char *values;
    const char *reference;
    int parts, threads;
    int64_t length; /* of a part */
    size_t bytes;
} comparison;

static int place_of(const comparison *c, int part) {
    return c->lockstep->places && c->pair->per_sample ? c->lockstep->places[part] : part;
}

static char *values_of(const comparison *c, int part) { return c->values + (size_t)place_of(c, part) * c->bytes; }
static const char *reference_of(const comparison *c, int part) { return c->reference + (size_t)part * c->bytes; }

/* One sample's part of a value that lies on the host in the value's layout, in ONNX order. */
static qn_status cut_sample(qn_tensor **out, const qn_value *value, int parts, const void *part) {
    qn_shape shape = value->shape;
    if (parts > 1) shape.dim[0] /= parts;
    QN_TRY(qn_tensor_create(out, value->type, shape.rank, shape.dim, part));
    if (value->layout == QN_CHANNELS_LAST) qn_reorder((*out)->values, part, value->type, &shape, value->layout);
    return QN_OK;
}

/* Of the subject's operands, those that last the run are read. The others are those of the reference's record. */
static qn_status show_operand(const comparison *c, int slot, int part) {
    const qn_lockstep *l = c->lockstep;
    const qn_value *value = c->pair->layer->in[slot];
    const qn_pair *pair = l->of_subject[value->id];
    if (!pair && value->producer && !qn_plan_is_constant(l->subject->plan, value)) return QN_OK;
    const bool per_sample = pair ? pair->per_sample : value->is_input;
    const int parts = per_sample ? l->subject->batch : 1, index = pair ? part : place_of(c, part);
    qn_view view = {.values = pair ? pair->record : NULL};
    qn_tensor *tensor = NULL;
    qn_status status = pair ? QN_OK : qn_view_value(&view, l->subject, value, value->layout);
    const size_t offset = per_sample ? qn_value_bytes(value) / (size_t)parts * (size_t)index : 0;
    if (status == QN_OK) status = cut_sample(&tensor, value, parts, view.values + offset);
    if (status == QN_OK) status = qn_arrays_add(&l->finding->evidence, qn_operand_role(c->pair->layer, slot), tensor);
    qn_tensor_destroy(tensor);
    qn_free(view.room);
    return status;
}

static qn_status show_mismatch(const comparison *c, int part) {
    const qn_pair *pair = c->pair;
    qn_arrays *evidence = &c->lockstep->finding->evidence;
    qn_tensor *output = NULL, *reference = NULL;
    const int parts = pair->per_sample ? c->lockstep->subject->batch : 1;
    qn_arrays_release(evidence);
    qn_status status = cut_sample(&output, pair->value, parts, values_of(c, part));
    if (status == QN_OK) status = cut_sample(&reference, pair->value, parts, reference_of(c, part));
    if (status == QN_OK) status = qn_evidence_compare(evidence, output, reference);
    qn_tensor_destroy(output);
    qn_tensor_destroy(reference);
    QN_TRY(status);
    for (int slot = 0; slot < QN_MIN(pair->layer->input_count, QN_INPUT_SLOTS); slot++)
        if (pair->layer->in[slot]) QN_TRY(show_operand(c, slot, part));
    return qn_evidence_add(evidence, "sample", QN_I64, &(qn_shape){0}, &c->lockstep->reference->rows[part]);
}

static qn_status report_mismatch(qn_lockstep *l, const comparison *c, int part) {
    const qn_value *value = c->pair->value;
    const size_t index = (size_t)(c->pair - l->pairs);
    const int64_t first = l->gaps[part].first;
    l->mismatches += l->gaps[part].mismatches;
    if (index < l->first_bad_pair)
        qn_finding_set(l->finding, c->pair->layer, "for sample %lld, '%s' holds %.9g in %s and %.9g in %s",
                       (long long)l->reference->rows[part], value->name,
                       qn_element_get(value->type, values_of(c, part), first), l->rules.subject,
                       qn_element_get(value->type, reference_of(c, part), first), l->rules.reference);
    l->first_bad_pair = QN_MIN(l->first_bad_pair, index);
    if (index < l->first_shown_pair) QN_TRY(show_mismatch(c, part));
    l->first_shown_pair = QN_MIN(l->first_shown_pair, index);
    return QN_OK;
}

/* A part that is close enough takes the reference's values at once, while they are in cache. */
static void compare_slice(void *context, int thread) {
    const comparison *c = context;
    /* A statistic of the whole batch is the reference's to say, where the two batches hold other samples. */
    const bool is_comparable =
        c->pair->per_sample || !c->lockstep->places || c->pair->layer->op->flags & QN_OP_EACH_RUN;
    for (int part = thread; part < c->parts; part += c->threads) {
        qn_gap *gap = &c->lockstep->gaps[part];
        *gap = is_comparable ? qn_measure_gap(c->pair->closeness, values_of(c, part), reference_of(c, part), c->length)
                             : (qn_gap){.other_bits = QN_ALL_STRETCHES};
        if (gap->mismatches == 0) qn_close_gap(gap, values_of(c, part), reference_of(c, part), c->bytes);
    }
}

static qn_status compare(qn_lockstep *l, qn_pair *pair, int samples) {
    const qn_layout layout = pair->value->layout;
    const int all_parts = pair->per_sample ? l->reference->batch : 1;
    qn_team *team = l->subject->plans.device->team;
    if (pair->waits == IN_PLAN) QN_TRY(qn_view_value(&l->reference_view, l->reference, pair->twin, layout));
    QN_TRY(qn_view_value(&l->subject_view, l->subject, pair->value, layout));
    comparison c = {.lockstep = l,
                    .pair = pair,
                    .values = l->subject_view.values,
                    .reference = pair->waits == IN_PLAN ? l->reference_view.values : pair->record,
                    .parts = l->has_batch_ranges && !l->places ? all_parts : QN_MIN(all_parts, samples),
                    .length = qn_shape_count(&pair->twin->shape) / all_parts,
                    .bytes = qn_value_bytes(pair->twin) / (size_t)all_parts};
    const size_t worthwhile = (size_t)c.parts * c.bytes / LEAST_BYTES_FOR_A_THREAD + 1;
    c.threads = (int)QN_MIN((size_t)QN_MIN(qn_team_size(team), c.parts), worthwhile);
    qn_team_run(team, c.threads, compare_slice, &c);
    bool has_changed = false;
    for (int part = 0; part < c.parts; part++) {
        l->values += c.length;
        l->largest_code_gap = fmax(l->largest_code_gap, l->gaps[part].largest_code_gap);
        has_changed |= l->gaps[part].other_bits != 0;
        if (l->gaps[part].mismatches == 0) continue;
        QN_TRY(report_mismatch(l, &c, part));
        qn_close_gap(&l->gaps[part], values_of(&c, part), reference_of(&c, part), c.bytes);
    }
    pair->waits = NOWHERE;
    return has_changed ? qn_view_write_back(&l->subject_view, l->subject, pair->value) : QN_OK;
}

static bool has_references(const qn_lockstep *l, const qn_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const qn_pair *pair = pair_of(l->of_subject, node, i);
        if (pair && pair->waits == NOWHERE) return false;
    }
    return true;
}

/* Runs the subject up to a node for which the reference has no result yet. */
static qn_status advance(qn_lockstep *l, int samples) {
    const qn_lockstep_spans *spans = &l->subject_spans;
    for (; l->next_span < spans->count; l->next_span++) {
        const qn_node *node = last_node_of(spans, l->next_span);
        if (!has_references(l, node)) break;
        QN_TRY(qn_plan_run_span(spans->plan, &spans->span[l->next_span]));
        for (int i = 0; i < node->output_count; i++) {
            qn_pair *pair = pair_of(l->of_subject, node, i);
            if (pair) QN_TRY(compare(l, pair, samples));
        }
    }
    return QN_OK;
}

/* The reference's next node may overwrite what this one gave. */
static qn_status record_waiting(const qn_lockstep *l, const qn_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        qn_pair *pair = pair_of(l->of_reference, node, i);
        if (!pair || pair->waits != IN_PLAN) continue;
        if (!pair->record) pair->record = qn_alloc(qn_value_bytes(pair->twin), 1);
        if (!pair->record) return QN_ERR_NO_MEMORY;
        QN_TRY(qn_plan_read(pair->record, l->reference->plan, pair->twin, pair->value->layout));
        pair->waits = RECORDED;
    }
    return QN_OK;
}

/* After the reference has run that node. Evidence shows a layer's operands, so for it all results are recorded. */
static qn_status follow(qn_lockstep *l, const qn_node *node, int samples) {
    for (int i = 0; i < node->output_count; i++) {
        qn_pair *pair = pair_of(l->of_reference, node, i);
        if (pair) pair->waits = IN_PLAN;
    }
    if (l->finding->wants_evidence) QN_TRY(record_waiting(l, node));
    QN_TRY(advance(l, samples));
    return record_waiting(l, node);
}

qn_status qn_lockstep_run(qn_lockstep *locksteps, int count, int samples) {
    const qn_lockstep_spans *spans = &locksteps->reference_spans;
    for (int k = 0; k < count; k++) {
        locksteps[k].next_span = 0;
        QN_TRY(advance(&locksteps[k], samples));
    }
    for (size_t i = 0; i < spans->count; i++) {
        QN_TRY(qn_plan_run_span(spans->plan, &spans->span[i]));
        for (int k = 0; k < count; k++) QN_TRY(follow(&locksteps[k], last_node_of(spans, i), samples));
    }
    return QN_OK;
}
