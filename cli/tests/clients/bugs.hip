// Mistakes that hardware rarely shows. Each case has one, which its twin mends.
//
// A comment `finds KIND` marks a line that the finding may name, and belongs to the kernel above it.

#include "cases.hpp"
#include "idioms.hpp"

#define TWINS(name) {#name, name##_case<false>}, {"fixed_" #name, name##_case<true>}

__device__ int item() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class T = int> T *unwritten(size_t count) {
    T *data;
    OK(hipMalloc(&data, count * sizeof(T)));
    return data;
}

// The grid is rounded up to whole blocks.
template <bool fixed> __global__ void tail_overrun(int *out, int n) {
    if (fixed && item() >= n) return;
    out[item()] = item(); // finds out-of-bounds
}

template <bool fixed> void tail_overrun_case() {
    Array<int> out(1000);
    tail_overrun<fixed><<<4, 256>>>(out.data, 1000);
    CHECK(out.read()[999] == 999);
}

// It reads pages beyond the end, which hardware lets pass.
template <bool fixed> __global__ void row_too_many(const int *in, int *out) {
    out[item()] = in[item() + (fixed ? 0 : 2048)]; // finds out-of-bounds
}

template <bool fixed> void row_too_many_case() {
    Array<int> in(std::vector<int>(1024, 3)), out(64);
    row_too_many<fixed><<<1, 64>>>(in.data, out.data);
    CHECK(out.read()[63] == (fixed ? 3 : 0));
}

// The terminator was not counted.
template <bool fixed> __global__ void one_byte_more(char *text, int length) {
    if (item() <= length) text[item()] = item() < length ? 'a' : 0; // finds out-of-bounds
}

template <bool fixed> void one_byte_more_case() {
    char *text;
    OK(hipHostMalloc(&text, 13 + fixed));
    one_byte_more<fixed><<<1, 64>>>(text, 13);
}

// The access itself is in HIP's header.
template <bool fixed> __global__ void bin_too_high(int *bins) {
    atomicAdd(&bins[item() % (fixed ? 10 : 11)], 1); // finds out-of-bounds
}

template <bool fixed> void bin_too_high_case() {
    Array<int> bins(10);
    bin_too_high<fixed><<<1, 64>>>(bins.data);
}

template <bool fixed> __global__ void underrun(const int *in, int *out) {
    if (!fixed || item() > 0) out[item()] = in[item() - 1]; // finds out-of-bounds
}

template <bool fixed> void underrun_case() {
    Array<int> in(64), out(64);
    underrun<fixed><<<1, 64>>>(in.data, out.data);
}

// The launch counts elements, where it should count bytes.
template <bool fixed> __global__ void lds_overrun(int *out) {
    extern __shared__ int slots[];
    slots[item()] = item(); // finds out-of-bounds
    __syncthreads();
    out[item()] = slots[(item() + 1) % 100]; // finds out-of-bounds
}

template <bool fixed> void lds_overrun_case() {
    Array<int> out(100);
    lds_overrun<fixed><<<1, 100, fixed ? 100 * sizeof(int) : 100>>>(out.data);
    CHECK(!fixed || out.read()[50] == 51);
}

// Tensile turns a lane off with a far address. A near one is a mistake, although it reaches no memory either.
template <bool fixed> __global__ void beyond_lds(int *out, int index) {
    __shared__ int slots[64];
    slots[item()] = 1;
    __syncthreads();
    out[item()] = slots[item() < 32 ? item() : index]; // finds out-of-bounds
}

template <bool fixed> void beyond_lds_case() {
    Array<int> out(64);
    beyond_lds<fixed><<<1, 64>>>(out.data, fixed ? 0xf00000 / sizeof(int) : 1000);
    CHECK(out.read()[31] == 1 && out.read()[32] == 0);
}

template <bool fixed> __global__ void private_overrun(int *out, int index) {
    int local[100];
    for (int i = 0; i < 100; i++) local[i] = out[i % 64] + i;
    out[item()] = local[index]; // finds out-of-bounds
}

template <bool fixed> void private_overrun_case() {
    Array<int> out(64);
    private_overrun<fixed><<<1, 64>>>(out.data, fixed ? 99 : 100000);
}

// A buffer is replaced by one of the same size, which an allocator would put in its place.
template <bool fixed> __global__ void use_after_free(int *out) {
    out[item()] = 1; // finds use-after-free
}

template <bool fixed> void use_after_free_case() {
    int *old = unwritten(4 << 20);
    OK(hipFree(old));
    Array<int> replacement(4 << 20);
    use_after_free<fixed><<<1, 64>>>(fixed ? replacement.data : old);
}

template <bool fixed> __global__ void host_pointer(const int *in, int *out) {
    out[item()] = 2 * in[item()]; // finds host-pointer
}

template <bool fixed> void host_pointer_case() {
    std::vector<int> values(128, 3);
    Array<int> in(values), out(128);
    host_pointer<fixed><<<1, 128>>>(fixed ? in.data : values.data(), out.data);
    CHECK(out.read()[127] == 6);
}

// The flag's only writer is a launch that was forgotten.
template <bool fixed> __global__ void endless_wait(int *flag) {
    if (threadIdx.x == 64) {
        while (atomicAdd(flag, 0) == 0) {} // finds hang
    }
    __syncthreads();
}

template <bool fixed> void endless_wait_case() {
    Array<int> flag(std::vector<int>{fixed});
    endless_wait<fixed><<<2, 128>>>(flag.data);
}

// Threads beyond the data leave their slot unwritten, and the reduction adds it in.
template <bool fixed> __global__ void uninitialised_lds(int *total, int n) {
    __shared__ int partial[256];
    int i = threadIdx.x;
    if (i < n) partial[i] = i + 1;
    if (fixed && i >= n) partial[i] = 0;
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (i < half) partial[i] += partial[i + half];
    }
    if (i == 0) *total = partial[0]; // finds uninitialised
}

template <bool fixed> void uninitialised_lds_case() {
    Array<int> total(1);
    uninitialised_lds<fixed><<<1, 256>>>(total.data, 200);
    CHECK(!fixed || total.read()[0] == 200 * 201 / 2);
}

template <bool fixed> __global__ void uncleared_total(float *total) {
    atomicAdd(total, 1.5f); // finds uninitialised
}

template <bool fixed> void uncleared_total_case() {
    float *total = unwritten<float>(1);
    if (fixed) OK(hipMemset(total, 0, sizeof(float)));
    uncleared_total<fixed><<<2, 64>>>(total);
}

// The upload counts elements. A copy on the device then passes the gap on.
template <bool fixed> __global__ void short_upload(const int *indices, const int *in, int *out) {
    out[item()] = in[indices[item()] & 63]; // finds uninitialised
}

template <bool fixed> void short_upload_case() {
    std::vector<int> indices(64, 5);
    int *first = unwritten(64), *second = unwritten(64);
    OK(hipMemcpy(first, indices.data(), fixed ? 64 * sizeof(int) : 64, hipMemcpyHostToDevice));
    OK(hipMemcpy(second, first, 64 * sizeof(int), hipMemcpyDeviceToDevice));
    Array<int> in(64), out(64);
    short_upload<fixed><<<1, 64>>>(second, in.data, out.data);
}

template <bool fixed> __global__ void unset_option(const bool *option, int *out) {
    if (*option) atomicAdd(out, 1); // finds uninitialised
}

template <bool fixed> void unset_option_case() {
    bool *option = unwritten<bool>(1);
    if (fixed) OK(hipMemset(option, 1, 1));
    Array<int> out(1);
    unset_option<fixed><<<1, 64>>>(option, out.data);
}

template <bool fixed> __global__ void missing_barrier(int *out) {
    __shared__ int staged[256];
    staged[threadIdx.x] = 3 * threadIdx.x; // finds race
    if (fixed) __syncthreads();
    out[threadIdx.x] = staged[255 - threadIdx.x]; // finds race
}

template <bool fixed> void missing_barrier_case() {
    Array<int> out(256);
    missing_barrier<fixed><<<1, 256>>>(out.data);
    CHECK(!fixed || out.read()[0] == 3 * 255);
}

// The next round overwrites the tile while other waves still read it.
template <bool fixed> __global__ void missing_second_barrier(int *out, int rounds) {
    __shared__ int tile[128];
    int sum = 0;
    for (int round = 0; round < rounds; round++) {
        tile[threadIdx.x] = round + threadIdx.x; // finds race
        __syncthreads();
        sum += tile[127 - threadIdx.x]; // finds race
        if (fixed) __syncthreads();
    }
    out[threadIdx.x] = sum;
}

template <bool fixed> void missing_second_barrier_case() {
    Array<int> out(128);
    missing_second_barrier<fixed><<<1, 128>>>(out.data, 5);
}

template <bool fixed> __global__ void counter_cleared_late(int *out) {
    __shared__ int count;
    if (threadIdx.x == 0) count = 0; // finds race
    if (fixed) __syncthreads();
    out[threadIdx.x] = atomicAdd(&count, 1); // finds race
}

template <bool fixed> void counter_cleared_late_case() {
    Array<int> out(128);
    counter_cleared_late<fixed><<<1, 128>>>(out.data);
}

// Every block stores its own count in the same word.
template <bool fixed> __global__ void block_race(int *total) {
    __shared__ int count;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    if (item() % 7 == 0) atomicAdd(&count, 1);
    __syncthreads();
    if (threadIdx.x != 0) return;
    if (fixed) atomicAdd(total, count);
    if (!fixed) *total = count; // finds race
}

template <bool fixed> void block_race_case() {
    Array<int> total(1);
    block_race<fixed><<<8, 128>>>(total.data);
    CHECK(!fixed || total.read()[0] == 147);
}

template <bool fixed> __global__ void stencil_in_place(const int *in, int *out) {
    int i = item() + 1;
    out[i] = in[i - 1] + in[i + 1] + 1; // finds race
}

template <bool fixed> void stencil_in_place_case() {
    Array<int> in(258), out(258);
    stencil_in_place<fixed><<<4, 64>>>(in.data, fixed ? out.data : in.data);
}

// The last block adds up what the others have stored.
template <bool fixed> __global__ void missing_fence(int *parts, unsigned *done, int *total) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) {
        parts[blockIdx.x] = blockIdx.x + 1; // finds race
        if (fixed) __threadfence();
        is_last = atomicAdd(done, 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && threadIdx.x < gridDim.x) atomicAdd(total, parts[threadIdx.x]); // finds race
}

template <bool fixed> void missing_fence_case() {
    Array<int> parts(100), total(1);
    Array<unsigned> done(1);
    missing_fence<fixed><<<100, 128>>>(parts.data, done.data, total.data);
    CHECK(total.read()[0] == 5050);
}

// The fence stands right behind the plain load, but belongs to a later access. Clang lays out `critical` like this.
template <bool fixed> __global__ void jump_over_fence(int *words, int *out) {
    if (blockIdx.x == 0) {
        words[fixed] = 7; // finds race
        return;
    }
    int value, lock;
    asm volatile("global_load_dword %0, %2, off\n s_branch 2f\n" // finds race
                 "1: buffer_wbinvl1_vol\n s_branch 3f\n"
                 "2: global_load_dword %1, %2, off offset:8\n s_waitcnt vmcnt(0)\n s_branch 1b\n 3:"
                 : "=&v"(value), "=&v"(lock)
                 : "v"(words));
    *out = value + lock;
}

template <bool fixed> void jump_over_fence_case() {
    Array<int> words(3), out(1);
    jump_over_fence<fixed><<<2, 1>>>(words.data, out.data);
    CHECK(words.read()[fixed] == 7);
}

// The barrier stands inside the bounds check.
template <bool fixed> __global__ void divergent_barrier(int *out, int n) {
    __shared__ int values[128];
    int i = threadIdx.x;
    if (i < n) {
        values[i] = i * i;
        if (!fixed) __syncthreads(); // finds barrier
    }
    if (fixed) __syncthreads();
    if (i + 1 < n) out[i] = values[i + 1] - values[i];
}

template <bool fixed> void divergent_barrier_case() {
    Array<int> out(99);
    divergent_barrier<fixed><<<1, 128>>>(out.data, 100);
    CHECK(out.read()[63] == 127);
}

template <bool fixed> __global__ void wave_returns_early(int *out, int n) {
    __shared__ int first;
    if (!fixed && item() >= n) return;
    if (item() == 0) first = n;
    __syncthreads(); // finds barrier
    if (item() < n) out[item()] = first;
}

template <bool fixed> void wave_returns_early_case() {
    Array<int> out(128);
    wave_returns_early<fixed><<<1, 192>>>(out.data, 128);
}

// The compiler does not know that the assembly loads, and so adds no wait.
template <bool fixed> __global__ void load_without_wait(const int *in, int *out) {
    int value;
    const int *own = in + item();
    if (fixed) asm volatile("global_load_dword %0, %1, off\n s_waitcnt vmcnt(0)" : "=v"(value) : "v"(own));
    else asm volatile("global_load_dword %0, %1, off\n v_add_u32 %0, 0, %0" : "=v"(value) : "v"(own)); // finds missing-wait
    out[item()] = 2 * value;
}

template <bool fixed> void load_without_wait_case() {
    Array<int> in(std::vector<int>(64, 21)), out(64);
    load_without_wait<fixed><<<1, 64>>>(in.data, out.data);
    CHECK(out.read()[63] == 42);
}

template <bool fixed> __global__ void lost_update(int *sum) {
    if (fixed) atomicAdd(sum, item() + 1);
    else *sum += item() + 1; // finds race
}

template <bool fixed> void lost_update_case() {
    Array<int> sum(1);
    lost_update<fixed><<<1, 32>>>(sum.data);
    CHECK(!fixed || sum.read()[0] == 32 * 33 / 2);
}

// One wave sorts its weights into bins, and `volatile` does not make that atomic.
template <bool fixed> __global__ void lost_lds_update(int *out) {
    __shared__ int bins[8];
    int i = threadIdx.x;
    if (i < 8) bins[i] = 0;
    __syncthreads();
    if (fixed) atomicAdd(&bins[i % 8], i);
    else ((volatile int *)bins)[i % 8] += i; // finds race
    __syncthreads();
    if (i < 8) out[i] = bins[i];
}

template <bool fixed> void lost_lds_update_case() {
    Array<int> out(8);
    lost_lds_update<fixed><<<1, 32>>>(out.data);
    CHECK(!fixed || out.read()[1] == 1 + 9 + 17 + 25);
}

// Lanes beyond the data return early, and the minimum then takes values from them.
template <bool fixed> __global__ void shuffle_from_exited(int *out, int n) {
    if (!fixed && item() >= n) return;
    int least = item() < n ? 100 - item() : 1000;
    for (int step = warpSize / 2; step > 0; step /= 2) {
        least = min(least, __shfl_down(least, step)); // finds uninitialised
    }
    if (item() == 0) *out = least;
}

template <bool fixed> void shuffle_from_exited_case() {
    Array<int> out(1);
    shuffle_from_exited<fixed><<<1, 64>>>(out.data, 45);
    CHECK(out.read()[0] == (fixed ? 56 : 0));
}

// The lane that has the value is in the other branch.
template <bool fixed> __global__ void shuffle_in_branch(int *misses) {
    int i = item(), first = fixed ? __shfl(i + 1, 0) : 0;
    if (i == 0) return;
    if (!fixed) first = __shfl(i + 1, 0); // finds uninitialised
    if (first != 1) misses[i] = 1;
}

template <bool fixed> void shuffle_in_branch_case() {
    Array<int> misses(32);
    shuffle_in_branch<fixed><<<1, 32>>>(misses.data);
    CHECK(misses.read()[5] == !fixed);
}

// The ballot is cut to the width of another vendor's waves.
template <bool fixed> __global__ void narrow_ballot(const int *values, int *count) {
    bool is_odd = values[item()] & 1;
    int votes = fixed ? __popcll(__ballot(is_odd)) : __popc(__ballot(is_odd)); // finds barrier
    if (item() % warpSize == 0) atomicAdd(count, votes);
}

template <bool fixed> void narrow_ballot_case() {
    Array<int> values(tabulate(128, [](int i) { return i; })), count(1);
    narrow_ballot<fixed><<<1, 128>>>(values.data, count.data);
    CHECK(count.read()[0] == (fixed ? 64 : 32));
}

// Only the first block reads the word that the last overwrites, and all others read its neighbour.
__global__ void crowded(int *words, int *out) {
    out[blockIdx.x] = words[blockIdx.x == 0];
    if (blockIdx.x == gridDim.x - 1) words[1] = 7;
}

template <int blocks> void crowded_case() {
    Array<int> words(2), out(blocks);
    crowded<<<blocks, 1>>>(words.data, out.data);
}

int main(int, char **arguments) {
    return run(arguments, {
        TWINS(tail_overrun), TWINS(row_too_many), TWINS(one_byte_more), TWINS(bin_too_high), TWINS(underrun),
        TWINS(lds_overrun), TWINS(beyond_lds), TWINS(private_overrun), TWINS(use_after_free),
        TWINS(host_pointer),
        TWINS(endless_wait), TWINS(uninitialised_lds), TWINS(uncleared_total), TWINS(short_upload),
        TWINS(unset_option), TWINS(missing_barrier), TWINS(missing_second_barrier),
        TWINS(counter_cleared_late), TWINS(block_race), TWINS(stencil_in_place),
        TWINS(missing_fence), TWINS(jump_over_fence), TWINS(divergent_barrier), TWINS(wave_returns_early),
        TWINS(load_without_wait), TWINS(lost_update), TWINS(lost_lds_update), TWINS(shuffle_from_exited),
        TWINS(shuffle_in_branch), TWINS(narrow_ballot), CASE(idioms),
        {"crowded_by_few", crowded_case<50>}, {"crowded_by_many", crowded_case<500>},
    });
}
