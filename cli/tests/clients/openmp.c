/* OpenMP's constructs in target regions. It prints what they computed, and where.
 *
 * With an argument it makes mistakes instead, or with `fixed` runs their correct forms. */

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 1000, BINS = 4 };

static long numbers[COUNT];

#pragma omp declare target
int factor = 1;
__attribute__((noinline)) static long scaled(long number) { return factor * number; }
__attribute__((noinline)) static void square(int number, int *out) {
    *out = number * number; // finds race
}
#ifndef __clang__
__attribute__((noinline)) static int descend(int depth) {
    volatile int frame[100];
    frame[depth % 100] = depth;
    return depth ? descend(depth - 1) + frame[depth % 100] : 0;
}
#endif
#pragma omp end declare target

static void reductions(void) {
    long squares = 0;
    double largest = 0;
#pragma omp target teams distribute parallel for num_teams(3) map(to : numbers) reduction(+ : squares) reduction(max : largest)
    for (int i = 0; i < COUNT; i++) {
        squares += numbers[i] * numbers[i];
        largest = fmax(largest, sqrt(numbers[i] * 10.0));
    }
    printf("squares %ld, largest %g\n", squares, largest);
}

/* The second region starts after the first, and the host sees neither until it asks. */
static void resident_data(void) {
    factor = 3;
#pragma omp target update to(factor)
#pragma omp target enter data map(to : numbers)
#pragma omp target teams distribute parallel for nowait depend(out : numbers)
    for (int i = 0; i < COUNT; i++) numbers[i] = scaled(numbers[i]);
#pragma omp target parallel for nowait depend(inout : numbers)
    for (int i = 0; i < COUNT; i++) numbers[i] += 1;
#pragma omp taskwait
    long before = numbers[COUNT - 1];
#pragma omp target exit data map(from : numbers)
    printf("before %ld, after %ld\n", before, numbers[COUNT - 1]);
}

/* One thread of each team runs alone, and then wakes the others. */
static void nested_parallelism(void) {
    int bins[BINS] = {0};
#pragma omp target teams distribute num_teams(2) map(bins)
    for (int row = 0; row < 10; row++) {
        int first = row * row;
#pragma omp parallel for
        for (int i = 0; i < 10; i++) {
#pragma omp atomic
            bins[(first + i) % BINS] += 1;
        }
    }
    printf("bins %d %d %d %d\n", bins[0], bins[1], bins[2], bins[3]);
}

/* GCC assumes the rate of the GPU's clock, and LLVM asks for it. */
static void clocks(void) {
    double first, second, before = omp_get_wtime();
#pragma omp target map(from : first)
    first = omp_get_wtime();
    double least = -omp_get_wtime();
    usleep(10000);
    least += omp_get_wtime();
#pragma omp target map(from : second)
    second = omp_get_wtime();
    double most = omp_get_wtime() - before;
    printf("the clocks %s\n", least <= second - first && second - first <= most ? "agree" : "differ");
}

/* The first step of each thread's long chunk meets the last step of the chunk before it. */
static void carried_dependences(int fixed) {
    static int sums[10 * COUNT], shifted[10 * COUNT], spare[10 * COUNT];
    int *sums_out = fixed ? spare : sums, *shifted_out = fixed ? spare : shifted, *in = sums;
    for (int i = 0; i < 10 * COUNT; i++) sums[i] = shifted[i] = i + 1;
#pragma omp target parallel for schedule(static) map(in[: 10 * COUNT], sums_out[: 10 * COUNT])
    for (int i = 1; i < 10 * COUNT; i++) sums_out[i] = in[i] + in[i - 1]; // finds race
    in = shifted;
#pragma omp target parallel for schedule(static) map(in[: 10 * COUNT], shifted_out[: 10 * COUNT])
    for (int i = 1; i < 10 * COUNT; i++) shifted_out[i - 1] = in[i] + 1; // finds race
}

/* The temporary is declared outside the loop, so a team shares it. GCC has it on a stack. */
static void shared_temporary(int fixed) {
#pragma omp target teams num_teams(1) map(from : numbers)
    {
        int shared, total = 0;
#pragma omp parallel for reduction(+ : total)
        for (int i = 0; i < COUNT; i++) {
            int own;
            square(i, fixed ? &own : &shared);
            total += i;
        }
        numbers[0] = total;
    }
}

static int mistakes(const char *which) {
    int fixed = !strcmp(which, "fixed"), depth = fixed ? 20 : 200;
    if (strcmp(which, "recursion")) {
        carried_dependences(fixed);
        shared_temporary(fixed);
    }
#ifndef __clang__
#pragma omp target map(depth) if (strcmp(which, "races"))
    depth = descend(depth);
#endif
    return depth == 0;
}

int main(int count, char **arguments) {
    if (count > 1) return mistakes(arguments[1]);
    int on_host = 1;
    for (int i = 0; i < COUNT; i++) numbers[i] = i + 1;
    reductions();
    resident_data();
    nested_parallelism();
    clocks();
    fflush(stdout);
#pragma omp target map(from : on_host)
    {
        on_host = omp_is_initial_device();
#ifndef __clang__ /* Debian's clang has no C library for the GPU. */
        printf("the device prints %d and %.1f\n", factor, factor / 2.0);
#endif
    }
    printf("on the %s\n", on_host ? "host" : "GPU");
    return 0;
}
