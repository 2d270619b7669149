// Whole HIP programs, each of which leans on one part of what `offlane check` does between kernels.
// The first argument names one, and a second multiplies its number of rounds. It prints its peak memory in KiB.

#include <hip/hip_runtime.h>
#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#define OK(call) \
    if (call != hipSuccess) exit(1)

__global__ void step(float *to, const float *from) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[i] + 1;
}

__global__ void gather(float *to, const float *from, unsigned mask) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[i * 2654435761u & mask] + 1;
}

constexpr int few = 256, many = 1 << 21;

float *on_gpu(int count) {
    float *data;
    OK(hipMalloc(&data, count * sizeof(float)));
    OK(hipMemset(data, 0, count * sizeof(float)));
    OK(hipDeviceSynchronize());
    return data;
}

float *managed(int count) {
    float *data;
    OK(hipMallocManaged(&data, count * sizeof(float)));
    std::fill_n(data, count, 0);
    return data;
}

void steps(float *a, float *b, int count, int rounds, bool waits) {
    for (int round = 0; round < rounds; round++, std::swap(a, b)) {
        step<<<count / 256, 256>>>(a, b);
        if (waits) OK(hipDeviceSynchronize());
    }
}

void scattered(int rounds) {
    float *a = on_gpu(many), *b = on_gpu(many);
    for (int round = 0; round < rounds; round++, std::swap(a, b)) gather<<<many / 256, 256>>>(a, b, many - 1);
}

// Two streams each upload a chunk from pinned memory, work on it, and download it.
void pipeline(int count, int rounds) {
    hipStream_t streams[2];
    float *host[2], *device[2] = {on_gpu(count), on_gpu(count)};
    for (int i : {0, 1}) {
        OK(hipStreamCreate(&streams[i]));
        OK(hipHostMalloc(&host[i], count * sizeof(float)));
    }
    for (int round = 0; round < rounds; round++) {
        int i = round % 2;
        OK(hipStreamSynchronize(streams[i]));
        std::fill_n(host[i], count, round);
        OK(hipMemcpyAsync(device[i], host[i], count * sizeof(float), hipMemcpyHostToDevice, streams[i]));
        step<<<count / 256, 256, 0, streams[i]>>>(device[i], device[i]);
        OK(hipMemcpyAsync(host[i], device[i], count * sizeof(float), hipMemcpyDeviceToHost, streams[i]));
    }
}

// Two streams pass one buffer back and forth, and the host never waits.
void exchange(int rounds) {
    hipStream_t streams[2];
    hipEvent_t event;
    float *data = on_gpu(4 * few);
    for (hipStream_t &stream : streams) OK(hipStreamCreate(&stream));
    OK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    for (int round = 0; round < rounds; round++) {
        step<<<1, few, 0, streams[round % 2]>>>(data + round % 4 * few, data + (round + 1) % 4 * few);
        OK(hipEventRecord(event, streams[round % 2]));
        OK(hipStreamWaitEvent(streams[1 - round % 2], event, 0));
    }
}

void allocations(int count, int rounds) {
    std::vector<float> host(count);
    for (int round = 0; round < rounds; round++) {
        float *data;
        OK(hipMalloc(&data, count * sizeof(float)));
        OK(hipMemcpy(data, host.data(), count * sizeof(float), hipMemcpyHostToDevice));
        step<<<count / 256, 256>>>(data, data);
        OK(hipMemcpy(host.data(), data, count * sizeof(float), hipMemcpyDeviceToHost));
        OK(hipFree(data));
    }
}

int main(int count, char **arguments) {
    static int scale = count > 2 ? atoi(arguments[2]) : 1;
    const std::map<std::string, void (*)()> programs = {
        {"one launch", [] { allocations(few, scale); }},
        {"large kernels", [] { steps(on_gpu(many), on_gpu(many), many, 30 * scale, false); }},
        {"scattered loads", [] { scattered(3 * scale); }},
        {"large kernels on managed memory", [] { steps(managed(many), managed(many), many, 30 * scale, true); }},
        {"small launches", [] { steps(on_gpu(few), on_gpu(few), few, 20000 * scale, false); }},
        {"small launches with waits", [] { steps(on_gpu(few), on_gpu(few), few, 20000 * scale, true); }},
        {"small launches in two streams", [] { exchange(20000 * scale); }},
        {"small launches on managed memory", [] { steps(managed(few), managed(few), few, 20000 * scale, true); }},
        {"a pipeline of large chunks", [] { pipeline(many / 2, 40 * scale); }},
        {"a pipeline of small chunks", [] { pipeline(few, 8000 * scale); }},
        {"large allocations and copies", [] { allocations(many, 12 * scale); }},
        {"small allocations and copies", [] { allocations(few, 4000 * scale); }},
    };
    programs.at(arguments[1])();
    OK(hipDeviceSynchronize());
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss);
}
