/* Counts primes: a GPU task that launches more, then a CPU task that waits for them all. */

#include <atmi_runtime.h>
#include <stdio.h>
#include <string.h>

enum { ROOT = 1000, LIMIT = ROOT * ROOT };

/* A CPU task gets a pointer to each argument. */
static void count(char **is_composite, unsigned *limit) {
    unsigned primes = 0;
    for (unsigned number = 2; number <= *limit; number++) primes += !(*is_composite)[number];
    printf("%u primes up to %u\n", primes, *limit);
}

int main(void) {
    const char *module = "primes.hsaco";
    atmi_platform_type_t platform = AMDGCN;
    atmi_mem_place_t host = ATMI_MEM_PLACE_CPU(0, 0);
    atmi_kernel_t cross_out, sieve, counter;
    size_t sizes[] = {sizeof(char *), sizeof(unsigned)};
    void *is_composite;
    /* A call that fails says why on standard error. */
    if (atmi_init(ATMI_DEVTYPE_ALL) || atmi_module_register(&module, &platform, 1)
        || atmi_kernel_create(&cross_out, 2, sizes, 1, ATMI_DEVTYPE_GPU, "cross_out")
        || atmi_kernel_create(&sieve, 2, sizes, 1, ATMI_DEVTYPE_GPU, "sieve")
        || atmi_kernel_create(&counter, 2, sizes, 1, ATMI_DEVTYPE_CPU, (atmi_generic_fp)count)
        || atmi_malloc(&is_composite, LIMIT + 1, host))
        return 1;
    memset(is_composite, 0, LIMIT + 1);

    unsigned limit = LIMIT;
    void *arguments[] = {&is_composite, &limit};
    ATMI_LPARM_GPU_1D(on_gpu, 0, ROOT - 1);
    ATMI_LPARM_CPU(on_cpu, 0);
    ATMI_PARM_SET_DEPENDENCIES(on_cpu, atmi_task_launch(on_gpu, sieve, arguments));
    return atmi_task_wait(atmi_task_launch(on_cpu, counter, arguments)) || atmi_finalize();
}
