// Mistakes with OpenACC's queues, in the form of `program.hip`. The arguments name the cases.

#include <openacc.h>

#include "twins.h"

enum { n = 256, large = 8192 };

static void early_read(int fixed) {
    int squares[n] = {0};
#pragma acc parallel loop copyout(squares) async(1)
    for (int i = 0; i < n; i++) squares[i] = i * i;
    if (fixed) acc_wait(1);
    seen = squares[12]; // finds race
#pragma acc wait
}

static void two_queues(int fixed) {
    static int a[n], b[n];
#pragma acc data copyin(a) copyout(b)
    {
#pragma acc parallel loop async(1)
        for (int i = 0; i < n; i++) a[i] = i + 1; // finds race
        if (fixed) {
#pragma acc wait(1) async(2)
        }
#pragma acc parallel loop async(2)
        for (int i = 0; i < n; i++) b[i] = a[n - 1 - i]; // finds race
#pragma acc wait
    }
    seen = b[0];
}

static void early_update(int fixed) {
    static int a[n];
    int queue = fixed ? 3 : 4;
#pragma acc data copyin(a)
    {
#pragma acc parallel loop async(3)
        for (int i = 0; i < n; i++) a[i] = i + 1; // finds race
#pragma acc update self(a) wait(queue) // finds race
#pragma acc wait
    }
}

static void late_change(int fixed) {
    static int a[large];
#pragma acc enter data copyin(a)
#pragma acc update device(a) async
    for (int i = 0; i < 100000; i++) seen = i;
    if (fixed) acc_wait_all();
    a[large / 2] = 1; // finds race
#pragma acc parallel loop present(a) wait
    for (int i = 0; i < large; i++) a[i]++;
#pragma acc exit data delete(a)
}

// A private copy is taken at once, so the host may change the original.
static void private_copy(void) {
    static int a[n];
    int weights[3] = {1, 2, 3};
#pragma acc enter data copyin(a)
#pragma acc parallel loop present(a) firstprivate(weights) async(1)
    for (int i = 0; i < n; i++) a[i] = weights[i % 3];
    *(volatile int *)&weights[1] = 0;
#pragma acc exit data copyout(a) wait
    seen = a[1];
}

static void device_pointer(int fixed) {
    int *data = acc_malloc(n * sizeof(int)), first;
#pragma acc parallel loop deviceptr(data)
    for (int i = 0; i < n; i++) data[i] = i;
    if (fixed) acc_memcpy_from_device(&first, data, sizeof first);
    else first = data[0]; // finds device-pointer
    seen = first;
    acc_free(data);
}

int main(int count, char **arguments) {
    while (++arguments, --count) {
        TWINS(early_read);
        TWINS(two_queues);
        TWINS(early_update);
        TWINS(late_change);
        TWINS(device_pointer);
        if (!strcmp(*arguments, "private_copy")) private_copy();
    }
}
