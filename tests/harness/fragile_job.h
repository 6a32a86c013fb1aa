/* A model of two classes with one fragile layer, for the gate, sensitivity and the search. */
#ifndef QN_TESTS_FRAGILE_JOB_H
#define QN_TESTS_FRAGILE_JOB_H

#include "harness/program.h"

/* Equalization would mend the layer. */
#define FRAGILE_JOB                                                                                                    \
    "quantize @net.onnx --data @data.npz --eval-data @held.npz -o @out.onnx --device cpu --quiet --equalize=false "

/* Labelled with the predictions of the model's output y, if at all. */
void qn_test_write_samples(const char *file, const char *tensor, const qn_model *model, bool with_labels);
/* Writes that job's files. Channel 1 of the layer `weak, "odd"` is `factor` times too large, and the layer after it
 * makes up for that. */
void qn_test_write_fragile_job(float factor, bool with_labels);

#endif
