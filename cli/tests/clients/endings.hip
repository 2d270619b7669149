// Kernels that end badly, or that the program does not wait for. The argument names the case.

#include <hip/hip_runtime.h>

#include <cassert>
#include <csignal>
#include <cstdlib>
#include <string>
#include <unistd.h>
#include <utility>

__global__ void late_overrun(volatile int *cells) {
    int sum = 0;
    for (int i = 0; i < 20000; i++) sum += cells[i & 63];
    cells[64] = sum; // finds out-of-bounds
}

__global__ void insist(int limit) {
    assert(threadIdx.x < limit); // finds crash
}

__global__ void give_up(int limit) {
    if (threadIdx.x >= limit) __builtin_trap(); // finds crash
}

__global__ void endless(volatile unsigned *count) {
    for (unsigned i = 1; i != 0; i += 2) *count = i; // finds nothing
}

__global__ void set(int *cell) { *cell = 1; }

template <class> struct Box {};
template <int depth> struct Nest { using Type = Box<typename Nest<depth - 1>::Type>; };
template <> struct Nest<0> { using Type = int; };

// Its mangled name is longer than a page.
template <class, class> __global__ void relax(int *cells) { cells[64] = 1; }

__global__ void größe(int *cells) { cells[65] = 1; }

int main(int, char **arguments) {
    std::string name = arguments[1];
    int *cells, on_stack;
    unsigned *count;
    if (hipMalloc(&cells, 256) || hipMemset(cells, 0, 256) || hipHostMalloc(&count, 4)) return 1;
    set<<<1, 1>>>(cells);
    if (hipDeviceSynchronize()) return 1;

    if (name == "late_overrun") {
        for (int i = 0; i < 3; i++) late_overrun<<<1, 1>>>(cells);
        return 0;
    }
    if (name == "endless_at_exit" || name == "endless_at_once") {
        endless<<<1, 1>>>(count);
        set<<<1, 1>>>(cells);
        if (name == "endless_at_once") _exit(0);
        return 0;
    }
    if (name == "endless_until_killed") {
        // Each wait lets the kernel have further turns, so it has been seen at its line by the last.
        auto &seen = *static_cast<volatile unsigned *>(count);
        seen = 0;
        endless<<<1, 1>>>(count);
        for (int i = 0; i < 3; i++, usleep(100000))
            for (unsigned until = seen + 20000; seen < until;) usleep(1000);
        raise(SIGKILL);
    }
    if (name == "insist") insist<<<1, 64>>>(63);
    if (name == "give_up") give_up<<<1, 64>>>(63);
    if (name == "host_memory") set<<<1, 1>>>(&on_stack);
    if (name == "names") {
        relax<Nest<40>::Type, std::make_index_sequence<800>><<<1, 1>>>(cells);
        größe<<<1, 1>>>(cells);
    }
    return hipDeviceSynchronize();
}
