/* A device image, as GCC makes one for a target region and a `declare target` variable. */

#include <omp.h>
#include <unistd.h>

#include "region.h"

void target_register_lib(const void *tables);

static int runs;

static void region(Job *job) {
    for (int index = 0; index < job->count; index++) job->values[index] *= 2;
    job->pid = getpid();
    job->on_host = omp_is_initial_device();
    runs++;
}

static void *functions[] = {region};
static void *variables[] = {&runs, (void *)sizeof runs};
static void *tables[] = {functions, functions + 1, variables, variables + 2};

__attribute__((constructor)) static void announce(void) { target_register_lib(tables); }
