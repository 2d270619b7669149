/* The types of device. */

#ifndef OFFLANE_COIENGINE_COMMON_H
#define OFFLANE_COIENGINE_COMMON_H

#include "../common/COIResult_common.h"

#ifdef __cplusplus
extern "C" {
#endif

#define COI_MAX_ISA_x86_64_DEVICES 128
#define COI_MAX_ISA_MIC_DEVICES 128
#define COI_MAX_ISA_KNF_DEVICES 0
#define COI_MAX_ISA_KNC_DEVICES 128
#define COI_MAX_ISA_KNL_DEVICES 128

/* The same engines answer to MIC, KNC and KNL, and call themselves KNL. */
typedef enum {
    COI_DEVICE_INVALID = 0,
    COI_DEVICE_SOURCE = 1,
    COI_DEVICE_MIC = 2,
    COI_DEVICE_DEPRECATED_0 = 3,
    COI_DEVICE_KNF = 3,
    COI_DEVICE_KNC = 4,
    COI_DEVICE_KNL = 5,
    COI_DEVICE_MAX = 6
} COI_DEVICE_TYPE;

/* The older names. */
typedef COI_DEVICE_TYPE COI_ISA_TYPE;
#define COI_ISA_INVALID COI_DEVICE_INVALID
#define COI_ISA_x86_64 COI_DEVICE_SOURCE
#define COI_ISA_MIC COI_DEVICE_MIC
#define COI_ISA_KNF COI_DEVICE_KNF
#define COI_ISA_KNC COI_DEVICE_KNC

/* Where the caller runs. The host is COI_DEVICE_SOURCE number 0. */
COIRESULT COIEngineGetIndex(COI_DEVICE_TYPE *type, uint32_t *index);

#ifdef __cplusplus
}
#endif

#endif
