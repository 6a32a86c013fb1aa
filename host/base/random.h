/* Random numbers as pure functions of (seed, stream, index), so that any draw can be repeated without state. */
#ifndef QN_BASE_RANDOM_H
#define QN_BASE_RANDOM_H

#include <stdint.h>

uint64_t qn_random_bits(uint64_t seed, uint64_t stream, uint64_t index);
/* Uniform in [low, high). */
float qn_random_uniform(uint64_t seed, uint64_t stream, uint64_t index, float low, float high);
/* Element `index` of a random permutation of 0 to count - 1. Needs no table, whatever the count. */
uint64_t qn_random_permute(uint64_t seed, uint64_t stream, uint64_t index, uint64_t count);

#endif
