// Mistakes in OpenMP regions. Without an argument, it runs their correct forms.
//
// A comment `finds KIND` marks the line that the finding names.

#include <stdlib.h>

#define N 1000

static void unreduced(int fixed) {
    long sum = 0;
    if (fixed) {
#pragma omp target teams distribute parallel for num_teams(4) reduction(+ : sum) map(tofrom : sum)
        for (int i = 0; i < N; i++) sum += i + 1;
    } else {
#pragma omp target teams distribute parallel for num_teams(4) map(tofrom : sum)
        for (int i = 0; i < N; i++) sum += i + 1; // finds race
    }
}

static void not_copied_in(int fixed) {
    static int cells[N];
#pragma omp target data map(from : cells)
    {
#pragma omp target update to(cells) if (fixed)
#pragma omp target teams distribute parallel for
        for (int i = 0; i < N; i++) cells[i] += i; // finds uninitialised
    }
}

// The region maps the structure, and not what its member points to.
static void shallow_copy(int fixed) {
    struct {
        int *cells;
    } list = {calloc(N, sizeof(int))};
#pragma omp target data map(to : list) map(tofrom : list.cells[0 : N]) if (fixed)
#pragma omp target map(to : list)
    list.cells[5] = 1; // finds host-pointer
    free(list.cells);
}

// With tasks, each runtime races with itself.
static void tasks(void) {
    int cells[20];
#pragma omp target map(from : cells)
#pragma omp parallel
#pragma omp single
    for (int i = 0; i < 20; i++) {
#pragma omp task firstprivate(i) shared(cells)
        cells[i] = i;
    }
    if (cells[19] != 19) abort();
}

int main(int count, char **arguments) {
    (void)arguments;
    tasks();
    unreduced(count == 1);
    not_copied_in(count == 1);
    shallow_copy(count == 1);
}
