/* Plays libgomp's part: has GCC's plugin run the region in the image that the argument names, on
 * every device, and prints where it ran. */

#include <assert.h>
#include <gomp-constants.h>
#include <libgomp-plugin.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "region.h"

/* The plugin's calls have effects, so they stay out of `assert`. */
static void check(bool success) { assert(success); }

void GOMP_PLUGIN_target_task_completion(void *finished) { sem_post(finished); }

void GOMP_PLUGIN_error(const char *message, ...) {
    fputs(message, stderr);
    exit(1);
}

/* Little data travels with liboffloadmic's call, and much goes through a buffer. */
static int run(int device, void *region, int count, bool asynchronous) {
    size_t bytes = count * sizeof(int);
    int *values = malloc(bytes);
    assert(values);
    for (int index = 0; index < count; index++) values[index] = index;
    Job job = {GOMP_OFFLOAD_alloc(device, bytes), count, 0, 1};
    void *remote = GOMP_OFFLOAD_alloc(device, sizeof job);
    check(GOMP_OFFLOAD_host2dev(device, job.values, values, bytes));
    check(GOMP_OFFLOAD_host2dev(device, remote, &job, sizeof job));
    if (asynchronous) {
        static sem_t finished;
        sem_init(&finished, 0, 0);
        GOMP_OFFLOAD_async_run(device, region, remote, NULL, &finished);
        sem_wait(&finished);
    } else {
        GOMP_OFFLOAD_run(device, region, remote, NULL);
    }
    check(GOMP_OFFLOAD_dev2host(device, &job, remote, sizeof job));
    check(GOMP_OFFLOAD_dev2host(device, values, job.values, bytes));
    for (int index = 0; index < count; index++) check(values[index] == 2 * index);
    check(GOMP_OFFLOAD_free(device, job.values) && GOMP_OFFLOAD_free(device, remote));
    free(values);
    check(!job.on_host);
    return job.pid;
}

int main(int argc, char **argv) {
    static char bytes[1 << 20];
    alarm(60); /* turns a hang into a failure */
    FILE *file = fopen(argv[argc - 1], "rb");
    check(file);
    void *image[] = {bytes, bytes + fread(bytes, 1, sizeof bytes, file)};
    fclose(file);
    const unsigned version = GOMP_VERSION_PACK(GOMP_VERSION, GOMP_VERSION_INTEL_MIC);
    const int devices = GOMP_OFFLOAD_get_num_devices();

    printf("%d\n", getpid());
    for (int device = 0; device < devices; device++) check(GOMP_OFFLOAD_init_device(device));
    for (int device = 0; device < devices; device++) {
        struct addr_pair *table;
        int runs = 0;
        check(GOMP_OFFLOAD_load_image(device, version, image, &table) == 2);
        void *region = (void *)table[0].start;
        int pid = run(device, region, 10, false);
        check(run(device, region, 1000000, false) == pid && run(device, region, 10, true) == pid);
        check(GOMP_OFFLOAD_dev2host(device, &runs, (void *)table[1].start, sizeof runs) && runs == 3);
        printf("%d\n", pid);
    }
    check(GOMP_OFFLOAD_unload_image(0, version, image) && GOMP_OFFLOAD_fini_device(0));
    return 0;
}
