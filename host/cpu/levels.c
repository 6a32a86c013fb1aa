/* Which levels this build holds, and which of them this CPU can run. */
#include <stdio.h>
#include <string.h>

#include "cpu/cpu.h"

#ifdef __x86_64__
#include <cpuid.h>

typedef struct cpuid_leaf {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

/* Zeros for a leaf that the CPU lacks. */
static cpuid_leaf read_cpuid(unsigned leaf, unsigned subleaf) {
    cpuid_leaf r = {0};
    return __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx) ? r : (cpuid_leaf){0};
}

/* The built-in also asks whether the operating system saves the wider registers. */
static bool has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

/* From this family on, AMD's cores start two additions beside two fused multiply-adds in every cycle. */
static bool has_avx2_zen3(void) {
    enum { ZEN_3 = 0x19 };
    const unsigned signature = read_cpuid(1, 0).eax, family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
    return has_avx2() && __builtin_cpu_is("amd") && family >= ZEN_3;
}

static bool has_avx_vnni(void) {
    enum { AVX_VNNI_BIT = 4 };
    return has_avx2() && read_cpuid(7, 0).eax >= 1 && (read_cpuid(7, 1).eax >> AVX_VNNI_BIT & 1);
}

static bool has_avx512_vnni(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
}

void qn_cpu_name(char *name, size_t size) {
    char brand[3 * sizeof(cpuid_leaf) + 1] = {0};
    for (unsigned i = 0; i < 3; i++) {
        const cpuid_leaf part = read_cpuid(0x80000002U + i, 0);
        memcpy(brand + i * sizeof part, &part, sizeof part);
    }
    const char *start = brand + strspn(brand, " ");
    int length = (int)strlen(start);
    while (length > 0 && start[length - 1] == ' ') length--;
    if (length > 0)
        snprintf(name, size, "%.*s", length, start);
    else
        snprintf(name, size, "x86-64 CPU");
}
#else
#include <sys/utsname.h>

static bool has_avx2(void) { return false; }
static bool has_avx2_zen3(void) { return false; }
static bool has_avx_vnni(void) { return false; }
static bool has_avx512_vnni(void) { return false; }

void qn_cpu_name(char *name, size_t size) {
    struct utsname system;
    snprintf(name, size, "%.32s CPU", uname(&system) >= 0 ? system.machine : "unknown");
}
#endif

static bool has_portable(void) { return true; }

/* Best first. */
static const struct {
    const char *name;
    bool (*cpu_has_it)(void);
    const qn_cpu_level *routines; /* NULL where the build left them out */
} levels[] = {
    {.name = "avx512-vnni",
     .cpu_has_it = has_avx512_vnni,
#ifdef QN_CPU_HAS_AVX512_VNNI
     .routines = &qn_cpu_avx512_vnni
#endif
    },
    {.name = "avx-vnni",
     .cpu_has_it = has_avx_vnni,
#ifdef QN_CPU_HAS_AVX_VNNI
     .routines = &qn_cpu_avx_vnni
#endif
    },
    {.name = "avx2-zen3",
     .cpu_has_it = has_avx2_zen3,
#ifdef QN_CPU_HAS_AVX2
     .routines = &qn_cpu_avx2_zen3
#endif
    },
    {.name = "avx2",
     .cpu_has_it = has_avx2,
#ifdef QN_CPU_HAS_AVX2
     .routines = &qn_cpu_avx2
#endif
    },
    {.name = "portable", .cpu_has_it = has_portable, .routines = &qn_cpu_portable},
};

qn_status qn_cpu_find_level(const qn_cpu_level **out, const char *name) {
    const bool any = !name || !name[0];
    *out = NULL;
    for (int i = 0; i < QN_COUNTOF(levels); i++) {
        if (!any && strcmp(name, levels[i].name) != 0) continue;
        if (levels[i].routines && levels[i].cpu_has_it()) {
            *out = levels[i].routines;
            return QN_OK;
        }
        if (!any)
            return qn_fail(QN_ERR_DEVICE, "this %s lacks %s", levels[i].cpu_has_it() ? "build" : "CPU", levels[i].name);
    }
    return qn_fail(QN_ERR_INVALID, "unknown level '%s': use portable, avx2, avx2-zen3, avx-vnni or avx512-vnni",
                   any ? "" : name);
}
