/* The host's side: it starts `counter`, which changes a number in place. */

#include <intel-coi/source/COIEngine_source.h>
#include <intel-coi/source/COIProcess_source.h>
#include <myo.h>
#include <stdio.h>

int main(void) {
    COIENGINE engine;
    COIPROCESS process;
    int *number = myoSharedMalloc(sizeof *number); /* This works before myoiLibInit. */
    if (!number) return 1;
    *number = 41;
    return COIEngineGetHandle(COI_DEVICE_MIC, 0, &engine)
        || COIProcessCreateFromFile(engine, "counter", 0, NULL, 1, NULL, 1, NULL, 0, NULL, &process)
        || myoiLibInit(NULL, NULL)
        || myoiGetResult(myoiRemoteCall("add_one", number, 0))
        || printf("%d\n", *number) < 0;
}
