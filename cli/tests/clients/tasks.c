// Mistakes with OpenMP's `nowait`, in the form of `program.hip`. The arguments name the cases.

#include <omp.h>

#include "twins.h"

enum { n = 256 };

static int a[n], b[n];

static void early_read(int fixed) {
#pragma omp target teams distribute parallel for map(from: a) nowait
    for (int i = 0; i < n; i++) a[i] = i * i + 7;
    if (fixed) {
#pragma omp taskwait
    }
    seen = a[12]; // finds race
#pragma omp taskwait
}

static void early_change(int fixed) {
    int input[n] = {0};
#pragma omp target enter data map(alloc: input)
#pragma omp target update to(input) nowait depend(in: input)
    seen = input[0];
    if (fixed) {
#pragma omp taskwait depend(out: input)
    }
    *(volatile int *)&input[3] = 1; // finds race
#pragma omp taskwait
#pragma omp target map(from: b)
    for (int i = 0; i < n; i++) b[i] = input[i];
#pragma omp target exit data map(delete: input)
}

static void two_tasks(int fixed) {
#pragma omp target data map(to: a) map(from: b)
    {
#pragma omp target teams distribute parallel for nowait depend(out: a)
        for (int i = 0; i < n; i++) a[i] = -i - 1; // finds race
        if (fixed) {
#pragma omp target teams distribute parallel for nowait depend(in: a)
            for (int i = 0; i < n; i++) b[i] = a[n - 1 - i];
        } else {
#pragma omp target teams distribute parallel for nowait
            for (int i = 0; i < n; i++) b[i] = a[n - 1 - i]; // finds race
        }
#pragma omp taskwait
    }
    seen = b[0];
}

// The first directive also loads the code, which the second does not wait for.
static void apart(void) {
#pragma omp target teams distribute parallel for map(from: a) nowait
    for (int i = 0; i < n; i++) a[i] = omp_get_num_teams();
#pragma omp target teams distribute parallel for map(from: b) nowait
    for (int i = 0; i < n; i++) b[i] = omp_get_num_teams();
#pragma omp taskwait
    seen = a[0] + b[0];
}

static void device_pointer(int fixed) {
    int *data = omp_target_alloc(n * sizeof(int), 0), first;
#pragma omp target is_device_ptr(data)
    data[0] = 1;
    if (fixed) omp_target_memcpy(&first, data, sizeof first, 0, 0, omp_get_initial_device(), 0);
    else first = data[0]; // finds device-pointer
    seen = first;
    omp_target_free(data, 0);
}

int main(int count, char **arguments) {
    while (++arguments, --count) {
        TWINS(early_read);
        TWINS(early_change);
        TWINS(two_tasks);
        TWINS(device_pointer);
        if (!strcmp(*arguments, "apart")) apart();
    }
}
