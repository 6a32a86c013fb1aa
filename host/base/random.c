#include "base/random.h"

enum { FEISTEL_ROUNDS = 8 };

/* The SplitMix64 step: a bijection in which every input bit affects every output bit. */
static uint64_t mix(uint64_t x) {
    x += 0x9E3779B97F4A7C15U;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBU;
    return x ^ (x >> 31);
}

uint64_t qn_random_bits(uint64_t seed, uint64_t stream, uint64_t index) { return mix(mix(mix(seed) + stream) + index); }

float qn_random_uniform(uint64_t seed, uint64_t stream, uint64_t index, float low, float high) {
    return low + (high - low) * ((float)(qn_random_bits(seed, stream, index) >> 40) * 0x1p-24F);
}

/* A Feistel network permutes the next power of four; repeating it until the result is in range permutes the count. */
uint64_t qn_random_permute(uint64_t seed, uint64_t stream, uint64_t index, uint64_t count) {
    int half_bits = 1;
    while (half_bits < 31 && (uint64_t)1 << (2 * half_bits) < count) half_bits++;
    const uint64_t mask = ((uint64_t)1 << half_bits) - 1, key = qn_random_bits(seed, stream, count);
    do {
        uint64_t left = index >> half_bits, right = index & mask;
        for (uint64_t round = 0; round < FEISTEL_ROUNDS; round++) {
            const uint64_t mixed = left ^ (mix(key + (round << 32) + right) & mask);
            left = right;
            right = mixed;
        }
        index = left << half_bits | right;
    } while (index >= count);
    return index;
}
