/* Keeping a buffer after the call that brought it. COIBufferDestroy waits for the last release.
 * Maps and calls do not, so have the sink signal a user event when it has finished with it. */

#ifndef OFFLANE_COIBUFFER_SINK_H
#define OFFLANE_COIBUFFER_SINK_H

#include "../common/COIResult_common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `buffer` is an address that the running function was given, or one that is held already. */
COIRESULT COIBufferAddRef(void *buffer);

/* Any thread may release. With nothing to release, it gives COI_INVALID_HANDLE. */
COIRESULT COIBufferReleaseRef(void *buffer);

#ifdef __cplusplus
}
#endif

#endif
