#include <immintrin.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>

#include "harness/cpu_models/models.h"

/* SIMDe knows these by the names of their AVX-512 encodings, which compute the same. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#undef _mm256_dpbusd_avx_epi32
#undef _mm256_dpwssd_avx_epi32
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#define CODES_PER_WORD 4
#include "cpu/vector/avx2.h"

#include "cpu/routines/all.h"
#include "cpu/routines/fixed_point.h"

const qn_cpu_level qn_test_avx_vnni_model = QN_CPU_LEVEL("a software model of avx-vnni", NULL, &fixed_routines);
