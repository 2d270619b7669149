// Times the work that its argument names, and prints the nanoseconds of a call in the median batch.
// With no argument it launches one kernel and exits, so that a whole run can be timed.

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 15, LAUNCHES = 2000, BYTES = 64 << 20, N = BYTES / sizeof(double) };

static double a[8], b[8], c[8];
static double *x, *y, *z;

static void require(int condition, const char *complaint) {
    if (condition) return;
    fprintf(stderr, "%s\n", complaint);
    exit(1);
}

static void empty(void) {
#pragma omp target
    {
    }
}

static void three_maps(void) {
#pragma omp target map(tofrom: a, b, c)
    {
        a[0]++;
        b[0]++;
        c[0]++;
    }
}

static void update_to(void) {
#pragma omp target update to(y[0:N])
}

static void update_from(void) {
#pragma omp target update from(y[0:N])
}

static void triad(void) {
#pragma omp target teams distribute parallel for
    for (size_t i = 0; i < N; i++) x[i] = y[i] + 3 * z[i];
}

// A step of a time loop, which changes every element, and whose residual the host looks at.
static void stencil(void) {
    double change = 0, *old = y;
#pragma omp target teams distribute parallel for reduction(+: change)
    for (size_t i = 1; i < N - 1; i++) {
        z[i] = (y[i - 1] + y[i] + y[i + 1]) / 3 + 1;
        change += z[i] - y[i];
    }
    require(change > N / 2, "the stencil is wrong");
    y = z;
    z = old;
}

static int ascending(const void *left, const void *right) {
    double first = *(const double *)left, second = *(const double *)right;
    return (first > second) - (first < second);
}

static void report(void (*step)(void), int calls) {
    double times[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = omp_get_wtime();
        for (int i = 0; i < calls; i++) step();
        times[batch] = (omp_get_wtime() - start) / calls;
    }
    qsort(times, BATCHES, sizeof *times, ascending);
    printf("%.1f\n", 1e9 * times[BATCHES / 2]);
}

static double *filled(double value) {
    double *block = malloc(BYTES);
    require(block != NULL, "out of memory");
    for (size_t i = 0; i < N; i++) block[i] = value;
    return block;
}

static void report_on_arrays(void (*step)(void)) {
    x = filled(0);
    y = filled(1);
    z = filled(2);
#pragma omp target enter data map(to: x[0:N], y[0:N], z[0:N])
    report(step, 2);
    require(omp_get_mapped_ptr(x, 0) != x, "the device shares the host's memory");
#pragma omp target exit data map(from: x[0:N], y[0:N], z[0:N])
    require(step != triad || (x[0] == 7 && x[N - 1] == 7), "the triad is wrong");
}

int main(int count, char **arguments) {
    int on_device = 0;
#pragma omp target map(from: on_device)
    on_device = !omp_is_initial_device();
    require(on_device, "the kernel ran on the host");

    const char *work = count > 1 ? arguments[1] : "";
    if (strcmp(work, "empty") == 0) report(empty, LAUNCHES);
    if (strcmp(work, "three_maps") == 0) {
        report(three_maps, LAUNCHES);
        require(a[0] + b[0] + c[0] == 3 * BATCHES * LAUNCHES, "the small maps lost a write");
    }
    if (strcmp(work, "update_to") == 0) report_on_arrays(update_to);
    if (strcmp(work, "update_from") == 0) report_on_arrays(update_from);
    if (strcmp(work, "triad") == 0) report_on_arrays(triad);
    if (strcmp(work, "stencil") == 0) report_on_arrays(stencil);
}
