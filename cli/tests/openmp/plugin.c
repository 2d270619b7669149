// A library with offload code, for `loader.c` to link or to open. NAME says which it is.

#include <stdio.h>

#pragma omp begin declare target
int calls = 0;
#pragma omp end declare target

#pragma omp begin declare target device_type(nohost)
__attribute__((destructor)) static void device_end(void) { printf(NAME " ends at %d\n", calls); }
#pragma omp end declare target

int launch(void) {
    int result;
#pragma omp target map(from : result)
    result = ++calls;
    return result;
}

// With the dynamic linker's lock held, and perhaps before any device has started.
__attribute__((constructor)) static void host_start(void) { printf(NAME " starts at %d\n", launch()); }
