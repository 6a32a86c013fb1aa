/* Choosing the layers to leave in float: first those that remove the most error for the multiplications that they take
 * off the integer kernels. A layer's result is only in float if the layers that read it are too, so those go with it.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/analysis/search/trials.h"
#include "jobs/calibrate/gptq/gptq.h"
#include "passes/layer.h"
#include "passes/quantize/placement.h"

/* What converting to floats and back costs any layer, as a share of the model's multiplications. */
#define OVERHEAD 0.002
/* A model that is likely to pass gets more layers in float, for a margin, only while this share stays on integers, and
 * only those whose share of the squared error is this many times their share of the multiplications. */
#define LEAST_SHARE_FOR_MARGIN 0.85
#define BARGAIN 2
/* From one trial to the next, the error should fall to between these fractions. */
#define BOLDEST_STEP 0.5
#define SMALLEST_STEP 0.85
/* A layer with less than this share of the multiplications is not worth a trial to put it back. */
#define LEAST_TO_PUT_BACK 0.01

enum { MOST_PUT_BACK_TRIALS = 8 };

typedef struct offer {
    int layer;
    double error; /* its share of the squared error */
    double worth;
    bool is_taken;
} offer;

typedef struct chooser {
    qn_search *s;
    qn_search_recipe recipe;
    bool *in_float;
    double *cost; /* by layer: its share of the multiplications */
    bool *reads;  /* by reader, and within that by layer */
    offer *offers;
    int offer_count;
    double error_left, integer_share; /* as the offers that were taken should leave them */
} chooser;

static bool goes_with(const chooser *c, int other, int layer) {
    return !c->in_float[other] &&
           (other == layer || c->reads[(size_t)other * (size_t)c->s->owners.count + (size_t)layer]);
}

static double added_cost(const chooser *c, int layer) {
    double cost = 0;
    for (int i = 0; i < c->s->owners.count; i++) cost += goes_with(c, i, layer) ? c->cost[i] : 0;
    return cost;
}

static int best_first(const void *first, const void *second) {
    const offer *a = first, *b = second;
    return a->worth > b->worth ? -1 : a->worth < b->worth ? 1 : a->layer - b->layer;
}

static bool has_namesake(const qn_graph *graph, const qn_node *node) {
    QN_EACH_NODE (other, graph)
        if (other->op == node->op && strcmp(qn_node_label(other), qn_node_label(node)) == 0) return true;
    return false;
}

/* A layer that calibration has added cannot be named in a pattern. It counts as a part of the one that it reads, whose
 * offer is returned. */
static offer *offer_for(chooser *c, offer *const *offer_of, int layer, const qn_graph *uncalibrated) {
    const qn_owners *o = &c->s->owners;
    if (has_namesake(uncalibrated, o->layer[layer].node)) {
        c->offers[c->offer_count].layer = layer;
        return &c->offers[c->offer_count++];
    }
    for (int earlier = 0; earlier < layer; earlier++)
        if (qn_reads_from(o, layer, earlier)) return offer_of[earlier];
    return NULL;
}

static qn_status list_offers(chooser *c, const qn_graph *uncalibrated) {
    const qn_owners *o = &c->s->owners;
    const double multiplies = qn_count_multiplies(o->graph);
    offer **offer_of = qn_graph_alloc(o->graph, (size_t)o->count, sizeof(offer *));
    double squares = 0;
    QN_TRY(o->graph->status);
    for (int i = 0; i < o->count; i++) {
        const double error = fmin(o->layer[i].error_alone, 1); /* also for NaN */
        offer *own = offer_of[i] = offer_for(c, offer_of, i, uncalibrated);
        squares += error * error;
        if (own) own->error += error * error;
        if (!own || own->layer != i) continue;
        c->cost[i] = qn_node_multiplies(o->layer[i].node) / multiplies;
        for (int earlier = 0; earlier < i; earlier++)
            if (offer_of[earlier] && qn_reads_from(o, i, earlier))
                c->reads[(size_t)i * (size_t)o->count + (size_t)offer_of[earlier]->layer] = true;
    }
    for (offer *each = c->offers; each < c->offers + c->offer_count && squares > 0; each++) {
        each->error /= squares;
        each->worth = each->error / (added_cost(c, each->layer) + OVERHEAD);
    }
    qsort(c->offers, (size_t)c->offer_count, sizeof *c->offers, best_first);
    return QN_OK;
}

/* Some layer with weights must stay on integers. Tells whether any was added. */
static bool take(chooser *c, offer *taken) {
    const qn_owners *o = &c->s->owners;
    int staying = 0;
    bool adds = false;
    for (const offer *each = c->offers; each < c->offers + c->offer_count; each++)
        staying += !c->in_float[each->layer] && qn_has_weights(o->layer[each->layer].node);
    for (int i = 0; i < o->count; i++) {
        if (!goes_with(c, i, taken->layer) || (staying == 1 && qn_has_weights(o->layer[i].node))) continue;
        staying -= qn_has_weights(o->layer[i].node);
        c->integer_share -= c->cost[i];
        adds = c->in_float[i] = true;
    }
    taken->is_taken = true;
    c->error_left -= taken->error;
    return adds;
}

static bool is_bargain(const chooser *c, const offer *o, double error_left) {
    const double cost = added_cost(c, o->layer);
    return c->integer_share - cost >= LEAST_SHARE_FOR_MARGIN && o->error >= BARGAIN * cost * error_left;
}

/* Takes offers until the error should be low enough, if a drop is in proportion to it. Tells whether any layer was
 * added. */
static bool take_offers(chooser *c, const qn_forecast *gate, bool only_bargains) {
    const double step = fmin(fmax((gate->limit - gate->margin) / gate->expected, BOLDEST_STEP), SMALLEST_STEP);
    const double before = c->error_left;
    bool adds = false;
    for (offer *next = c->offers; next < c->offers + c->offer_count; next++) {
        if (next->is_taken || (only_bargains && !is_bargain(c, next, before))) continue;
        adds |= take(c, next);
        if (adds && c->error_left <= step * step * before) break;
    }
    return adds;
}

/* Bargains come first, unless they could not remove even a part of the error that is worth a trial. */
static bool has_bargains(const chooser *c) {
    double error = 0;
    for (const offer *next = c->offers; next < c->offers + c->offer_count; next++)
        if (!next->is_taken && is_bargain(c, next, c->error_left)) error += next->error;
    return c->error_left - error < QN_WORTHWHILE_FRACTION * QN_WORTHWHILE_FRACTION * c->error_left;
}

/* Beyond the bargains, layers stay in float only if the model is then likely to pass. A better forecast without less
 * error is chance. */
static qn_status grow(chooser *c) {
    qn_search *s = c->s;
    qn_trial_outcome tried = s->reached;
    while (!qn_is_safe(&s->reached.gate)) {
        const bool only_bargains = has_bargains(c), was_likely = qn_is_likely_to_pass(&s->reached.gate);
        if ((was_likely && !only_bargains) || !take_offers(c, &tried.gate, only_bargains)) break;
        QN_TRY(qn_try_recipe(&tried, s, c->recipe));
        const bool helps = only_bargains && tried.error < QN_WORTHWHILE_FRACTION * s->reached.error;
        const bool passes = qn_is_safe(&tried.gate) || (!was_likely && qn_is_likely_to_pass(&tried.gate));
        if (helps || (passes && tried.error < s->reached.error)) QN_TRY(qn_choose_latest(s, c->recipe, tried));
    }
    return QN_OK;
}

static bool is_good_enough(const qn_search *s, const qn_forecast *gate) {
    return s->reached.integer_share >= LEAST_SHARE_FOR_MARGIN ? qn_is_safe(gate) : qn_is_likely_to_pass(gate);
}

/* The costliest first. */
static qn_status put_back(chooser *c) {
    qn_search *s = c->s;
    if (!s->best.in_float || !is_good_enough(s, &s->reached.gate)) return QN_OK;
    for (int trial = 0; trial < MOST_PUT_BACK_TRIALS; trial++) {
        qn_trial_outcome tried;
        int costliest = QN_NO_LAYER, count = 0;
        for (int i = 0; i < s->owners.count; i++) {
            count += c->in_float[i] = s->best.in_float[i];
            if (c->in_float[i] && (costliest == QN_NO_LAYER || c->cost[i] > c->cost[costliest])) costliest = i;
        }
        if (count < 2 || c->cost[costliest] < LEAST_TO_PUT_BACK) break;
        c->in_float[costliest] = false;
        c->cost[costliest] = 0;
        QN_TRY(qn_try_recipe(&tried, s, c->recipe));
        if (is_good_enough(s, &tried.gate)) QN_TRY(qn_choose_latest(s, c->recipe, tried));
    }
    return QN_OK;
}

static qn_status rank(qn_search *s, const qn_candidate *ranked) {
    qn_graph *plain = NULL;
    if (!qn_has_had_gptq(ranked->prepared)) return qn_rank_layers(&s->owners, s->job, ranked->prepared);
    qn_status status = qn_graph_clone(&plain, ranked->teacher);
    if (status == QN_OK) status = qn_calibrate_without_gptq(s->job, plain);
    if (status == QN_OK) status = qn_rank_layers(&s->owners, s->job, plain);
    qn_graph_destroy(plain);
    return status;
}

/* Layers are ranked against the same weights in float, which a model with fitted weights no longer has. But what
 * reconstruction leaves of the error of wide weights is too little to count. */
qn_status qn_search_float_layers(qn_search *s) {
    const bool is_fitted =
        s->best.trains || (s->best.reconstruction && qn_weight_bits(s->job->options) < QN_LEAST_WIDE_BITS);
    if (is_fitted) QN_TRY(qn_build_candidate(s, (qn_search_recipe){.calibrator = s->best.calibrator}));
    const qn_candidate *ranked = is_fitted ? &s->latest : s->chosen;
    QN_TRY(rank(s, ranked));
    qn_graph *memory = s->owners.graph;
    const size_t count = (size_t)s->owners.count;
    chooser c = {.s = s,
                 .recipe = s->best,
                 .in_float = qn_graph_alloc(memory, count, sizeof(bool)),
                 .cost = qn_graph_alloc(memory, count, sizeof(double)),
                 .reads = qn_graph_alloc(memory, count * count, sizeof(bool)),
                 .offers = qn_graph_alloc(memory, count, sizeof(offer)),
                 .error_left = 1,
                 .integer_share = s->reached.integer_share};
    QN_TRY(memory->status);
    c.recipe.in_float = c.in_float;
    QN_TRY(list_offers(&c, ranked->teacher));
    QN_TRY(grow(&c));
    return put_back(&c);
}
