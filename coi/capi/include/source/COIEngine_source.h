/* Engines. Each one is this machine, and OFFLOAD_EMUL_NUM says how many there are. */

#ifndef OFFLANE_COIENGINE_SOURCE_H
#define OFFLANE_COIENGINE_SOURCE_H

#include "../common/COIEngine_common.h"

#ifdef __cplusplus
extern "C" {
#endif

#define COI_MAX_DRIVER_VERSION_STR_LEN 255
#define COI_MAX_HW_THREADS 1024

typedef enum {
    COI_ENG_ECC_DISABLED = 0,
    COI_ENG_ECC_ENABLED = 1,
    COI_ENG_ECC_UNKNOWN = 2
} coi_eng_misc;

/* What the calling thread's affinity and control groups allow. Memory is in bytes. */
typedef struct COI_ENGINE_INFO {
    coi_wchar_t DriverVersion[COI_MAX_DRIVER_VERSION_STR_LEN];
    COI_DEVICE_TYPE ISA;
    uint32_t NumCores;
    coi_eng_misc MiscFlags;
    uint32_t NumThreads;
    uint32_t CoreMaxFrequency;         /* MHz */
    uint32_t Load[COI_MAX_HW_THREADS]; /* percent, since the last query */
    uint64_t PhysicalMemory, PhysicalMemoryFree;
    uint64_t SwapMemory, SwapMemoryFree;
    uint16_t VendorId, DeviceId, SubSystemId, BoardStepping, BoardSKU; /* all zero */
} COI_ENGINE_INFO;

COIRESULT COIEngineGetCount(COI_DEVICE_TYPE type, uint32_t *count);
COIRESULT COIEngineGetHandle(COI_DEVICE_TYPE type, uint32_t index, COIENGINE *engine);

/* Any `size` but sizeof *info gives COI_SIZE_MISMATCH. */
COIRESULT COIEngineGetInfo(COIENGINE engine, uint32_t size, COI_ENGINE_INFO *info);

/* `name` needs room for 65 bytes. */
COIRESULT COIEngineGetHostname(COIENGINE engine, char *name);

#ifdef __cplusplus
}
#endif

#endif
