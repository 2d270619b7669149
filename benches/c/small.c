/* A small OpenMP or OpenACC program. It prints where it ran, and fails if its result is wrong. */

#include <stdio.h>
#ifdef _OPENACC
#include <openacc.h>
#define IS_HOST() acc_on_device(acc_device_host)
#else
#include <omp.h>
#define IS_HOST() omp_is_initial_device()
#endif

enum { COUNT = 10000 };

int main(void) {
    static double x[COUNT], y[COUNT];
    double sum = 0;
    int on_host = 0;
    for (int i = 0; i < COUNT; i++) x[i] = y[i] = i;
#pragma omp target teams distribute parallel for map(to : x) map(y)
#pragma acc parallel loop copyin(x) copy(y)
    for (int i = 0; i < COUNT; i++) y[i] += 2 * x[i];
#pragma omp target teams distribute parallel for map(to : y) reduction(+ : sum, on_host)
#pragma acc parallel loop copyin(y) reduction(+ : sum, on_host)
    for (int i = 0; i < COUNT; i++) {
        sum += y[i];
        on_host += IS_HOST();
    }
    printf("%s", on_host ? "host" : "GPU");
    return sum != 1.5 * COUNT * (COUNT - 1);
}
