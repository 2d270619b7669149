// Kernels whose work-groups all wait for each other.

#pragma once

#include "cases.hpp"

#include <hip/hip_cooperative_groups.h>

constexpr int ROUNDS = 5, GROUP = 128;

enum Waiting { ALL, NONE, SOME };

// In each round, every value moves to the work-group before.
__global__ void rotate(int *values, Waiting waiting) {
    cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    int item = blockIdx.x * GROUP + threadIdx.x, items = gridDim.x * GROUP;
    if (waiting == SOME && blockIdx.x == 1) return;
    for (int round = 0; round < ROUNDS; round++) {
        int value = values[(item + GROUP) % items];
        if (waiting != NONE) grid.sync();
        values[item] = value + 1;
        if (waiting != NONE) grid.sync();
    }
}

inline hipError_t rotate_in(int groups, Waiting waiting) {
    int items = groups * GROUP;
    Array<int> values(tabulate(items, [](int i) { return i; }));
    void *arguments[] = {&values.data, &waiting};
    hipError_t status = hipLaunchCooperativeKernel((void *)rotate, groups, GROUP, arguments, 0, nullptr);
    auto expected = tabulate(items, [&](int i) { return (i + ROUNDS * GROUP) % items + ROUNDS; });
    if (status == hipSuccess) CHECK(values.read() == expected || waiting != ALL);
    return status;
}

inline void cooperative_launches() {
    hipDeviceProp_t gpu;
    int per_unit;
    OK(hipGetDeviceProperties(&gpu, 0));
    OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, rotate, GROUP, 0));
    int most = per_unit * gpu.multiProcessorCount;
    CHECK(gpu.cooperativeLaunch && most > 3);
    for (int groups : {1, most, 3}) OK(rotate_in(groups, ALL));
    CHECK(rotate_in(most + 1, ALL) == hipErrorCooperativeLaunchTooLarge);
    (void)hipGetLastError();
}

inline void missing_grid_barrier() { OK(rotate_in(3, NONE)); }

inline void skipped_grid_barrier() { OK(rotate_in(3, SOME)); }

inline void ordinary_launch() {
    Array<int> values(2 * GROUP);
    rotate<<<2, GROUP>>>(values.data, ALL);
}
