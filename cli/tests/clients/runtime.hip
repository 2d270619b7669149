// The features of HIP's runtime. It needs two GPUs, and `plugin.hip` built both ways in its folder.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "cases.hpp"

constexpr int BLOCK = 256, COUNT = 4 * BLOCK, BYTES = COUNT * sizeof(int);

// The order of several of these shows in the result.
__global__ void append_digit(int *values, int digit) {
    int &value = values[blockIdx.x * blockDim.x + threadIdx.x];
    value = 10 * value + digit;
}

void append(int *values, int digit, hipStream_t stream = nullptr) {
    append_digit<<<COUNT / BLOCK, BLOCK, 0, stream>>>(values, digit);
}

__global__ void await_flag(int *flag) {
    while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) == 0) __builtin_amdgcn_s_sleep(1);
}

bool all_are(const int *values, int expected) { return std::count(values, values + COUNT, expected) == COUNT; }
bool all_are(const Array<int> &values, int expected) { return all_are(values.read().data(), expected); }

int same(int i) { return i; }

void streams_and_events() {
    Array<int> values(COUNT);
    int *flag, *result;
    hipStream_t held, free;
    hipEvent_t before, after;
    OK(hipHostMalloc(&flag, sizeof *flag, hipHostMallocCoherent));
    OK(hipHostMalloc(&result, BYTES));
    for (hipStream_t *stream : {&held, &free}) OK(hipStreamCreateWithFlags(stream, hipStreamNonBlocking));
    for (hipEvent_t *event : {&before, &after}) OK(hipEventCreate(event));

    *flag = 0;
    OK(hipEventRecord(before, held));
    await_flag<<<1, 1, 0, held>>>(flag);
    append(values.data, 2, held);
    OK(hipEventRecord(after, held));
    append(values.data, 1, free);
    OK(hipStreamSynchronize(free));
    CHECK(hipEventQuery(after) == hipErrorNotReady);
    (void)hipGetLastError();

    OK(hipStreamWaitEvent(free, after, 0));
    append(values.data, 3, free);
    OK(hipMemcpyAsync(result, values.data, BYTES, hipMemcpyDeviceToHost, free));
    auto add_one = [](hipStream_t, hipError_t, void *data) { ++*static_cast<int *>(data); };
    OK(hipStreamAddCallback(free, add_one, result, 0));
    __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
    OK(hipStreamSynchronize(free));
    CHECK(result[0]-- == 124 && all_are(result, 123));

    float milliseconds;
    OK(hipEventElapsedTime(&milliseconds, before, after));
    CHECK(milliseconds > 0);
    for (hipStream_t stream : {held, free}) OK(hipStreamDestroy(stream));
    for (int *memory : {flag, result}) OK(hipHostFree(memory));
}

// HIP takes another route for each size, and for addresses that are not aligned.
void fills_and_copies() {
    for (size_t size : {37, 100001, 5000003}) {
        auto bytes = tabulate<char>(size, [](size_t i) { return i % 251; });
        Array<char> from(bytes), to(size + 8);
        OK(hipMemset(to.data + 1, 9, size + 6));
        OK(hipMemcpy(to.data + 3, from.data, size, hipMemcpyDeviceToDevice));
        bytes.insert(bytes.begin(), {0, 9, 9});
        bytes.insert(bytes.end(), {9, 9, 9, 9, 0});
        CHECK(to.read() == bytes);
    }
}

void pitched_copies() {
    constexpr size_t WIDTH = 25, HEIGHT = 9, ROW = WIDTH * sizeof(int);
    std::vector<int> in = tabulate(WIDTH * HEIGHT, same), out(in.size());
    size_t pitch;
    void *plane;
    OK(hipMallocPitch(&plane, &pitch, ROW, HEIGHT));
    OK(hipMemcpy2D(plane, pitch, in.data(), ROW, ROW, HEIGHT, hipMemcpyHostToDevice));
    OK(hipMemset2D(plane, pitch, 0, 2 * sizeof(int), HEIGHT));
    OK(hipMemcpy2D(out.data(), ROW, plane, pitch, ROW, HEIGHT, hipMemcpyDeviceToHost));
    CHECK(out == tabulate(in.size(), [](int i) { return i % WIDTH < 2 ? 0 : i; }));
    OK(hipFree(plane));
}

void use_in_place(int *on_host, int *on_gpu) {
    std::fill_n(on_host, COUNT, 4);
    append(on_gpu, 2);
    OK(hipDeviceSynchronize());
    CHECK(all_are(on_host, 42));
    Array<int> copy(COUNT);
    OK(hipMemcpy(copy.data, on_gpu, BYTES, hipMemcpyDefault));
    CHECK(all_are(copy, 42));
}

void managed_memory() {
    int is_offered, location;
    OK(hipDeviceGetAttribute(&is_offered, hipDeviceAttributeManagedMemory, 0));
    CHECK(is_offered);
    // HIP unmaps each without a word to HSA, and the next takes its addresses.
    for (int bytes : {5 * BYTES, 100, BYTES, 3 * BYTES + 100, 9 * BYTES}) {
        int *values;
        OK(hipMallocManaged(&values, bytes));
        OK(hipMemset(values, 1, bytes));
        OK(hipMemPrefetchAsync(values, bytes, 0));
        OK(hipDeviceSynchronize());
        OK(hipMemRangeGetAttribute(&location, sizeof location, hipMemRangeAttributeLastPrefetchLocation, values, bytes));
        CHECK(location == 0);
        if (bytes >= BYTES) use_in_place(values, values);
        OK(hipFree(values));
    }
}

// The overrun stays within the page, so only the checker can see it.
void managed_overrun() {
    int *values;
    OK(hipMallocManaged(&values, 3 * BYTES));
    OK(hipFree(values));
    OK(hipMallocManaged(&values, BYTES - sizeof(int)));
    std::fill_n(values, COUNT - 1, 0);
    append(values, 1);
}

struct Handles {
    hipIpcMemHandle_t memory;
    hipIpcEventHandle_t event;
};

// The other process of `shared_with_a_process`, which passes the handles as its input.
void guest() {
    Handles handles;
    int *values;
    hipEvent_t ready;
    CHECK(fread(&handles, sizeof handles, 1, stdin) == 1);
    OK(hipIpcOpenMemHandle(reinterpret_cast<void **>(&values), handles.memory, hipIpcMemLazyEnablePeerAccess));
    OK(hipIpcOpenEventHandle(&ready, handles.event));
    OK(hipEventSynchronize(ready));
    append(values, 2);
    OK(hipDeviceSynchronize());
    OK(hipIpcCloseMemHandle(values));
    OK(hipEventDestroy(ready));
}

void shared_with_a_process() {
    Array<int> values(COUNT);
    Handles handles;
    hipEvent_t ready;
    OK(hipEventCreateWithFlags(&ready, hipEventDisableTiming | hipEventInterprocess));
    OK(hipIpcGetEventHandle(&handles.event, ready));
    append(values.data, 1);
    OK(hipIpcGetMemHandle(&handles.memory, values.data));
    OK(hipEventRecord(ready));
    FILE *guest = popen("./a.out guest >/dev/null", "w");
    CHECK(fwrite(&handles, sizeof handles, 1, guest) == 1 && pclose(guest) == 0);
    append(values.data, 3);
    CHECK(all_are(values, 123));
    OK(hipEventDestroy(ready));
}

void pinned_memory() {
    int *values;
    OK(hipHostMalloc(&values, BYTES));
    use_in_place(values, values);
    OK(hipHostFree(values));
}

void registered_memory() {
    std::vector<int> values(COUNT);
    void *on_gpu;
    OK(hipHostRegister(values.data(), BYTES, hipHostRegisterMapped));
    OK(hipHostGetDevicePointer(&on_gpu, values.data(), 0));
    use_in_place(values.data(), static_cast<int *>(on_gpu));
    OK(hipHostUnregister(values.data()));
}

__global__ void box(int **boxes) { *(boxes[threadIdx.x] = new int[10 * threadIdx.x + 1]) = threadIdx.x; }

__global__ void unbox(int **boxes, int *values) {
    values[threadIdx.x] = *boxes[threadIdx.x];
    delete[] boxes[threadIdx.x];
}

void heap() {
    Array<int *> boxes(8);
    Array<int> values(8);
    box<<<1, 8>>>(boxes.data);
    unbox<<<1, 8>>>(boxes.data, values.data);
    CHECK(values.read() == tabulate(8, same));
}

void module() {
    hipModule_t module;
    hipFunction_t function;
    OK(hipModuleLoad(&module, "plugin.hsaco"));
    OK(hipModuleGetFunction(&function, module, "multiply"));
    Array<int> values(tabulate(BLOCK, same));
    int factor = 3;
    void *arguments[] = {&values.data, &factor};
    OK(hipModuleLaunchKernel(function, 1, 1, 1, BLOCK, 1, 1, 0, nullptr, arguments, nullptr));
    CHECK(values.read() == tabulate(BLOCK, [](int i) { return 3 * i; }));
    OK(hipModuleUnload(module));
}

void library() {
    void *library = dlopen("./libplugin.so", RTLD_NOW);
    CHECK(library != nullptr);
    Array<int> values(tabulate(BLOCK, same));
    reinterpret_cast<void (*)(int *, int, int)>(dlsym(library, "launch_multiply"))(values.data, BLOCK, 5);
    CHECK(values.read() == tabulate(BLOCK, [](int i) { return 5 * i; }));
    OK(dlclose(library));
}

void two_gpus() {
    int count;
    OK(hipGetDeviceCount(&count));
    CHECK(count == 2);
    Array<int> first(COUNT);
    append(first.data, 1);
    OK(hipDeviceSynchronize());
    OK(hipSetDevice(1));
    Array<int> second(COUNT);
    OK(hipMemcpyPeer(second.data, 1, first.data, 0, BYTES));
    append(second.data, 2);
    OK(hipDeviceEnablePeerAccess(0, 0));
    append(first.data, 3);
    CHECK(all_are(second, 12));
    OK(hipSetDevice(0));
    CHECK(all_are(first, 13));
}

void empty_mask() {
    const uint32_t none = 0;
    hipStream_t stream;
    Array<int> values(COUNT);
    OK(hipExtStreamCreateWithCUMask(&stream, 1, &none));
    append(values.data, 7, stream);
    OK(hipStreamSynchronize(stream));
    CHECK(all_are(values, 7));
    OK(hipStreamDestroy(stream));
}

__global__ void read_clock(long long *cycles) { *cycles = clock64(); }

// The time between two kernels lies between the host's times within them and around them.
void cycle_counter() {
    using Clock = std::chrono::steady_clock;
    int kilohertz;
    OK(hipDeviceGetAttribute(&kilohertz, hipDeviceAttributeClockRate, 0));
    Array<long long> cycles(2);
    Clock::time_point before[2], after[2];
    for (int i : {0, 1}) {
        usleep(10000);
        before[i] = Clock::now();
        read_clock<<<1, 1>>>(cycles.data + i);
        OK(hipDeviceSynchronize());
        after[i] = Clock::now();
    }
    std::vector<long long> read = cycles.read();
    std::chrono::duration<double, std::milli> between(double(read[1] - read[0]) / kilohertz);
    CHECK(before[1] - after[0] <= between && between <= after[1] - before[0]);
}

// It needs a GPU with xnack+.
void unified_memory() {
    int is_pageable;
    OK(hipDeviceGetAttribute(&is_pageable, hipDeviceAttributePageableMemoryAccess, 0));
    CHECK(is_pageable);
    std::vector<int> values(COUNT, 4);
    append(values.data(), 2);
    OK(hipDeviceSynchronize());
    CHECK(all_are(values.data(), 42));
}

// All read a pivot, and one overwrites it with no barrier between. The race is harmless only while the
// waves are nearly in step.
__global__ void divide_by_pivots(int *values, int pivots, int writer) {
    __shared__ int shared[BLOCK];
    shared[threadIdx.x] = 2;
    int value = 1 << pivots;
    for (int step = 0; step < pivots; step++) {
        __syncthreads();
        int pivot = shared[step];
        if (threadIdx.x == writer) shared[step] = pivot * pivot;
        value /= pivot;
    }
    values[blockIdx.x * BLOCK + threadIdx.x] = value;
}

// The loop lacks its second barrier, so the next turn's store races with this turn's loads.
__global__ void add_up_rounds(int *values, int rounds, int parts) {
    __shared__ int shared[BLOCK];
    int sum = 0;
#pragma nounroll
    for (int round = 1; round <= rounds; round++) {
        if (threadIdx.x < parts) shared[threadIdx.x] = round;
        __syncthreads();
        for (int part = 0; part < parts; part++) sum += shared[part];
    }
    values[blockIdx.x * BLOCK + threadIdx.x] = sum;
}

void waves_in_step_around_a_loop() {
    Array<int> values(COUNT);
    add_up_rounds<<<COUNT / BLOCK, BLOCK>>>(values.data, 4, 18);
    CHECK(all_are(values, 180));
}

void waves_in_step() {
    for (int writer : {0, 70, BLOCK - 1}) {
        Array<int> values(COUNT);
        divide_by_pivots<<<COUNT / BLOCK, BLOCK>>>(values.data, 9, writer);
        CHECK(all_are(values, 1));
    }
}

// As MPI does when it receives into a GPU's memory.
void receive(int count) {
    int *received;
    Array<int> copy(COUNT);
    OK(hipMalloc(&received, BYTES));
    std::fill_n(received, count, 0);
    OK(hipMemcpy(copy.data, received, BYTES, hipMemcpyDeviceToDevice));
    for (int *values : {received, copy.data}) append(values, 1);
    OK(hipFree(received));
}

void received_in_full() { receive(COUNT); }
void received_in_part() { receive(COUNT - 2); }

void overrun() {
    Array<int> values(COUNT);
    append(values.data + 1, 1);
    OK(hipDeviceSynchronize());
}

int main(int, char **arguments) {
    return run(arguments, {CASE(streams_and_events), CASE(fills_and_copies), CASE(pitched_copies), CASE(managed_memory),
                           CASE(pinned_memory), CASE(registered_memory), CASE(heap), CASE(module), CASE(library),
                           CASE(two_gpus), CASE(empty_mask), CASE(cycle_counter), CASE(managed_overrun), CASE(guest),
                           CASE(shared_with_a_process), CASE(unified_memory), CASE(waves_in_step),
                           CASE(waves_in_step_around_a_loop), CASE(received_in_full), CASE(received_in_part),
                           CASE(overrun)});
}
