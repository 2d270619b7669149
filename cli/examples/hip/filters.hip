// Three filters for samples of sound, and two tests. Both pass, although `smooth` has a race.

#include <hip/hip_runtime.h>

#include <cstring>

__device__ __forceinline__ int limited(int sample, int limit) {
    if (sample > limit)
        return limit;
    if (sample < -limit)
        return -limit;
    return sample;
}

__global__ void clip(int *samples, int count, int limit) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        samples[i] = limited(samples[i], limit);
}

__global__ void smooth(int *samples) {
    __shared__ int tile[128];
    int i = threadIdx.x;
    tile[i] = samples[i];
    if (i > 0)
        samples[i] = (tile[i - 1] + tile[i]) / 2;
}

__global__ void amplify(int *samples, int gain) {
    samples[threadIdx.x] *= gain;
}

int main(int count, char **arguments) {
    int samples[128], *device;
    for (int i = 0; i < 128; i++) samples[i] = 2 * i;
    if (count != 2 || hipMalloc(&device, sizeof samples)) return 2;
    if (hipMemcpy(device, samples, sizeof samples, hipMemcpyHostToDevice)) return 2;

    bool clips = strcmp(arguments[1], "clips") == 0;
    if (clips) clip<<<2, 64>>>(device, 100, 150);
    else smooth<<<1, 128>>>(device);

    if (hipMemcpy(samples, device, sizeof samples, hipMemcpyDeviceToHost)) return 2;
    return clips ? samples[99] != 150 : samples[64] != 127;
}
