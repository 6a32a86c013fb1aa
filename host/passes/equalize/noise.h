/* An estimate of the rounding noise that a group's factors leave, from the statistics and the weights alone.
 *
 * Rounding adds a twelfth of its step's square to each value. The noise is that of the activations and of the weights
 * together, as a fraction of the variance at the outputs of the layers that read the group, summed over those. An
 * output channel counts by how much the layers after it depend on it. */
#ifndef QN_PASSES_EQUALIZE_NOISE_H
#define QN_PASSES_EQUALIZE_NOISE_H

#include "passes/equalize/equalize.h"

/* Its memory is the equalization's. */
typedef struct qn_noise_model {
    const qn_equalization *e;
    struct qn_reader_gains *reader;
    /* The noise that a unit of variance causes: in each channel where layers read it, and in each tensor's entries. */
    double *gain, **tensor_gain;
} qn_noise_model;

qn_status qn_noise_model_create(qn_noise_model *model, qn_equalization *e);
/* With the factors that the channels have now. */
double qn_group_noise(const qn_noise_model *model, int group);

/* What the first `halves` of the samples held in that entry, within the useful range. */
qn_interval qn_entry_range(const qn_traced_tensor *tensor, int entry, int halves);

#endif
