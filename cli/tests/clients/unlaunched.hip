// HIP never loads this file's code, since nothing launches its kernel.

#include <hip/hip_runtime.h>

__global__ void unlaunched(int *out) {
    out[0] = 1; // is never loaded
}
