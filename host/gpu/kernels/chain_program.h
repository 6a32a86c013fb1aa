/* A chain is a run of elementwise calls, and of reductions along rows, as one launch. The host compiles it to a program
 * (gpu/chain.h), which the kernels of chain.h interpret on QN_CHAIN_VALUES elements in each thread at a time.
 *
 * A thread keeps one float of each element in registers, "the accumulator". All else lies in its "cells", which are
 * quads of local memory: four for a float of each element, one for a byte of each, or one for a float of its row. */
#ifndef QN_GPU_KERNELS_CHAIN_PROGRAM_H
#define QN_GPU_KERNELS_CHAIN_PROGRAM_H

#include "gpu/kernels/dialect.h"

enum {
    QN_CHAIN_VALUES = 16,
    QN_CHAIN_QUADS = QN_CHAIN_VALUES / 4,
    QN_CHAIN_CELLS = 14, /* with the rest, they fit the 32 KiB of local memory that every OpenCL device has */
    QN_CHAIN_STEPS = 24,
    QN_CHAIN_INPUTS = 12,
    QN_CHAIN_OUTPUTS = 7,
    QN_CHAIN_PLACES = QN_CHAIN_INPUTS + QN_CHAIN_OUTPUTS,
    QN_CHAIN_WALKS = 3,
    QN_CHAIN_TERMS = 4,
    QN_CHAIN_LONGEST_ROW = QN_GROUP * QN_CHAIN_VALUES
};

/* A is the accumulator, and B the step's operand. a, b and y are the cells that it names, and <brackets> its places. */
enum {
    /* These come first in a program, and are all under way at once. */
    QN_CHAIN_FETCH_WORDS, /* y = <x> */
    QN_CHAIN_FETCH_BYTES,
    QN_CHAIN_REPEAT_WORDS, /* the same in wide chains, where four neighbours read one element */
    QN_CHAIN_REPEAT_BYTES,
    QN_CHAIN_LOAD, /* A = <x> */

    QN_CHAIN_RESTORE,     /* A = B */
    QN_CHAIN_SAVE,        /* y = A */
    QN_CHAIN_STORE_WORDS, /* <y> = A */
    QN_CHAIN_STORE_BYTES, /* <y> = a */
    QN_CHAIN_STORE_ROW,   /* <y>[row] = a */
    QN_CHAIN_STORE_BF16,  /* <y> = A, rounded */

    QN_CHAIN_KEEP_IF_SET,   /* A = a ? A : B */
    QN_CHAIN_KEEP_IF_CLEAR, /* A = a ? B : A */
    QN_CHAIN_IS_NAN,        /* y = A is NaN */
    QN_CHAIN_LOOKUP,        /* y = <table>[a] */
    QN_CHAIN_LOOKUP_GRAD,   /* A = A * <slopes>[a], or 0 where that is 0 */
    QN_CHAIN_DEQUANTIZE,    /* A = (a - <scale, zero>) * scale; `variant` tells that a is signed */
    QN_CHAIN_DIVIDE,        /* A = A / <divisor>, or else alpha */
    QN_CHAIN_ADD_CODES,     /* A = qbinary's t, of a and b, with <scale, zero, a_scale, a_zero, b_scale, b_zero> */
    QN_CHAIN_MUL_CODES,
    QN_CHAIN_ROUND, /* the epilogue of A with <scale, zero>: y = codes, b = the mask; `variant` has QN_ROUND flags */

    /* R is two floats that each step leaves for the next, combined over the row as `combines` says. */
    QN_CHAIN_ROW_SUM,       /* R = the sum of A */
    QN_CHAIN_ROW_RESULT,    /* y = alpha * R */
    QN_CHAIN_SOFTMAX_MAX,   /* these three make A its softmax */
    QN_CHAIN_SOFTMAX_EXP,   /**/
    QN_CHAIN_SOFTMAX_SCALE, /**/
    QN_CHAIN_NORM_SPREAD,   /* after ROW_SUM, these two standardize A, with alpha as epsilon, and write */
    QN_CHAIN_NORM_SCALE,    /* <mean, inv_std> */
    QN_CHAIN_NORM_AFFINE,   /* A = A * <gamma, beta>[column] + beta */

    /* Only in chains that sum columns. */
    QN_CHAIN_NORM_GRAD_SUMS, /* these two make A the gradient of a layer norm's input B, with <gamma, mean, inv_std> */
    QN_CHAIN_NORM_GRAD,
    QN_CHAIN_COLUMN_SUM,

    QN_CHAIN_MAP /* plus a QN_MAP operation: A = op(A, B) */
};

/* The operations of map that a chain takes. The code of a light one stands once for each element of a thread, and that
 * of a heavy one once for each of a quad. */
/* clang-format off */
#define QN_CHAIN_LIGHT_MAPS(X) X(AFFINE) X(CLIP) X(ADD) X(SUB) X(MUL) X(BLEND) X(CLIP_GRAD)
#define QN_CHAIN_HEAVY_MAPS(X)                                                                                         \
    X(SQRT) X(DIV) X(SIGMOID) X(SIGMOID_GRAD) X(HARD_SIGMOID) X(HARD_SIGMOID_GRAD) X(HARD_SWISH) X(HARD_SWISH_GRAD)    \
    X(LEAKY_RELU) X(PRELU) X(EXP) X(TANH) X(ERF) X(GELU) X(GELU_GRAD) X(LEVELS) X(LEVELS_CLIPPED) X(ROUND_EVEN)        \
    X(ROUND_AWAY)
/* clang-format on */

enum { QN_ROUND_ZERO_BEFORE = 1, QN_ROUND_WITH_MASK = 2, QN_ROUND_WITH_RANGE = 4 };

/* Where B is: in four cells from b on, in the one cell b for all elements, or at the step's place, where a null
 * pointer stands for 0. */
enum { QN_OPERAND_NONE, QN_OPERAND_CELLS, QN_OPERAND_ROW, QN_OPERAND_SCALAR };
enum { QN_COMBINES_NOTHING, QN_COMBINES_SUMS, QN_COMBINES_MAXIMA };

/* The sums over rows that a chain can leave for each column. */
enum { QN_SUM_OF_GAMMA, QN_SUM_OF_BETA, QN_SUM_OF_VALUES, QN_CHAIN_SUMS };

typedef struct qn_chain_step {
    qn_u8 op, operand, a, b, y;
    qn_u8 place;   /* the first of its places */
    qn_u8 variant; /* for a step that moves elements, its walk: 0 is dense, and the others count from 1 */
    qn_u8 combines;
    float alpha, beta;
} qn_chain_step;

/* The element at a position lies at position * stride, plus position / divisor * weight for each term, modulo 2^32. */
typedef struct qn_chain_term {
    qn_divisor divisor;
    qn_index weight;
} qn_chain_term;

typedef struct qn_chain_walk {
    qn_index stride, terms;
    qn_chain_term term[QN_CHAIN_TERMS];
} qn_chain_walk;

/* The positions are [rows, length]. A tile gives 2^lane_bits threads to one segment of each of its rows. A task is one
 * segment of every `splits`-th tile down the rows, and leaves one row of each [splits, length] array of sums. */
typedef struct qn_chain_layout {
    qn_index rows, length, lane_bits, splits;
    qn_divisor segments;
    float per_element; /* 1 / length */
} qn_chain_layout;

typedef struct qn_chain_program {
    qn_chain_layout layout;
    qn_bounds bounds;                  /* of its one ROUND */
    qn_index fetches, loads, steps;    /* where each of the three parts ends: FETCH, LOAD and REPEAT, the rest */
    qn_index sum_place[QN_CHAIN_SUMS]; /* 0 for a sum that is not wanted */
    qn_chain_walk walk[QN_CHAIN_WALKS];
    qn_chain_step step[QN_CHAIN_STEPS];
} qn_chain_program;

#endif
