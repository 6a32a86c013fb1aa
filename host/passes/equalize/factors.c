/* Choosing factors. A channel's factor is a power of its weights' size over a power of its range, and each group gets
 * the two powers that leave the least noise. */
#include <math.h>

#include "passes/equalize/noise.h"
#include "passes/quantize/useful_range.h"

/* Factors that cost nothing must take away this fraction of a group's noise. */
#define LEAST_FRACTION 0.2
/* A multiplication must take away this fraction of the noise that no factors can, in the whole model, and at least that
 * of some layers that round well. */
#define PRICE 0.02
#define LEAST_PRICE 0.002
/* A few values say little of a channel's range, so that factors are worth the risk only against much noise. */
enum { ENOUGH_VALUES = 12 };
#define RISK 0.02
/* No channel is taken to be narrower than this fraction of the widest, nor its weights smaller than this of usual. */
#define LEAST_REACH (1.0 / 256)
#define LEAST_WEIGHT (1.0 / 4)
#define GREATEST_FACTOR 4096.0

typedef struct powers {
    double of_range, of_weights;
} powers;

static const powers candidates[] = {{0.25, 0},    {0.5, 0},   {0.7, 0},     {0.85, 0},
                                    {0.25, 0.25}, {0.5, 0.5}, {0.75, 0.25}, {0.25, 0.75}};

/* The best that factors can do for a group. */
typedef struct offer {
    int group;
    powers powers;
    double before, after; /* its noise */
} offer;

typedef struct chooser {
    qn_equalization *e;
    qn_noise_model model;
    /* Of the group in hand. */
    int group, *member, member_count; /* the channels that stand for others */
    int priced;                       /* the multiplications that it needs, but for those of a gate's few values */
    bool has_gate, has_few_values;
    /* By channel: its range as a fraction of the widest, its weights as one of the usual, and its greatest factor. */
    double *reach, *weight, *most;
} chooser;

static double magnitude_of(qn_interval range) { return fmaxf(-range.low, range.high); }

/* The channel whose factor is chosen for this one. */
static int base_of(const qn_equalization *e, int id) {
    while (e->channel[id].is_product) id = e->channel[id].data;
    return id;
}

/* A clamp keeps its ceiling, so no channel may be stretched against it. */
static void measure_tensor(const chooser *c, const qn_traced_tensor *tensor, int halves) {
    const qn_equalization *e = c->e;
    const qn_node *quantizer = qn_value_made_by(tensor->value, &qn_op_fake_quant);
    const double ceiling = quantizer ? qn_quantizer_get(quantizer).bounds.clip_max : INFINITY;
    double widest = 0;
    for (int i = 0; i < qn_map_size(&tensor->map); i++)
        widest = fmax(widest, magnitude_of(qn_entry_range(tensor, i, halves)) * qn_entry_factor(e, &tensor->map, i));
    for (int i = 0; widest > 0 && i < qn_map_size(&tensor->map); i++) {
        const qn_interval range = qn_entry_range(tensor, i, halves);
        const double factor = qn_entry_factor(e, &tensor->map, i);
        const int id = base_of(e, qn_map_channel(e, &tensor->map, i));
        c->reach[id] = fmax(c->reach[id], magnitude_of(range) * factor / widest);
        if (range.high > 0) c->most[id] = fmin(c->most[id], ceiling / (QN_HEADROOM * range.high * factor));
    }
}

/* With the factors that the gates have so far. */
static void measure_group(const chooser *c, int halves) {
    const qn_equalization *e = c->e;
    double logarithms = 0, count = 0;
    for (const int *id = c->member; id < c->member + c->member_count; id++) {
        c->reach[*id] = LEAST_REACH;
        c->most[*id] = GREATEST_FACTOR;
        c->weight[*id] = 0;
    }
    for (const qn_traced_tensor *tensor = e->tensor; tensor < e->tensor + e->tensor_count; tensor++)
        if (qn_map_group(e, &tensor->map) == c->group) measure_tensor(c, tensor, halves);
    for (const int *id = c->member; id < c->member + c->member_count; id++)
        c->weight[base_of(e, *id)] += c->model.gain[*id] / pow(e->channel[*id].factor, 2);
    for (const int *id = c->member; id < c->member + c->member_count; id++)
        if (c->weight[*id] > 0) logarithms += log(c->weight[*id]), count++;
    const double usual = exp(logarithms / fmax(count, 1));
    for (const int *id = c->member; id < c->member + c->member_count; id++)
        c->weight[*id] = fmax(sqrt(c->weight[*id] / usual), LEAST_WEIGHT);
}

/* To eighths of an octave, so that the last bits of the statistics, which depend on the batches, do not matter. */
static float rounded_factor(const chooser *c, double factor) {
    if (c->has_gate) return (float)(QN_GATE_STEPS / fmax(rint(QN_GATE_STEPS / factor), 1));
    return (float)exp2(rint(8 * log2(factor)) / 8);
}

static double raw_factor(const chooser *c, int id, powers p) {
    return pow(c->weight[id], p.of_weights) / pow(c->reach[id], p.of_range);
}

/* For the gates, or for the others. A product comes after the channels that it is of. */
static void set_some_factors(const chooser *c, powers p, int halves, bool of_gates) {
    qn_channel *channel = c->e->channel;
    double least = INFINITY;
    measure_group(c, halves);
    for (const int *id = c->member; id < c->member + c->member_count; id++)
        if (!channel[*id].is_product && channel[*id].is_gate == of_gates) least = fmin(least, raw_factor(c, *id, p));
    for (const int *id = c->member; id < c->member + c->member_count; id++) {
        if (channel[*id].is_product || channel[*id].is_gate != of_gates || channel[*id].is_fixed) continue;
        const double factor = fmin(raw_factor(c, *id, p) / least, c->most[*id]);
        channel[*id].factor = factor > 1 ? rounded_factor(c, factor) : 1;
    }
    for (const int *id = c->member; id < c->member + c->member_count; id++)
        if (channel[*id].is_product)
            channel[*id].factor = channel[channel[*id].data].factor * channel[channel[*id].gate].factor;
}

static void set_factors(const chooser *c, powers p, int halves) {
    bool has_gates = false;
    for (const int *id = c->member; id < c->member + c->member_count; id++) {
        c->e->channel[*id].factor = 1;
        has_gates |= c->e->channel[*id].is_gate;
    }
    if (has_gates) set_some_factors(c, (powers){p.of_range, 0}, halves, true);
    set_some_factors(c, p, halves, false);
}

static void open_group(chooser *c, int group) {
    const qn_equalization *e = c->e;
    c->group = group;
    c->member_count = c->priced = 0;
    c->has_gate = c->has_few_values = false;
    for (const qn_traced_tensor *tensor = e->tensor; tensor < e->tensor + e->tensor_count; tensor++)
        c->has_few_values |= qn_map_group(e, &tensor->map) == group && tensor->values_seen < ENOUGH_VALUES;
    for (int i = group; i < (int)e->channel_count; i++)
        if (e->channel[i].group == group && e->channel[i].same == i) c->member[c->member_count++] = i;
    for (const qn_rescaling *r = e->rescaling; r < e->rescaling + e->rescaling_count; r++) {
        if (qn_map_group(e, &r->map) != group) continue;
        c->priced += qn_adds_multiplication(r) && !e->channel[r->map.id[0]].is_gate;
        c->has_gate |= r->kind == QN_RESCALE_GATE;
    }
}

/* Candidates come from half of the samples and are judged on all. That rules out the powers that would stretch a
 * channel beyond what its samples can vouch for, as with the rare features before a classifier. */
static offer make_offer(chooser *c, int group) {
    const double before = qn_group_noise(&c->model, group);
    offer best = {group, {0, 0}, before, before};
    open_group(c, group);
    for (int i = 0; i < QN_COUNTOF(candidates); i++) {
        set_factors(c, candidates[i], 1);
        const double noise = qn_group_noise(&c->model, group);
        if (noise < best.after) best = (offer){group, candidates[i], before, noise};
    }
    return best;
}

static void take_if_it_pays(chooser *c, const offer *o, double price) {
    open_group(c, o->group);
    const double least_gain = fmax(LEAST_FRACTION * o->before, price * c->priced + RISK * c->has_few_values);
    const bool pays = isfinite(o->before) && o->before - o->after > least_gain;
    set_factors(c, pays ? o->powers : (powers){0, 0}, QN_HALVES);
    c->e->groups += pays;
}

static qn_status find_useful_range(qn_traced_tensor *tensor) {
    qn_interval seen = {0, 0};
    if (!tensor->seen || !qn_has_own_range(tensor->value->producer)) return QN_OK;
    for (int i = 0; i < qn_map_size(&tensor->map); i++) {
        const qn_interval range = qn_entry_range(tensor, i, QN_HALVES);
        seen = (qn_interval){fminf(seen.low, range.low), fmaxf(seen.high, range.high)};
    }
    return qn_find_useful_range(&tensor->useful, tensor->value->producer, seen);
}

qn_status qn_choose_factors(qn_equalization *e) {
    chooser c = {.e = e,
                 .member = qn_pool_alloc(&e->pool, e->channel_count, sizeof(int)),
                 .reach = qn_pool_alloc(&e->pool, e->channel_count, sizeof(double)),
                 .weight = qn_pool_alloc(&e->pool, e->channel_count, sizeof(double)),
                 .most = qn_pool_alloc(&e->pool, e->channel_count, sizeof(double))};
    bool *is_done = qn_pool_alloc(&e->pool, e->channel_count, sizeof(bool));
    offer *offers = qn_pool_alloc(&e->pool, e->tensor_count, sizeof *offers);
    size_t count = 0;
    double remaining = 0;
    if (!offers || !c.member || !c.reach || !c.weight || !c.most || !is_done) return QN_ERR_NO_MEMORY;
    for (size_t i = 0; i < e->tensor_count; i++) QN_TRY(find_useful_range(&e->tensor[i]));
    QN_TRY(qn_noise_model_create(&c.model, e));
    for (size_t i = 0; i < e->tensor_count; i++) {
        const int group = qn_map_group(e, &e->tensor[i].map);
        if (is_done[group] || !e->tensor[i].seen) continue;
        is_done[group] = true;
        offers[count] = make_offer(&c, group);
        remaining += isfinite(offers[count].after) ? offers[count].after : 0;
        count++;
    }
    for (size_t i = 0; i < count; i++) take_if_it_pays(&c, &offers[i], fmax(PRICE * remaining, LEAST_PRICE));
    return QN_OK;
}
