#include <immintrin.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/packs.h>
#include <simde/x86/avx512/packus.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/roundscale.h>
#include <simde/x86/avx512/sqrt.h>
#include <string.h>

#include "harness/cpu_models/models.h"

/* SIMDe 0.7.4 lacks the masked moves and one conversion. A lane outside the mask touches no memory. */
static void move_lanes(void *to, const void *from, unsigned mask, size_t lane_bytes) {
    for (size_t i = 0; i < 16; i++)
        if (mask >> i & 1) memcpy((char *)to + i * lane_bytes, (const char *)from + i * lane_bytes, lane_bytes);
}

static __m512 load_masked_floats(uint16_t mask, const void *from) {
    __m512 x = {0};
    move_lanes(&x, from, mask, sizeof(float));
    return x;
}

static void store_masked_floats(void *to, uint16_t mask, __m512 x) { move_lanes(to, &x, mask, sizeof(float)); }

static __m128i load_masked_bytes(uint16_t mask, const void *from) {
    __m128i x = {0};
    move_lanes(&x, from, mask, 1);
    return x;
}

static __m512i widen_bytes(__m128i x) {
    const __m256i halves[2] = {_mm256_cvtepu8_epi32(x), _mm256_cvtepu8_epi32(_mm_srli_si128(x, 8))};
    __m512i wide;
    memcpy(&wide, halves, sizeof wide);
    return wide;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#undef _mm512_roundscale_ps
#define _mm512_cvtepu8_epi32 widen_bytes
#define _mm512_dpbusd_epi32 simde_mm512_dpbusd_epi32
#define _mm512_dpwssd_epi32 simde_mm512_dpwssd_epi32
#define _mm512_fmadd_ps simde_mm512_fmadd_ps
#define _mm512_mask_storeu_ps store_masked_floats
#define _mm512_maskz_loadu_ps load_masked_floats
#define _mm512_max_ps simde_mm512_max_ps
#define _mm512_min_ps simde_mm512_min_ps
#define _mm512_packs_epi32 simde_mm512_packs_epi32
#define _mm512_packus_epi16 simde_mm512_packus_epi16
#define _mm512_permutexvar_epi32 simde_mm512_permutexvar_epi32
#define _mm512_roundscale_ps simde_mm512_roundscale_ps
#define _mm512_sqrt_ps simde_mm512_sqrt_ps
#define _mm_maskz_loadu_epi8 load_masked_bytes
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#include "cpu/vector/avx512.h"

#include "cpu/routines/all.h"
#include "cpu/routines/fixed_point.h"

const qn_cpu_level qn_test_avx512_vnni_model = QN_CPU_LEVEL("a software model of avx512-vnni", NULL, &fixed_routines);
