#include "session/padding.h"

#include "session/gather.h"
#include "session/program.h"

static const qn_feed *feed_of_mask(const qn_program *program) {
    const qn_value *mask = qn_mask_of_tokens(program->graph);
    for (const qn_feed *feed = program->feeds; mask && feed < program->feeds + program->feed_count; feed++)
        if (feed->input == mask && feed->kind == QN_FEEDS_BATCH && program->batch != QN_WHOLE_ARRAYS) return feed;
    return NULL;
}

qn_status qn_padding_load(qn_program *program) {
    qn_padding *p = &program->padding;
    const qn_graph *graph = program->graph;
    const qn_feed *feed = feed_of_mask(program);
    p->has_any = false;
    if (!feed) return QN_OK;
    const qn_value *mask = feed->input;
    const int64_t width = mask->shape.dim[1], length = qn_token_input(graph, QN_TOKEN_IDS)->value->shape.dim[1];
    const int64_t count = program->batch * length;
    QN_TRY(qn_reserve(&p->mask, &p->mask_capacity, qn_value_bytes(mask) + 1, 1));
    QN_TRY(qn_reserve(&p->is_padding, &p->flag_capacity, (size_t)count + 1, sizeof *p->is_padding));
    QN_TRY(qn_reserve(&p->places, &p->place_capacity, (size_t)graph->value_count, sizeof *p->places));
    QN_TRY(qn_feed_gather(p->mask, feed, program->rows, program->batch));
    for (int64_t i = 0; i < count; i++) {
        p->is_padding[i] = qn_element_get(mask->type, p->mask, i / length * width + width - length + i % length) == 0;
        p->has_any |= p->is_padding[i];
    }
    if (p->has_any) qn_trace_tokens(p->places, graph);
    return QN_OK;
}

void qn_padding_release(qn_padding *padding) {
    qn_free(padding->is_padding);
    qn_free(padding->places);
    qn_free(padding->mask);
}

bool qn_is_padding(const qn_padding *padding, const qn_value *value, int64_t element) {
    for (qn_token_index which = QN_OF_TOKEN; padding->has_any && which <= QN_OF_KEY; which++) {
        const qn_token_place *place = &padding->places[value->id];
        if (qn_place_has(place, which) && padding->is_padding[qn_token_at(place, which, element)]) return true;
    }
    return false;
}

int64_t qn_padding_run(const qn_padding *padding, const qn_value *value) {
    int64_t run = qn_shape_count(&value->shape);
    for (qn_token_index which = 0; padding->has_any && which < QN_TOKEN_INDICES; which++)
        if (qn_place_has(&padding->places[value->id], which))
            run = QN_MIN(run, padding->places[value->id].stride[which]);
    return run;
}
