/* Kernels that move floats or work on them one by one, and reductions. */
#ifndef QN_DEVICE_KERNELS_ELEMENTWISE_H
#define QN_DEVICE_KERNELS_ELEMENTWISE_H

#include "device/kernels/notation.h"

/* clang-format off */

typedef struct qn_copy_params {
    qn_walk walk;     /* operand 0 is x, operand 1 is y */
    int element_size; /* 1, 2, 4 or 8 */
} qn_copy_params;

/* copy, exact: y = [x], or else zeros, for elements of any type. Where strides are negative, an argument starts at
 * the lowest element that the walk touches. y may be x where both are walked densely. */
#define QN_ARGUMENTS_copy(OUT, IN, EPILOGUE) \
    OUT(QN_COPY_Y, y, ANY(type_of_size(p->element_size)), span(&p->walk, 1), REQUIRED) \
    IN(QN_COPY_X, x, ANY(type_of_size(p->element_size)), span(&p->walk, 0), OPTIONAL)

/* Each operation is rounded to float on its own. clamp passes NaN through. */
enum {
    QN_MAP_AFFINE,            /* alpha * a + beta */
    QN_MAP_CLIP,              /* min(max(a, alpha), beta), passing NaN through */
    QN_MAP_SQRT,              /* sqrt(a) */
    QN_MAP_SIGMOID,           /* the rational function in docs/reference/arithmetic.md */
    QN_MAP_HARD_SIGMOID,      /* h(a) = clamp(alpha * a + beta, 0, 1) */
    QN_MAP_HARD_SWISH,        /* a * h(a) */
    QN_MAP_ADD,               /* a + b */
    QN_MAP_SUB,               /* a - b */
    QN_MAP_MUL,               /* a * b */
    QN_MAP_DIV,               /* a / b */
    QN_MAP_BLEND,             /* alpha * a + beta * b */
    QN_MAP_CLIP_GRAD,         /* alpha < b < beta ? a : 0 */
    QN_MAP_SIGMOID_GRAD,      /* a * (s * (1 - s)), where s = sigmoid(b) */
    QN_MAP_HARD_SIGMOID_GRAD, /* 0 < t < 1 ? a * alpha : 0, where t = alpha * b + beta */
    QN_MAP_HARD_SWISH_GRAD,   /* t <= 0 ? 0 : t >= 1 ? a : a * (t + alpha * b), with the same t */
    QN_MAP_MUL_ADD,           /* a * b + c */
    QN_MAP_DIVIDE_BY,         /* a / alpha */
    QN_MAP_LEVELS,            /* (alpha * inv(b)) * a, where inv(b) = 1 / (b <= 1e-30 ? b + 1e-6 : b) */
    QN_MAP_LEVELS_CLIPPED,    /* the same of clamp(a, -b, b) */
    QN_MAP_ROUND_EVEN,        /* clamp(r, alpha, beta), where r is a rounded with ties to even */
    QN_MAP_ROUND_AWAY,        /* the same with ties away from zero, decided on a itself and not on a + 0.5 */
    QN_MAP_ROUND_E4M3,        /* the same to 4 significant bits, ties to even, in steps of at least 2^-9 */
    QN_MAP_ROUND_E5M2,        /* the same to 3 significant bits, ties to even, in steps of at least 2^-16 */
    QN_MAP_ROUND_HALF,        /* the same to 11 significant bits, ties to even, in steps of at least 2^-24 */
    QN_MAP_TO_LEVEL,          /* a <= b, c ? 0 : a > b, c ? infinity : (a - b) / (c - b) * alpha, with ties to even */
    QN_MAP_FROM_LEVEL,        /* a is infinity ? c : a / alpha * (c - b) + b */
    QN_MAP_LEVEL_SLOPE,       /* 1 / (c - b) where b and c differ and a is from one to the other, else 0 */
    QN_MAP_EXP,               /* these three by the series in docs/reference/arithmetic.md */
    QN_MAP_TANH,
    QN_MAP_ERF,
    QN_MAP_LEAKY_RELU, /* a < 0 ? alpha * a : a */
    QN_MAP_GELU,       /* p(a) * a, where p(a) = 0.5 * erf(QN_SQRT_HALF * a) + 0.5 */
    QN_MAP_LOG,        /* by the series in docs/reference/arithmetic.md */
    QN_MAP_FLOOR,      /* alpha * floor(alpha * a) */
    QN_MAP_SIN,        /* these five as docs/reference/arithmetic.md defines them */
    QN_MAP_COS,
    QN_MAP_ATAN,
    QN_MAP_EXPM1,      /* exp(a) - 1 and log(1 + a), with all their digits near 0 */
    QN_MAP_LOG1P,
    QN_MAP_POW,        /* a^b: by squaring for a whole b up to QN_MOST_SQUARED in size, else by exp(b * log |a|) */
    QN_MAP_PRELU,      /* a < 0 ? a * b : a */
    QN_MAP_GELU_GRAD,  /* a * (p(b) + QN_NORMAL_PEAK * b * exp(-0.5 * (b * b))) */
    QN_MAP_FMOD,       /* what is left of a after whole multiples of b, with the sign of a */
    QN_MAP_COUNT
};

#define QN_SQRT_HALF 0.707106781F
#define QN_NORMAL_PEAK 0.398942280F
#define QN_MOST_SQUARED 64.0F

typedef struct qn_map_params {
    qn_walk walk; /* operands a, b and c; y is dense */
    int op;
    float alpha, beta;
} qn_map_params;

/* map, exact: y = op(a, [b], [c]). y may be the memory of any operand that is walked densely. */
#define QN_ARGUMENTS_map(OUT, IN, EPILOGUE) \
    OUT(QN_MAP_Y, y, F32, positions(&p->walk), REQUIRED) \
    IN(QN_MAP_A, a, F32, span(&p->walk, 0), REQUIRED) \
    IN(QN_MAP_B, b, F32, span(&p->walk, 1), OPTIONAL) \
    IN(QN_MAP_C, c, F32, span(&p->walk, 2), OPTIONAL)

typedef struct qn_mask_params {
    int count;
} qn_mask_params;

/* mask, exact: y = mask ? x : 0, for the straight-through mask of an epilogue. y may be x. */
#define QN_ARGUMENTS_mask(OUT, IN, EPILOGUE) \
    OUT(QN_MASK_Y, y, F32, p->count, REQUIRED) \
    IN(QN_MASK_X, x, F32, p->count, REQUIRED) \
    IN(QN_MASK_MASK, mask, U8, p->count, REQUIRED)

enum { QN_REDUCE_SUM, QN_REDUCE_ABS_MAX };

typedef struct qn_reduce_params {
    qn_walk kept, summed; /* operand 0 of both is x; y is dense over `kept` */
    float factor;
    int op;
} qn_reduce_params;

/* reduce, close: y = factor * sum of x over `summed`.
 * With QN_REDUCE_ABS_MAX it is exact: y = the greatest finite |x|, or 0; `factor` is unused. */
#define QN_ARGUMENTS_reduce(OUT, IN, EPILOGUE) \
    OUT(QN_REDUCE_Y, y, F32, positions(&p->kept), p->op == QN_REDUCE_SUM ? CLOSE : REQUIRED) \
    IN(QN_REDUCE_X, x, F32, span(&p->kept, 0) + span(&p->summed, 0) - 1, REQUIRED)

/* clang-format on */

#endif
