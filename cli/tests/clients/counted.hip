// Kernels whose counts are known, and kernels that depend on the schedule. The argument names the case.

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstring>
#include <unistd.h>

__global__ void gather(const volatile int *in, int *out, int stride) {
    int value = in[threadIdx.x * stride]; // gathers
    if (threadIdx.x < 16)
        out[threadIdx.x] = value; // diverges
    if (threadIdx.x == 1000)
        out[99] = 7; // runs with no lane
}

__global__ void columns(int *out, int stride) {
    __shared__ int tile[64 * 33];
    tile[threadIdx.x * stride] = out[0]; // conflicts
    __syncthreads();
    out[threadIdx.x] = tile[0];
}

__global__ void total(const int *in, int *out) { atomicAdd(out, in[threadIdx.x]); }

// Each of the next three gives 7 only if what was submitted first runs first.
__global__ void from_first_wave(int *out) {
    __shared__ volatile int word;
    if (threadIdx.x == 0) word = 7;
    if (threadIdx.x == 64) out[0] = word;
}

__global__ void from_first_group(volatile int *out) { out[1 - blockIdx.x] = blockIdx.x ? out[1] : 7; }

__global__ void pass_on(int *out, int is_first) { out[is_first] = is_first ? 7 : out[1]; }

// Mixes the order in which waves arrive into one number.
__global__ void arrive(int *out) {
    if (threadIdx.x % 64 == 0) atomicXor(out, (atomicAdd(out + 1, 1) + 1) * (blockIdx.x * 977 + threadIdx.x + 1) * 40503);
}

// Each group waits for the one before it, as a scan with look-back does.
__global__ void chain(int *out) {
    while (atomicAdd(out, 0) != blockIdx.x) {}
    atomicAdd(out, 1);
}

__global__ void stall(volatile int *flag) {
    if (blockIdx.x < 3) return;
    while (*flag == 0) __builtin_amdgcn_s_sleep(1); // stalls
}

int main(int, char **arguments) {
    auto is = [&](const char *name) { return strcmp(arguments[1], name) == 0; };
    int *in, *out, result;
    hipStream_t first, second;
    if (hipMalloc(&in, 1 << 16) || hipMalloc(&out, 4096)) return 1;
    if (hipMemset(in, 0, 1 << 16) || hipMemset(out, 0, 4096) || hipDeviceSynchronize()) return 1;

    if (is("counts")) {
        gather<<<2, 64>>>(in, out, 1);
        gather<<<1, 64>>>(in, out, 32);
        columns<<<1, 64>>>(out, 32);
        columns<<<1, 64>>>(out, 33);
    }
    if (is("many")) gather<<<5000, 64>>>(in, out, 1);
    if (is("handover") || is("no_handover")) {
        int *fresh;
        if (hipMalloc(&fresh, 64)) return 1;
        gather<<<1, 64>>>(in, is("handover") ? fresh : out, 1);
        total<<<1, 16>>>(fresh, out);
    }
    if (is("waves")) from_first_wave<<<1, 128>>>(out);
    if (is("groups")) from_first_group<<<2, 1>>>(out);
    if (is("streams")) {
        if (hipStreamCreate(&first) || hipStreamCreate(&second)) return 1;
        // HIP makes a stream's queue when that is first used.
        for (hipStream_t stream : {first, second}) pass_on<<<1, 1, 0, stream>>>(in, 0);
        if (hipDeviceSynchronize()) return 1;
        pass_on<<<1, 1, 0, first>>>(out, 1);
        pass_on<<<1, 1, 0, second>>>(out, 0);
    }
    if (is("order")) for (int i = 0; i < 3; i++) arrive<<<400, 256>>>(out);
    if (is("chain")) chain<<<700, 1>>>(out);
    if (is("stall")) stall<<<4, 64>>>(in);

    if (hipDeviceSynchronize() || hipMemcpy(&result, out, 4, hipMemcpyDeviceToHost)) return 1;
    printf("%d\n", result);
    // No exit handler runs, so this also shows that the counts need none.
    fflush(stdout);
    _exit(0);
}
