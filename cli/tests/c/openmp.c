/* Adds up squares in a target region, and says where that ran. */

#include <omp.h>
#include <stdio.h>

enum { COUNT = 1000 };

int main(void) {
    static long numbers[COUNT];
    long sum = 0;
    int on_host = 1;
    for (int i = 0; i < COUNT; i++) numbers[i] = i + 1;
#pragma omp target teams distribute parallel for num_teams(2) reduction(+ : sum) map(to : numbers) map(from : on_host)
    for (int i = 0; i < COUNT; i++) {
        sum += numbers[i] * numbers[i];
        if (i == 0) on_host = omp_is_initial_device();
    }
    printf("%ld on the %s\n", sum, on_host ? "host" : "GPU");
    return 0;
}
