// The host reads what a kernel has changed, or nothing orders it or a directive with a `nowait` one.

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "mistakes.h"

// Makes the compiler read a value here.
#define USE(value) __asm__ volatile("" ::"r"(value) : "memory")

int tally[N];
#pragma omp declare target(tally)

static void stale_on_the_stack(void) {
    int level[N] = {0};
#pragma omp target data map(level)
    {
        for (int turn = 0; turn < 50; turn++) {
#pragma omp target
            for (int i = 0; i < N; i++) level[i] += i;
        }
#pragma omp target update from(level) if(fixed)
        USE(level[9]); //! stale level: update from(level)
    }
}

static void stale_after_printing(void) {
    static double energy;
#pragma omp target data map(from: energy)
    {
#pragma omp target map(energy)
        energy = 2.5;
        FILE *log = fopen("/dev/null", "w");
        fprintf(log, "%s %d\n", "turn", usleep(1));
        fclose(log);
#pragma omp target update from(energy) if(fixed)
        USE((int)energy); //! stale energy: map(always, from: energy)
    }
}

static void stale_on_the_heap(void) {
    int *values = filled(LARGE, 1), sum = 0;
#pragma omp target enter data map(to: values[0:LARGE])
#pragma omp target
    values[LARGE / 3] = 2;
#pragma omp target update from(values[0:EITHER(N, LARGE)])
    for (int i = 0; i < LARGE; i++) sum += values[i]; //! stale values: update from(values[0:LARGE])
#pragma omp target exit data map(delete: values[0:LARGE])
    USE(sum);
}

static void stale_written_to_a_file(void) {
    int *values = filled(N, 0), file = open("/dev/null", O_WRONLY);
#pragma omp target data map(values[0:N])
    {
#pragma omp target
        values[5] = 5;
#pragma omp target update from(values[0:N]) if(fixed)
        CHECK(write(file, values, N) == N); //! stale values: update from(values[0:N])
    }
}

static void stale_global(void) {
#pragma omp target
    tally[3]++;
#pragma omp target update from(tally) if(fixed)
    USE(tally[3]); //! stale tally: update from(tally)
}

static void half_copied_back(void) {
    int *values = filled(N, 0);
#pragma omp target enter data map(to: values[0:N])
#pragma omp target
    for (int i = 0; i < N; i++) values[i] = 1;
#pragma omp target exit data map(from: values[0:EITHER(N / 2, N)])
    USE(values[N - 1]); //! stale values: map(from: values[0:N])
}

static void stale_after_a_wait(void) {
    int *values = filled(N, 0);
#pragma omp target data map(values[0:N])
    {
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp target nowait
        values[1] = 1;
#pragma omp target update from(values[0:N]) if(fixed)
        USE(values[1]); //! stale values: update from(values[0:N])
    }
}

static void *idle(void *unused) { return unused; }

static void stale_with_a_handler_and_a_thread(void) {
    int value = 0;
#pragma omp target data map(value)
    {
        pthread_t thread;
#pragma omp target map(value)
        value = 1;
        void (*before)(int) = signal(SIGSEGV, _exit);
        CHECK(pthread_create(&thread, NULL, idle, NULL) == 0 && pthread_join(thread, NULL) == 0);
#pragma omp target update from(value) if(fixed)
        USE(value); //! stale value: update from(value)
        CHECK(signal(SIGSEGV, before) == _exit);
    }
}

static void result_read_before_the_kernel_ends(void) {
    static int squares[N];
#pragma omp target map(squares) nowait
    for (int i = usleep(50000); i < N; i++) squares[i] = i * i;
    if (fixed) {
#pragma omp taskwait
    }
    USE(squares[12]); //! race squares: taskwait
#pragma omp taskwait
}

static void result_read_after_the_kernel_ends(void) {
    int result = 0;
#pragma omp target map(from: result) nowait
    result = 0;
    if (fixed) {
#pragma omp taskwait
    }
    usleep(50000);
    USE(result); //! race result: taskwait
#pragma omp taskwait
}

static void input_changed(void) {
    int *input = filled(LARGE, 1);
#pragma omp target enter data map(to: input[0:LARGE]) depend(out: input) nowait
    if (fixed) {
#pragma omp taskwait depend(in: input)
    }
    input[LARGE / 2] = input[0] + 1; //! race input: remove `nowait`
#pragma omp taskwait
#pragma omp target exit data map(delete: input[0:LARGE])
}

static void wait_for_another_task(void) {
    int first = 0, second = 0;
#pragma omp target map(first) depend(out: first) nowait
    first = 1;
#pragma omp target map(second) depend(out: second) nowait
    second = 1;
#pragma omp taskwait depend(in: EITHER(first, second))
    USE(second); //! race second: taskwait
#pragma omp taskwait
}

static void wait_for_children_only(void) {
    int value = 0;
#pragma omp task shared(value)
    {
#pragma omp target map(value) nowait
        value = 1;
        if (fixed) {
#pragma omp taskwait
        }
    }
#pragma omp taskwait
    USE(value); //! race value: taskwait
#pragma omp barrier
}

static void consumer_without_depend(void) {
    int *from = filled(LARGE, 0), *to = filled(LARGE, 0);
#pragma omp target data map(from[0:LARGE], to[0:LARGE])
    {
#pragma omp target teams distribute parallel for depend(out: from) nowait
        for (int i = 0; i < LARGE; i++) from[i] = i;
#pragma omp target teams distribute parallel for depend(in: EITHER(to, from)) nowait
        for (int i = 0; i < LARGE; i++) to[i] = from[i] + 1; //! race from: depend(inout: from[0:LARGE])
#pragma omp taskwait
    }
    RESULT(to[9] == 10);
}

static void turns_without_depend(void) {
    int values[N] = {0};
    for (int turn = 0; turn < 2; turn++) {
#pragma omp target depend(EITHER(in, inout): values) nowait
        for (int i = 0; i < N; i++) values[i] += i; //! race values: depend(inout: values)
    }
#pragma omp taskwait
    RESULT(values[1] == 2);
}

static void update_without_a_wait(void) {
    int values[N] = {0};
#pragma omp target enter data map(to: values)
#pragma omp target depend(out: values) nowait
    values[2] = 2;
#pragma omp target update from(values) depend(in: EITHER(tally, values)) //! race values: taskwait
#pragma omp taskwait
#pragma omp target exit data map(from: values)
}

static void copy_without_a_wait(void) {
    int *there = omp_target_alloc(sizeof *there, 0), here;
#pragma omp target is_device_ptr(there) nowait
    *there = 1;
    if (fixed) {
#pragma omp taskwait
    }
    omp_target_memcpy(&here, there, sizeof here, 0, 0, omp_get_initial_device(), 0); //! race there: taskwait
#pragma omp taskwait
}

int main(int count, char **arguments) {
    return run(arguments, (struct named_case[]){
        CASE(stale_on_the_stack), CASE(stale_after_printing), CASE(stale_on_the_heap), CASE(stale_written_to_a_file),
        CASE(stale_global), CASE(half_copied_back), CASE(stale_after_a_wait),
        CASE(stale_with_a_handler_and_a_thread),
        CASE(result_read_before_the_kernel_ends), CASE(result_read_after_the_kernel_ends), CASE(input_changed),
        CASE(wait_for_another_task), CASE(wait_for_children_only), CASE(consumer_without_depend),
        CASE(turns_without_depend), CASE(update_without_a_wait), CASE(copy_without_a_wait), {0},
    });
}
