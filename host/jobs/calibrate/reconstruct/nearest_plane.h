/* Rounding the weights of a linear map so that its outputs change least, and not the weights themselves.
 *
 * For each output, the change e of its weights should minimize e'He - 2e'g, where H is the covariance of the inputs and
 * g their covariance with what the output now lacks. With H = U'U and U'z = g that is |Ue - z|^2, less a constant. U is
 * triangular, so the weights can be rounded from the last to the first, each making up for the errors of those before
 * it. This is Babai's nearest plane algorithm, which GPTQ applies to layers. */
#ifndef QN_JOBS_CALIBRATE_RECONSTRUCT_NEAREST_PLANE_H
#define QN_JOBS_CALIBRATE_RECONSTRUCT_NEAREST_PLANE_H

#include "jobs/calibrate/reconstruct/matrix.h"

/* Turns [H g] into [U z], in place. It has a row for each input, and only H's upper triangle is read. */
qn_status qn_factorize(qn_multiplier *multiplier, qn_matrix a);

/* Rounds those rows. It finds in them, in `work`, the part of z that later rows have left, and leaves e there. */
typedef void qn_round_rows(const void *state, int64_t first, int64_t end);

typedef struct qn_substitution {
    qn_multiplier *multiplier;
    qn_matrix factor; /* U */
    qn_matrix work;   /* z at first, and e in the end */
    int64_t step;     /* rows are rounded so many at a time, counted from the first */
    qn_round_rows *round;
    const void *state;
} qn_substitution;

/* Rounds all rows, from the last to the first. */
qn_status qn_substitute_back(const qn_substitution *substitution);

enum { QN_NO_PARTNER = -1 };

/* Its matrices have a row for each input, and a column for each output. */
typedef struct qn_rounding_problem {
    qn_matrix factors; /* [U z] */
    qn_matrix weights;
    float qmax;
    /* For each input, up to two whose codes may each sum with its own to no more than qmax. */
    const int64_t (*partners)[2];
} qn_rounding_problem;

/* Fills `codes`. `scales` holds one for each output to start from, and gets the best of several that are tried. */
qn_status qn_round_to_nearest_plane(qn_matrix codes, float *scales, qn_multiplier *multiplier,
                                    const qn_rounding_problem *problem);

#endif
