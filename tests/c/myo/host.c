/* The functions that host.h gives the cases. */

#include "host.h"

COIPROCESS start_sink(uint32_t engine, const char *argument) {
    COIENGINE handle;
    COIPROCESS sink;
    CHECK(COIEngineGetHandle(COI_DEVICE_MIC, engine, &handle) == COI_SUCCESS);
    CHECK(COIProcessCreateFromFile(handle, getenv("SINK"), argument != NULL, argument ? &argument : NULL,
                                   1, NULL, 1, NULL, 0, NULL, &sink) == COI_SUCCESS);
    return sink;
}

void stop_sink(COIPROCESS sink) {
    int8_t status;
    CHECK(COIProcessDestroy(sink, -1, 0, &status, NULL) == COI_SUCCESS && status == 0);
}

COIEVENT run_function(COIPROCESS sink, const char *name) {
    COIPIPELINE pipeline;
    COIFUNCTION function;
    COIEVENT done;
    CHECK(COIPipelineCreate(sink, NULL, 0, &pipeline) == COI_SUCCESS);
    CHECK(COIProcessGetFunctionHandles(sink, 1, &name, &function) == COI_SUCCESS);
    CHECK(COIPipelineRunFunction(pipeline, function, 0, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, &done) ==
          COI_SUCCESS);
    return done;
}

Work *new_work(void) {
    Work *work = myoSharedMalloc(sizeof *work);
    CHECK(work);
    return memset(work, 0, sizeof *work);
}

MyoError call(const char *name, Work *work, int device) {
    return myoiGetResult(myoiRemoteCall(name, work, device));
}

long answer(const char *name, int device) {
    Work *work = new_work();
    OK(call(name, work, device));
    long number = work->number;
    myoSharedFree(work);
    return number;
}

long transform(long number) { return number + 1; }
