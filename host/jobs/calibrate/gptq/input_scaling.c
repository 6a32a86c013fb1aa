/* Rounding a weight costs its group's squared step, times its input's squared pivot in U. With the weights of input j
 * multiplied by s[j], and a group's range taken for the 4-norm of its weights, a group's cost is
 *
 *     (sum over outputs of sqrt(sum over j of (w[j] s[j])^4)) * (sum over j of pivot[j]^2 / s[j]^2).
 *
 * The total is least where its derivatives vanish, which is solved for s by iteration. */
#include "jobs/calibrate/gptq/input_scaling.h"

#include <math.h>

/* Factors stay within this of their geometric mean, which is 1. */
#define GREATEST_FACTOR 8.0

enum { ITERATIONS = 6, MOST_OUTPUTS = 512 };

typedef struct input {
    int channel;       /* the first input that must have the same factor */
    double cost;       /* its squared pivot */
    double stretch;    /* s */
    double gain, loss; /* of the total, for a relative rise in s */
} input;

qn_status qn_prepare_input_scaling(qn_equalization *channels, qn_graph *model) {
    QN_TRY(qn_trace_channels(channels, model));
    for (const qn_rescaling *r = channels->rescaling; r < channels->rescaling + channels->rescaling_count; r++) {
        const bool is_of_operand = r->kind == QN_RESCALE_OPERAND;
        if (!is_of_operand && r->kind != QN_RESCALE_LAYER_OUT) continue;
        const int slot = is_of_operand ? r->slot : QN_LAYER_BIAS;
        const qn_value *shared = r->node->in[slot];
        if (shared && qn_value_is_initializer(shared) && !qn_value_sole_reader(shared))
            qn_node_set_input(r->node, slot, qn_graph_add_tensor(model, shared->name, ".scaled", shared->data));
    }
    return model->status;
}

static bool is_of_site(const qn_site *site, const qn_node *node) {
    for (int i = 0; i < site->layer_count; i++)
        if (site->layers[i] == node) return true;
    return false;
}

/* What the sweep holds of earlier blocks would not get the factors. */
static bool is_earlier_in_block(const qn_node *node, const qn_model_block *block, const qn_site *site) {
    for (const qn_node *at = block->first; at != site->layers[0]; at = at->next)
        if (at == node) return true;
    return false;
}

/* The change must keep the graph's shape too, so an operand needs an entry for each channel already. */
static bool is_free_change(const qn_rescaling *r) {
    if (r->kind != QN_RESCALE_OPERAND) return r->kind == QN_RESCALE_LAYER_OUT;
    const qn_value *operand = r->node->in[r->slot];
    return qn_value_is_initializer(operand) && qn_shape_count(&operand->shape) == qn_map_size(&r->map) &&
           operand->shape.rank > 0 && operand->shape.dim[operand->shape.rank - 1] == qn_map_size(&r->map);
}

/* NULL unless they can take factors. */
static const qn_channel_map *channels_of(const qn_equalization *e, const qn_model_block *block, const qn_site *site) {
    const qn_rescaling *end = e->rescaling + e->rescaling_count;
    const qn_channel_map *map = NULL;
    int readers = 0;
    for (const qn_rescaling *r = e->rescaling; r < end; r++)
        if (r->kind == QN_RESCALE_LAYER_IN && is_of_site(site, r->node)) map = &r->map, readers++;
    if (readers < site->layer_count || !map || qn_map_size(map) != site->length) return NULL;
    for (const qn_rescaling *r = e->rescaling; r < end; r++) {
        if (qn_map_group(e, &r->map) != qn_map_group(e, map)) continue;
        if (r->kind == QN_RESCALE_LAYER_IN ? !is_of_site(site, r->node)
                                           : !is_free_change(r) || !is_earlier_in_block(r->node, block, site))
            return NULL;
    }
    for (int64_t j = 0; j < site->length; j++) {
        const qn_channel *channel = &e->channel[qn_map_channel(e, map, j)];
        if (channel->is_fixed || channel->is_gate || channel->is_product) return NULL;
    }
    return map;
}

static double fourth_power(double x) { return x * x * (x * x); }

static void add_group(input *inputs, qn_matrix w, double importance) {
    double costs = 0, squared_ranges = 0;
    for (int64_t j = 0; j < w.columns; j++) costs += inputs[j].cost / (inputs[j].stretch * inputs[j].stretch);
    for (int64_t c = 0; c < w.rows; c++) {
        const float *row = qn_matrix_row(w, c);
        double sum = 0;
        for (int64_t j = 0; j < w.columns; j++) sum += fourth_power(row[j] * inputs[j].stretch);
        if (sum == 0) continue;
        const double each = importance * costs / sqrt(sum);
        squared_ranges += sqrt(sum);
        for (int64_t j = 0; j < w.columns; j++) inputs[j].loss += each * fourth_power(row[j] * inputs[j].stretch);
    }
    for (int64_t j = 0; j < w.columns; j++)
        inputs[j].gain += importance * squared_ranges * inputs[j].cost / (inputs[j].stretch * inputs[j].stretch);
}

/* Each layer's errors count in relation to its weights, of which some rows are enough to look at. */
static void add_layer(input *inputs, const qn_site *site, const qn_node *layer) {
    qn_matrix w = qn_weights_of(layer);
    const int64_t step = (w.rows + MOST_OUTPUTS - 1) / MOST_OUTPUTS;
    const double qmax = qn_quantizer_get(qn_group_quantizer(layer)).bounds.qmax;
    double squares = 0;
    w.rows /= step;
    w.stride *= step;
    for (int64_t c = 0; c < w.rows; c++)
        for (int64_t j = 0; j < w.columns; j++) squares += (double)qn_matrix_row(w, c)[j] * qn_matrix_row(w, c)[j];
    for (int64_t first = 0; squares > 0 && first < site->length; first += site->group_size)
        add_group(inputs + first, qn_matrix_columns(w, first, QN_MIN(first + site->group_size, site->length)),
                  1 / (squares * qmax * qmax));
}

/* The gain falls with the square of s, and the loss rises with its fourth power. */
static void improve_stretches(input *inputs, const qn_site *site) {
    input *const end = inputs + site->length;
    double logarithms = 0;
    for (input *i = inputs; i < end; i++) i->gain = i->loss = 0;
    for (int i = 0; i < site->layer_count; i++) add_layer(inputs, site, site->layers[i]);
    for (input *i = inputs; i < end; i++)
        if (i != inputs + i->channel) inputs[i->channel].gain += i->gain, inputs[i->channel].loss += i->loss;
    for (input *i = inputs; i < end; i++) {
        if (i != inputs + i->channel)
            i->stretch = inputs[i->channel].stretch;
        else if (i->loss > 0 && i->gain > 0)
            i->stretch *= pow(i->gain / i->loss, 1.0 / 6);
        logarithms += log(i->stretch);
    }
    const double mean = exp(logarithms / (double)site->length);
    for (input *i = inputs; i < end; i++)
        i->stretch = fmin(fmax(i->stretch / mean, 1 / GREATEST_FACTOR), GREATEST_FACTOR);
}

static void choose_factors(float *factors, input *inputs, const qn_equalization *e, const qn_channel_map *map,
                           const qn_site *site, const qn_site_system *system) {
    for (int64_t j = 0; j < site->length; j++) {
        const double pivot = qn_matrix_row(system->factor, j)[j];
        input *i = &inputs[system->input_of[j]];
        *i = (input){.cost = pivot * pivot, .stretch = 1};
        while (qn_map_channel(e, map, i->channel) != qn_map_channel(e, map, system->input_of[j])) i->channel++;
    }
    for (int i = 0; i < ITERATIONS; i++) improve_stretches(inputs, site);
    for (int64_t j = 0; j < site->length; j++) factors[j] = (float)(1 / inputs[j].stretch);
}

qn_status qn_scale_inputs(bool *is_scaled, qn_equalization *channels, const qn_model_block *block, const qn_site *site,
                          const qn_site_system *system) {
    const qn_channel_map *map = channels_of(channels, block, site);
    *is_scaled = map != NULL;
    if (!map) return QN_OK;
    input *inputs = qn_alloc((size_t)site->length, sizeof *inputs);
    float *factors = qn_alloc((size_t)site->length, sizeof *factors);
    qn_status status = inputs && factors ? QN_OK : QN_ERR_NO_MEMORY;
    if (status == QN_OK) {
        choose_factors(factors, inputs, channels, map, site, system);
        qn_site_system_scale(system, site, factors);
        for (int64_t j = 0; j < site->length; j++)
            channels->channel[qn_map_channel(channels, map, j)].factor = factors[j];
        status = qn_rescale_channels(channels);
        for (int64_t j = 0; j < site->length; j++) channels->channel[qn_map_channel(channels, map, j)].factor = 1;
    }
    qn_free(inputs);
    qn_free(factors);
    return status;
}
