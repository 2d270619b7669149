// A kernel that is found at run time: in a shared library, or in a module.

#include <hip/hip_runtime.h>

extern "C" __global__ void multiply(int *values, int factor) { values[threadIdx.x] *= factor; }

extern "C" void launch_multiply(int *values, int count, int factor) { multiply<<<1, count>>>(values, factor); }
