// Mistakes that lie between kernels, or between the host and the GPU. Each case is run with its mistake,
// or as `fixed_NAME` without. A comment marks each line that a finding may name, with its kind.

#include <offlane/pool.h>
#include <unistd.h>

#include "cases.hpp"

#pragma clang diagnostic ignored "-Wunused-result"

constexpr int n = 256;
constexpr size_t bytes = n * sizeof(int);

__global__ void fill(int *out, int first) { out[blockIdx.x * blockDim.x + threadIdx.x] = first + threadIdx.x; }
__global__ void mirror(const int *in, int *out) { out[threadIdx.x] = in[n - 1 - threadIdx.x]; }
__global__ void add(int *out, int step) { out[threadIdx.x] += step; }
__global__ void total(const int *in, float *sum) { atomicAdd(sum, in[threadIdx.x]); }
__global__ void scratch(int count, int used, int *out) {
    int *own = (int *)malloc(count * sizeof(int));
    for (int i = 0; i < used; i++) own[i] = i;
    out[threadIdx.x] = own[out[threadIdx.x]];
    free(own);
}
__device__ int table[n];

struct Stream {
    hipStream_t handle;
    explicit Stream(unsigned flags = hipStreamDefault) { OK(hipStreamCreateWithFlags(&handle, flags)); }
    ~Stream() { OK(hipStreamDestroy(handle)); }
    operator hipStream_t() const { return handle; }
};

struct Event {
    hipEvent_t handle;
    Event() { OK(hipEventCreate(&handle)); }
    ~Event() { OK(hipEventDestroy(handle)); }
    operator hipEvent_t() const { return handle; }
};

template <class T = int> struct Pinned {
    T *data;
    explicit Pinned(size_t size = n) {
        OK(hipHostMalloc(&data, size * sizeof(T)));
        std::fill_n(data, size, -1);
    }
    ~Pinned() { OK(hipHostFree(data)); }
};

volatile int seen;

void join(hipStream_t later, hipStream_t earlier) {
    Event event;
    OK(hipEventRecord(event, earlier));
    OK(hipStreamWaitEvent(later, event, 0));
}

#include "program_idioms.hpp"

void two_streams(bool fixed) {
    Array<int> data(n), out(n);
    // More streams than HIP has queues, so that the two share one.
    Stream streams[9];
    fill<<<1, n, 0, streams[0]>>>(data.data, 1); // finds race in fill
    if (fixed) join(streams[8], streams[0]);
    mirror<<<1, n, 0, streams[8]>>>(data.data, out.data); // finds race in mirror
}

void event_too_early(bool fixed) {
    Array<int> data(n), out(n);
    Stream first, second;
    Event event;
    if (!fixed) OK(hipEventRecord(event, first));
    mirror<<<1, n, 0, first>>>(data.data, out.data); // finds race in mirror
    if (fixed) OK(hipEventRecord(event, first));
    OK(hipStreamWaitEvent(second, event, 0));
    fill<<<1, n, 0, second>>>(data.data, 1); // finds race in fill
}

void null_stream(bool fixed) {
    Array<int> data(n);
    Stream stream(fixed ? hipStreamDefault : hipStreamNonBlocking);
    fill<<<1, n, 0, stream>>>(data.data, 1); // finds race in fill
    int result[n];
    OK(hipMemcpy(result, data.data, bytes, hipMemcpyDeviceToHost)); // finds race
}

void late_upload(bool fixed) {
    Array<int> data(n), out(n);
    Pinned<> host;
    Stream copies, kernels;
    OK(hipMemcpyAsync(data.data, host.data, bytes, hipMemcpyHostToDevice, copies)); // finds race
    if (fixed) OK(hipStreamSynchronize(copies));
    mirror<<<1, n, 0, kernels>>>(data.data, out.data); // finds race in mirror
}

void late_fill(bool fixed) {
    Array<int> data(n);
    Stream stream(hipStreamNonBlocking);
    OK(hipMemset(data.data, 1, bytes)); // finds race
    if (fixed) OK(hipStreamSynchronize(nullptr));
    add<<<1, n, 0, stream>>>(data.data, 1); // finds race in add
}

void shared_variable(bool fixed) {
    int *variable;
    OK(hipGetSymbolAddress((void **)&variable, HIP_SYMBOL(table)));
    Stream first, second;
    fill<<<1, n, 0, first>>>(variable, 1); // finds race in fill
    fill<<<1, n, 0, fixed ? first : second>>>(variable, 2);
}

void early_read(bool fixed) {
    Array<int> data(n);
    Pinned<> host;
    Stream stream;
    fill<<<1, n, 0, stream>>>(data.data, 1);
    OK(hipMemcpyAsync(host.data, data.data, bytes, hipMemcpyDeviceToHost, stream));
    if (fixed) OK(hipStreamSynchronize(stream));
    usleep(20000);
    seen = host.data[10]; // finds race
}

void wrong_stream(bool fixed) {
    int *managed;
    OK(hipMallocManaged(&managed, 2 * bytes));
    Stream first, second;
    fill<<<1, n, 0, first>>>(managed, 1);
    fill<<<1, n, 0, second>>>(managed + n, 1);
    OK(hipStreamSynchronize(first));
    if (fixed) OK(hipStreamSynchronize(second));
    for (int i = 0; i < 2 * n; i++) seen = managed[i]; // finds race
    OK(hipFree(managed));
}

void early_sum(bool fixed) {
    Array<int> data(std::vector<int>(n, 1));
    float *sum;
    OK(hipMallocManaged(&sum, sizeof *sum));
    *sum = 0;
    total<<<1, n>>>(data.data, sum);
    if (fixed) OK(hipDeviceSynchronize());
    seen = *sum; // finds race
    OK(hipFree(sum));
}

void staging_reused(bool fixed) {
    Array<int> data(4 * n);
    Pinned<> staging;
    Stream stream;
    for (int chunk = 0; chunk < 4; chunk++) {
        for (int i = 0; i < n; i++) staging.data[i] = chunk + 1; // finds race
        OK(hipMemcpyAsync(data.data + chunk * n, staging.data, bytes, hipMemcpyHostToDevice, stream));
        if (fixed) OK(hipStreamSynchronize(stream));
    }
}

void early_write_to_file(bool fixed) {
    Pinned<> host;
    FILE *file = tmpfile();
    fill<<<1, n>>>(host.data, 1);
    if (fixed) OK(hipDeviceSynchronize());
    CHECK(write(fileno(file), host.data, bytes) == bytes); // finds race
    fclose(file);
}

void registered(bool fixed) {
    std::vector<int> host(n, -1);
    Array<int> data(n);
    OK(hipHostRegister(host.data(), bytes, 0));
    int *tenth = &host[10];
    hipError_t status = hipMemcpyAsync(host.data(), data.data, bytes, hipMemcpyDeviceToHost, nullptr);
    if (fixed) OK(hipDeviceSynchronize());
    seen = *tenth; // finds race
    OK(status);
    OK(hipHostUnregister(host.data()));
}

void refused_launch(bool fixed) {
    Array<int> data(2048);
    fill<<<1, 2048>>>(data.data, 1); // finds ignored-error
    if (fixed) CHECK(hipGetLastError() != hipSuccess);
    seen = data.read()[0];
    // HIP 7 would have the error still, for whoever runs the cases to find.
    if (!fixed) exit(0);
}

void long_download(bool fixed) {
    Array<int> data(n);
    std::vector<int> host(bytes);
    auto download = [&](size_t count) __attribute__((noinline)) {
        hipMemcpy(host.data(), data.data, count * sizeof(int), hipMemcpyDeviceToHost); // finds out-of-bounds
    };
    download(fixed ? n : bytes); // finds out-of-bounds
    if (!fixed) exit(0);
}

void short_pinned(bool fixed) {
    Array<int> data(n);
    Pinned<> host(fixed ? n : n / 4);
    hipMemcpy(host.data, data.data, bytes, hipMemcpyDeviceToHost); // finds out-of-bounds
    if (!fixed) exit(0);
}

void short_local(bool fixed) {
    Array<int> data(2 * n);
    int host[n] = {1};
    OK(hipMemcpy(data.data, host + 1, fixed ? bytes - 4 : bytes, hipMemcpyHostToDevice)); // finds out-of-bounds
}

void short_global(bool fixed) {
    Array<int> data(2 * n);
    static int host[n];
    OK(hipMemcpy(data.data, host, fixed ? bytes : bytes + 4, hipMemcpyHostToDevice)); // finds out-of-bounds
}

void short_vector(bool fixed) {
    Array<int> data(n);
    std::vector<int> host(fixed ? n : n / 4);
    OK(hipMemcpy(data.data, host.data(), bytes, hipMemcpyHostToDevice)); // finds out-of-bounds
}

void copy_of_freed(bool fixed) {
    int *data, host[n];
    OK(hipMalloc(&data, bytes));
    fill<<<1, n>>>(data, 1);
    if (!fixed) OK(hipFree(data));
    hipMemcpy(host, data, bytes, hipMemcpyDeviceToHost); // finds use-after-free
    exit(0);
}

void double_free(bool fixed) {
    int *data;
    OK(hipMalloc(&data, bytes));
    fill<<<1, n>>>(data, 1);
    hipFree(data);
    if (fixed) data = nullptr;
    hipFree(data); // finds double-free
    if (!fixed) exit(0);
}

void device_pointer(bool fixed) {
    Array<int> data(n);
    fill<<<1, n>>>(data.data, 1);
    OK(hipDeviceSynchronize());
    seen = fixed ? data.read()[3] : data.data[3]; // finds device-pointer
    CHECK(seen == 4);
}

void fresh_device_pointer(bool fixed) {
    int *data;
    OK(fixed ? hipMallocManaged(&data, bytes) : hipMalloc(&data, bytes));
    data[0] = 1; // finds device-pointer
    fill<<<1, n>>>(data, 1);
    OK(hipFree(data));
}

void peer(bool fixed) {
    Array<int> far(n);
    OK(hipSetDevice(1));
    if (fixed) OK(hipDeviceEnablePeerAccess(0, 0));
    {
        Array<int> near(n);
        mirror<<<1, n>>>(far.data, near.data); // finds device-pointer in mirror
    }
    OK(hipSetDevice(0));
}

void unset_managed(bool fixed) {
    int *totals;
    OK(hipMallocManaged(&totals, bytes));
    for (int i = 0; i < (fixed ? n : n - 1); i++) totals[i] = 0;
    add<<<1, n>>>(totals, 1); // finds uninitialised in add
    OK(hipDeviceSynchronize());
    CHECK((totals[n - 1] == 1) == fixed);
    OK(hipFree(totals));
}

void unset_upload(bool fixed) {
    Array<int> data(n);
    int *host;
    OK(hipHostMalloc(&host, bytes));
    std::fill_n(host, fixed ? n : n / 2, 7);
    OK(hipMemcpy(data.data, host, bytes, hipMemcpyHostToDevice));
    add<<<1, n>>>(data.data, 1); // finds uninitialised in add
    OK(hipHostFree(host));
}

// HIP 5.2 hangs when it destroys a stream that has used a pool.
hipStream_t lasting_stream() { return *new Stream; }

void reused_block(bool fixed) {
    hipStream_t stream = lasting_stream();
    int *large, *small;
    OK(hipMallocAsync((void **)&large, bytes, stream));
    fill<<<1, n, 0, stream>>>(large, 1);
    OK(hipFreeAsync(large, stream));
    OK(hipMallocAsync((void **)&small, fixed ? bytes : bytes - 4, stream));
    fill<<<1, n, 0, stream>>>(small, 1); // finds out-of-bounds in fill
    OK(hipFreeAsync(small, stream));
}

void freed_in_stream(bool fixed) {
    hipStream_t stream = lasting_stream();
    int *data;
    OK(hipMallocAsync((void **)&data, bytes, stream));
    if (!fixed) OK(hipFreeAsync(data, stream));
    fill<<<1, n, 0, stream>>>(data, 1); // finds use-after-free in fill
    if (fixed) OK(hipFreeAsync(data, stream));
}

void freed_in_other_stream(bool fixed) {
    hipStream_t stream = lasting_stream(), other = lasting_stream();
    int *data;
    OK(hipMallocAsync((void **)&data, bytes, stream));
    fill<<<1, n, 0, stream>>>(data, 1);
    OK(hipFreeAsync(data, fixed ? stream : other)); // finds race
}

void own_pool(bool fixed) {
    Array<int> slab(8 * n);
    int *next = slab.data;
    auto take = [&](size_t count) {
        offlane_pool_allocated(next, count * sizeof(int));
        return std::exchange(next, next + count + offlane_pool_gap() / sizeof(int));
    };
    int *first = take(fixed ? n : n - 8), *second = take(n);
    fill<<<1, n>>>(second, 1);
    offlane_pool_freed(second);
    fill<<<1, n>>>(first, 1); // finds out-of-bounds in fill
}

void kernels_malloc(bool fixed) {
    Array<int> out(n);
    // The second launch gets the blocks of the first.
    scratch<<<1, 4>>>(12, 12, out.data);
    scratch<<<1, 4>>>(11, fixed ? 11 : 12, out.data); // finds out-of-bounds in scratch
}

void leak(bool fixed) {
    int *once;
    OK(hipMalloc(&once, bytes));
#pragma unroll
    for (int round = 0; round < 5; round++) {
        int *scratch;
        OK(hipMalloc(&scratch, bytes)); // finds leak
        fill<<<1, n>>>(scratch, 1);
        if (fixed) OK(hipFree(scratch));
    }
}

#define TWINS(name) {#name, [] { name(false); }}, {"fixed_" #name, [] { name(true); }}

int main(int, char **arguments) {
    if (arguments[1] == std::string("--seed")) seed = atoi(arguments[2]), arguments += 2;
    return run(arguments, {
        TWINS(two_streams), TWINS(event_too_early), TWINS(null_stream), TWINS(late_upload), TWINS(late_fill),
        TWINS(shared_variable), TWINS(early_read), TWINS(wrong_stream), TWINS(early_sum), TWINS(staging_reused),
        TWINS(early_write_to_file), TWINS(registered), TWINS(refused_launch), TWINS(long_download),
        TWINS(short_pinned), TWINS(short_local), TWINS(short_global), TWINS(short_vector), TWINS(copy_of_freed),
        TWINS(double_free), TWINS(device_pointer), TWINS(fresh_device_pointer), TWINS(peer),
        TWINS(unset_managed), TWINS(unset_upload), TWINS(reused_block), TWINS(freed_in_stream),
        TWINS(freed_in_other_stream), TWINS(own_pool), TWINS(kernels_malloc), TWINS(leak),
        CASE(idioms), CASE(junk), CASE(whole_pipeline), CASE(broken_pipeline),
    });
}
