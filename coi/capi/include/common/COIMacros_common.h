/* Helpers for CPU masks and unused parameters. */

#ifndef OFFLANE_COIMACROS_COMMON_H
#define OFFLANE_COIMACROS_COMMON_H

#include <sched.h>
#include <string.h>
#include "../source/COIPipeline_source.h"

#ifdef __cplusplus
extern "C" {
#endif

#define UNUSED_ATTR __attribute__((unused))
#ifndef UNREFERENCED_PARAM
#define UNREFERENCED_PARAM(name) ((void)(name))
#endif
#ifndef UNREFERENCED_CONST_PARAM
#define UNREFERENCED_CONST_PARAM(name) { (void)(name); }
#endif

static inline void COI_CPU_MASK_ZERO(COI_CPU_MASK mask) {
    memset(mask, 0, sizeof(COI_CPU_MASK));
}

/* A CPU beyond the mask is never set. */
static inline void COI_CPU_MASK_SET(int cpu, COI_CPU_MASK mask) {
    if (cpu >= 0 && cpu < 1024) mask[cpu >> 6] |= UINT64_C(1) << (cpu & 63);
}

static inline uint64_t COI_CPU_MASK_ISSET(int cpu, const COI_CPU_MASK mask) {
    return cpu >= 0 && cpu < 1024 ? mask[cpu >> 6] & UINT64_C(1) << (cpu & 63) : 0;
}

static inline int COI_CPU_MASK_COUNT(const COI_CPU_MASK mask) {
    int word, count = 0;
    for (word = 0; word < 16; word++) count += __builtin_popcountll(mask[word]);
    return count;
}

static inline int COI_CPU_MASK_EQUAL(const COI_CPU_MASK left, const COI_CPU_MASK right) {
    return memcmp(left, right, sizeof(COI_CPU_MASK)) == 0;
}

#define OFFLANE_COMBINE_MASKS(name, op)                                                          \
    static inline void name(COI_CPU_MASK to, const COI_CPU_MASK left, const COI_CPU_MASK right) { \
        int word;                                                                                \
        for (word = 0; word < 16; word++) to[word] = left[word] op right[word];                  \
    }
OFFLANE_COMBINE_MASKS(COI_CPU_MASK_AND, &)
OFFLANE_COMBINE_MASKS(COI_CPU_MASK_OR, |)
OFFLANE_COMBINE_MASKS(COI_CPU_MASK_XOR, ^)
#undef OFFLANE_COMBINE_MASKS

/* From and to a cpu_set_t, which has the same layout. */
static inline void COI_CPU_MASK_XLATE(COI_CPU_MASK to, const cpu_set_t *from) {
    memcpy(to, from, sizeof(COI_CPU_MASK));
}

static inline void COI_CPU_MASK_XLATE_EX(cpu_set_t *to, const COI_CPU_MASK from) {
    memcpy(to, from, sizeof(COI_CPU_MASK));
}

#ifdef __cplusplus
}
#endif

#endif
