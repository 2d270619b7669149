/* Libraries in a sink. libplugin.so links libbase.so, and both are in the folder `libraries`. */

#include "case.h"

#define NOW COI_LOADLIBRARY_NOW

static COIRESULT look_up(Sink sink, const char *name) {
    COIFUNCTION function;
    return COIProcessGetFunctionHandles(sink.process, 1, &name, &function);
}

CASE(a_library_is_loaded_once_and_unloaded) {
    Sink sink = start();
    COILIBRARY library, again;
    EQUAL(look_up(sink, "from_plugin"), COI_DOES_NOT_EXIST);
    for (int round = 0; round < 2; round++) {
        OK(COIProcessLoadLibraryFromFile(sink.process, "libplugin.so", NULL, "none:libraries", NOW, &library));
        EQUAL(COIProcessLoadLibraryFromFile(sink.process, "libraries/libplugin.so", NULL, NULL, NOW, &again), COI_ALREADY_EXISTS);
        EQUAL(again, library);
        EQUAL(call(sink, "from_plugin", NULL, 2), 42);
        COIFUNCTION function = find(sink, "from_plugin");
        OK(COIProcessUnloadLibrary(sink.process, library));
        EQUAL(COIProcessUnloadLibrary(sink.process, library), COI_INVALID_HANDLE);
        EQUAL(COIPipelineRunFunction(sink.pipeline, function, 0, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL), COI_INVALID_HANDLE);
        EQUAL(look_up(sink, "from_plugin"), COI_DOES_NOT_EXIST);
    }
}

CASE(bad_libraries_are_refused) {
    Sink sink = start();
    COILIBRARY library;
    uint64_t length;
    void *image = read_file("libraries/libunlinked.so", &length);
#define FILE_GIVES(file, flags, status) EQUAL(COIProcessLoadLibraryFromFile(sink.process, file, NULL, NULL, flags, &library), status)
#define IMAGE_GIVES(length, name, status) EQUAL(COIProcessLoadLibraryFromMemory(sink.process, image, length, name, NULL, NULL, 0, NOW, &library), status)
    FILE_GIVES("libplugin.so", NOW, COI_DOES_NOT_EXIST);
    FILE_GIVES("libraries/libplugin.so", NOW, COI_MISSING_DEPENDENCY);
    FILE_GIVES("libraries/libbase.so", 0x40, COI_OUT_OF_RANGE);
    FILE_GIVES("libraries/libbase.so", NOW | COI_LOADLIBRARY_NOLOAD, COI_DOES_NOT_EXIST);
    IMAGE_GIVES(0, "x", COI_OUT_OF_RANGE);
    IMAGE_GIVES(100, "x", COI_INVALID_FILE);
    IMAGE_GIVES(length, NULL, COI_ARGUMENT_MISMATCH);

    /* It uses libbase.so without linking it, and so finds only a global one. */
    FILE_GIVES("libraries/libbase.so", NOW, COI_SUCCESS);
    IMAGE_GIVES(length, "x", COI_UNDEFINED_SYMBOL);
    OK(COIProcessUnloadLibrary(sink.process, library));
    FILE_GIVES("libraries/libbase.so", NOW | COI_LOADLIBRARY_GLOBAL, COI_SUCCESS);
    IMAGE_GIVES(length, "x", COI_SUCCESS);
    EQUAL(call(sink, "from_plugin", NULL, 1), 41);
    free(image);
}

CASE(a_sink_finds_its_libraries_on_the_search_path) {
    COIPROCESS process;
    EQUAL(create("linked-sink", NULL, &process), COI_MISSING_DEPENDENCY);
    OK(create("linked-sink", "libraries", &process));
    EQUAL(call(attach(process), "from_plugin", NULL, 3), 43);
    setenv("SINK_LD_LIBRARY_PATH", "libraries", 1);
    OK(create("linked-sink", NULL, &process));
    setenv("SINK_LD_PRELOAD", "libplugin.so", 1);
    EQUAL(call(start(), "from_plugin", NULL, 4), 44);
}

CASE(registered_libraries_satisfy_sinks_and_libraries) {
    uint64_t length, short_length = 10;
    const void *image = read_file("libraries/libbase.so", &length);
    COIPROCESS process;
    COILIBRARY library;
    EQUAL(COIProcessRegisterLibraries(0, &image, &length, NULL, NULL), COI_OUT_OF_RANGE);
    EQUAL(COIProcessRegisterLibraries(1, &image, &short_length, NULL, NULL), COI_OUT_OF_RANGE);
    EQUAL(COIProcessRegisterLibraries(1, &image, &length, NULL, &length), COI_ARGUMENT_MISMATCH);
    OK(COIProcessRegisterLibraries(1, &image, &length, NULL, NULL));
    free((void *)image);

    OK(create("linked-sink", NULL, &process));
    EQUAL(call(attach(process), "from_plugin", NULL, 5), 45);
    Sink sink = start();
    OK(COIProcessLoadLibraryFromFile(sink.process, "libraries/libplugin.so", NULL, NULL, NOW, &library));
    EQUAL(call(sink, "from_plugin", NULL, 6), 46);
}

CASE(a_sink_loads_a_library_itself) {
    Sink sink = start();
    const char *files[] = {"libabsent.so", "libplugin.so", "libplugin.so"};
    const COIRESULT expected[] = {COI_DOES_NOT_EXIST, COI_SUCCESS, COI_ALREADY_EXISTS};
    for (int index = 0; index < 3; index++) {
        int64_t status = -1;
        OK(COIPipelineRunFunction(sink.pipeline, find(sink, "load"), 0, NULL, NULL, 0, NULL,
                                  files[index], strlen(files[index]) + 1, &status, 8, NULL));
        EQUAL(status, expected[index]);
    }
    EQUAL(call(sink, "from_plugin", NULL, 7), 47);
}
