// A program that maps nothing, and may.

#include "cases.h"

#pragma omp requires unified_shared_memory

#pragma omp begin declare target
int scale = 1;
#pragma omp end declare target

static void shared(void) {
    int *cells = calloc(8, sizeof *cells), kept[2] = {1, 2}, is_host = 1;
    scale = 3;
#pragma omp target firstprivate(kept) map(from : is_host)
    {
        cells[7] = scale++ * kept[1];
        kept[1] = 0;
        is_host = omp_is_initial_device();
    }
    CHECK(cells[7] == 6 && scale == 4 && kept[1] == 2 && !is_host);

    for (int device = omp_get_num_devices() - 1; device >= 0; device--) {
        int number = -1;
#pragma omp target device(device) map(from : number)
        number = omp_get_device_num();
        CHECK(number == device && omp_get_device_num() == omp_get_initial_device());
    }

    int *same = cells;
#pragma omp target data use_device_ptr(same)
    CHECK(same == cells);

#pragma omp parallel for num_threads(3)
    for (int job = 0; job < 6; job++) {
        int sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
        for (int k = 1; k <= 100; k++) sum += k;
        CHECK(sum == 5050);
    }
    free(cells);
}

int main(int count, char **arguments) {
    const struct named_case cases[] = {CASE(shared), {0}};
    return run(arguments, cases);
}
