/* Waiting for events, callbacks on them, and user events. */

#ifndef OFFLANE_COIEVENT_SOURCE_H
#define OFFLANE_COIEVENT_SOURCE_H

#include "../common/COIEvent_common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Functions that queue work take `dependency_count` events to wait for first, and a `completion`.
 * That is room for the work's own event, or one of these two. Null means COI_EVENT_SYNC. */
#define COI_EVENT_ASYNC ((COIEVENT *)1)
#define COI_EVENT_SYNC ((COIEVENT *)2)

/* An event that counts as having succeeded. */
#define COI_EVENT_INITIALIZER {{0, UINT64_MAX}}

/* Waits for all of the events or for any, and returns the first failure among those that are over.
 * A timeout of 0 polls, and -1 is for ever. The two outputs go together, and are required for a wait
 * on any of several; `indexes` needs room for `count`. */
COIRESULT COIEventWait(uint16_t count, const COIEVENT *events, int32_t timeout_ms, uint8_t all,
                       uint32_t *signalled_count, uint32_t *indexes);

COIRESULT COIEventRegisterUserEvent(COIEVENT *event);

/* Work that depends on the event goes ahead. Waits for it give COI_EVENT_CANCELED. */
COIRESULT COIEventUnregisterUserEvent(COIEVENT event);

typedef void (*COI_EVENT_CALLBACK)(COIEVENT event, COIRESULT result, const void *data);

/* The callback runs once, before any wait for the event returns, and replaces an earlier one. If the
 * event is over it runs now, on this thread. It should not block. `flags` must be zero. */
COIRESULT COIEventRegisterCallback(COIEVENT event, COI_EVENT_CALLBACK callback, const void *data,
                                   uint64_t flags);

#ifdef __cplusplus
}
#endif

#endif
