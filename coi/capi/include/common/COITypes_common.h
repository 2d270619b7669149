/* Handles and events. A null or stale handle gives COI_INVALID_HANDLE; none is ever reused. */

#ifndef OFFLANE_COITYPES_COMMON_H
#define OFFLANE_COITYPES_COMMON_H

#include <stdint.h>
#include <wchar.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COIACCESSAPI

typedef struct coiengine *COIENGINE;
typedef struct coiprocess *COIPROCESS;
typedef struct coilibrary *COILIBRARY;
typedef struct coifunction *COIFUNCTION;
typedef struct coipipeline *COIPIPELINE;
typedef struct coibuffer *COIBUFFER;
typedef struct coimapinst *COIMAPINSTANCE;

/* A plain value: copy it freely, and never free it. */
typedef struct coievent {
    uint64_t opaque[2];
} COIEVENT;

/* Linux's CPU n is bit n % 64 of word n / 64. */
typedef uint64_t COI_CPU_MASK[16];

typedef wchar_t coi_wchar_t;

#ifdef __cplusplus
}
#endif

#endif
