/* What the cases of the MYO tests share. Each is a function whose name starts with case_. */

#include "shared.h"

#include <source/COIEngine_source.h>
#include <source/COIEvent_source.h>
#include <source/COIPipeline_source.h>
#include <source/COIProcess_source.h>

COIPROCESS start_sink(uint32_t engine, const char *argument);
void stop_sink(COIPROCESS sink);

/* Starts a COI run function that takes nothing. */
COIEVENT run_function(COIPROCESS sink, const char *name);

/* A zeroed argument in shared memory. */
Work *new_work(void);

MyoError call(const char *name, Work *work, int device);

/* What the function leaves in its argument's number. */
long answer(const char *name, int device);

/* The host's own version of a function that the sink has too. */
long transform(long number);
