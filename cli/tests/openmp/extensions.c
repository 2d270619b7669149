// LLVM's own routines, and `interop`, in programs that are all correct.

#include <stdint.h>
#include <unistd.h>

#include "cases.h"

void *llvm_omp_target_alloc_host(size_t, int), *llvm_omp_target_alloc_shared(size_t, int);
void *llvm_omp_target_alloc_device(size_t, int), *llvm_omp_target_lock_mem(void *, size_t, int);
void llvm_omp_target_free_host(void *, int), llvm_omp_target_free_shared(void *, int);
void llvm_omp_target_free_device(void *, int), llvm_omp_target_unlock_mem(void *, int);
void __tgt_set_info_flag(unsigned), __tgt_init_all_rtls(void);
int __tgt_print_device_info(int64_t);

enum { N = 1000, LARGE = 3 << 20 };

static void shared_memory(void) {
    int *shared = llvm_omp_target_alloc_shared(N * sizeof *shared, 0), copy[N];
    char *pinned = llvm_omp_target_alloc_host(LARGE, 0);
    for (int i = 0; i < N; i++) shared[i] = i;
    for (int device = 0; device < 2; device++) {
        pinned[LARGE - 1] = 10 + device;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(shared)
        for (int i = 0; i < N; i++) shared[i] += pinned[LARGE - 1];
    }
    CHECK(shared[0] == 21 && shared[N - 1] == N + 20);
#pragma omp target map(shared[0:N])
    shared[1] = -1;
    CHECK(omp_target_memcpy(copy, shared, sizeof copy, 0, 0, omp_get_initial_device(), 1) == 0 && copy[1] == -1);
    llvm_omp_target_free_host(pinned, 0);
    llvm_omp_target_free_shared(shared, 0);
}

static void allocators(void) {
    int *shared = omp_alloc(sizeof *shared, llvm_omp_target_shared_mem_alloc);
    int *there = omp_alloc(sizeof *there, llvm_omp_target_device_mem_alloc);
    int *other = llvm_omp_target_alloc_device(sizeof *other, 0), value = 3;
    int *locked = llvm_omp_target_lock_mem(&value, sizeof value, 0);
    *shared = 4;
#pragma omp target is_device_ptr(shared, there, other) map(to: locked[0:1])
    {
        *there = *other = *shared + *locked;
        *shared = *there * *other;
    }
    CHECK(*shared == 49);
    llvm_omp_target_unlock_mem(&value, 0);
    llvm_omp_target_free_device(other, 0);
    omp_free(there, llvm_omp_target_device_mem_alloc);
    omp_free(shared, llvm_omp_target_shared_mem_alloc);
}

static void interop(void) {
    int value = 0, status = 0;
    omp_interop_t object = &value;
#pragma omp target map(value) nowait depend(out: value)
    {
        usleep(20000);
        value = 1;
    }
#pragma omp interop init(targetsync: object) depend(in: value)
    CHECK(value == 1 && object == omp_interop_none);
    CHECK(omp_get_interop_int(object, omp_ipr_fr_id, (void *)&status) == 0 && status == omp_irc_empty);
#pragma omp interop use(object)
#pragma omp interop destroy(object)
}

static void debugging(void) {
    int told[4] = {0}, silent = 0;
    __tgt_init_all_rtls();
    CHECK(__tgt_print_device_info(1));
    __tgt_set_info_flag(0x30);
#pragma omp target enter data map(to: told)
    __tgt_set_info_flag(0);
#pragma omp target map(silent)
    silent++;
    ompx_dump_mapping_tables();
}

static void shared_overrun(void) {
    char *text = llvm_omp_target_alloc_shared(5, 0);
#pragma omp target is_device_ptr(text)
    text[5] = 0;
    llvm_omp_target_free_shared(text, 0);
}

int main(int count, char **arguments) {
    return run(arguments, (struct named_case[]){
        CASE(shared_memory), CASE(allocators), CASE(interop), CASE(debugging), CASE(shared_overrun), {0},
    });
}
