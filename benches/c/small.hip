// A small HIP program. It fails if its result is wrong.

#include <hip/hip_runtime.h>

#include <vector>

__global__ void twice(float *x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2;
}

int main() {
    const int n = 10000;
    std::vector<float> x(n, 1);
    float *device;
    if (hipMalloc(&device, n * sizeof(float)) != hipSuccess ||
        hipMemcpy(device, x.data(), n * sizeof(float), hipMemcpyHostToDevice) != hipSuccess)
        return 2;
    twice<<<(n + 255) / 256, 256>>>(device, n);
    if (hipMemcpy(x.data(), device, n * sizeof(float), hipMemcpyDeviceToHost) != hipSuccess) return 2;
    return x != std::vector<float>(n, 2);
}
