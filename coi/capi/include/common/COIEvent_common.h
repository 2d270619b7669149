/* Signalling a user event, from the host or from a sink. */

#ifndef OFFLANE_COIEVENT_COMMON_H
#define OFFLANE_COIEVENT_COMMON_H

#include "../common/COIResult_common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A sink's signal reaches the host a moment later. A second signal does nothing. */
COIRESULT COIEventSignalUserEvent(COIEVENT event);

#ifdef __cplusplus
}
#endif

#endif
