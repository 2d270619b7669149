/* The older forms of loading, which have no flags and make symbols global. */

#undef COI_LIBRARY_VERSION
#include "case.h"

CASE(version_1_loads_libraries_globally) {
    Sink sink = start();
    COILIBRARY library;
    uint64_t length;
    void *image = read_file("libraries/libunlinked.so", &length);
    OK(COIProcessLoadLibraryFromFile(sink.process, "libbase.so", NULL, "libraries", &library));
    OK(COIProcessLoadLibraryFromMemory(sink.process, image, length, "x", NULL, NULL, 0, &library));
    EQUAL(call(sink, "from_plugin", NULL, 2), 42);
    free(image);
}
