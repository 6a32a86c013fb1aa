/* The loss of a classifier, and the optimizers. */
#ifndef QN_DEVICE_KERNELS_TRAINING_H
#define QN_DEVICE_KERNELS_TRAINING_H

#include "device/kernels/notation.h"

/* clang-format off */

#define QN_SMALLEST_PROBABILITY 1e-30f

typedef struct qn_cross_entropy_params {
    int rows, classes;
    int on_probabilities;
    float loss_of_zero;
} qn_cross_entropy_params;

/* cross_entropy, close (rank is exact): labels (int32) lie in [0, classes).
 *     loss[row] = -log softmax(scores)[label], NaN if the label's score is; on probabilities, -log scores[label],
 *         or loss_of_zero if that is 0
 *     [rank[row]] (int32) = how many classes score more than the label, or as much with a lower index; `classes` if the
 *         label's score is NaN
 *     [gradient] = the derivative of the mean of loss for scores; on probabilities, at the label,
 *         -1 / (rows * max(scores[label], QN_SMALLEST_PROBABILITY)) */
#define QN_ARGUMENTS_cross_entropy(OUT, IN, EPILOGUE) \
    OUT(QN_CROSS_ENTROPY_LOSS, loss, F32, p->rows, CLOSE) \
    OUT(QN_CROSS_ENTROPY_RANK, rank, I32, p->rows, OPTIONAL) \
    OUT(QN_CROSS_ENTROPY_GRADIENT, gradient, F32, (int64_t)p->rows * p->classes, CLOSE | OPTIONAL) \
    IN(QN_CROSS_ENTROPY_SCORES, scores, F32, (int64_t)p->rows * p->classes, REQUIRED) \
    IN(QN_CROSS_ENTROPY_LABELS, labels, I32, p->rows, REQUIRED)

enum { QN_OPTIMIZER_SGD, QN_OPTIMIZER_ADAM };

typedef struct qn_optimizer_params {
    int count, rule;
    float beta1, beta2, epsilon, weight_decay;
} qn_optimizer_params;

/* optimizer, exact: updates w, m and [v] in place. rates = {lr, 1 / (1 - beta1^t), 1 / (1 - beta2^t)}.
 * With 0 for rates[1], nothing changes.
 * sgd:  m = beta1 * m + (g + weight_decay * w);  w = w - lr * m
 * adam: m = beta1 * m + (1 - beta1) * g;  v = beta2 * v + (1 - beta2) * (g * g)
 *       w = w - lr * (m * rates[1] / (sqrt(v * rates[2]) + epsilon) + weight_decay * w) */
#define QN_ARGUMENTS_optimizer(OUT, IN, EPILOGUE) \
    OUT(QN_OPTIMIZER_W, w, F32, p->count, UPDATED) \
    OUT(QN_OPTIMIZER_M, m, F32, p->count, UPDATED) \
    OUT(QN_OPTIMIZER_V, v, F32, p->count, UPDATED | OPTIONAL) \
    IN(QN_OPTIMIZER_G, g, F32, p->count, REQUIRED) \
    IN(QN_OPTIMIZER_RATES, rates, F32, 3, REQUIRED)

/* clang-format on */

#endif
