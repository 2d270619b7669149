/* A sink's own process. */

#ifndef OFFLANE_COIPROCESS_SINK_H
#define OFFLANE_COIPROCESS_SINK_H

#include "../common/COIResult_common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Lets calls run, and blocks until the host destroys the process and they have finished. */
COIRESULT COIProcessWaitForShutdown(void);

/* Flushes stdout and stderr, which are the host's. */
COIRESULT COIProcessProxyFlush(void);

/* Like the host's COIProcessLoadLibraryFromFile. The library stays until the sink exits. */
COIRESULT COIProcessLoadSinkLibraryFromFile(const char *file, const char *name,
                                            const char *search_path, uint32_t flags,
                                            COILIBRARY *library);

#ifdef __cplusplus
}
#endif

#endif
