// Correct kernels that look like mistakes in machine code. None may give a finding.

#pragma once

#include "cases.hpp"

namespace idiom {

__device__ int item() { return blockIdx.x * blockDim.x + threadIdx.x; }

// The last steps rely on lockstep. The last block sums the others' parts, and resets the counter.
__global__ void last_block(int *parts, unsigned *done, int *total) {
    __shared__ int sums[256];
    __shared__ bool is_last;
    int i = threadIdx.x;
    sums[i] = item();
    for (int half = 128; half >= 64; half /= 2) {
        __syncthreads();
        if (i < half) sums[i] += sums[i + half];
    }
    volatile int *own = sums;
    for (int half = 32; half > 0; half /= 2) {
        if (i < 64) own[i] += own[i + half];
    }
    if (i == 0) {
        parts[blockIdx.x] = sums[0];
        __threadfence();
        is_last = atomicAdd(done, 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (!is_last) return;
    if (i < gridDim.x) atomicAdd(total, parts[i]);
    if (i == 0) *done = 0;
}

__global__ void global_lock(int *lock, int *count) {
    if (threadIdx.x % 64 != 0) return;
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    *count += 1;
    __threadfence();
    if (blockIdx.x % 2) atomicExch(lock, 0);
    else __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
}

__global__ void lds_lock(int *out) {
    __shared__ int lock, count;
    if (threadIdx.x == 0) lock = count = 0;
    __syncthreads();
    for (bool is_done = false; !is_done;) {
        if (atomicExch(&lock, 1) == 0) {
            __threadfence_block();
            count++;
            __threadfence_block();
            atomicExch(&lock, 0);
            is_done = true;
        }
        // Keeps the lanes together, so that the holder is not left waiting for the others.
        __builtin_amdgcn_wave_barrier();
        if (__all(is_done)) break;
    }
    __syncthreads();
    if (threadIdx.x == 0) *out = count;
}

// Each block waits for the one before, whose other threads have written the data.
__global__ void chain(int *flags, int *data) {
    if (threadIdx.x == 0 && blockIdx.x > 0) {
        while (!__atomic_load_n(&flags[blockIdx.x - 1], __ATOMIC_ACQUIRE)) {}
    }
    __syncthreads();
    data[item()] = blockIdx.x > 0 ? data[blockIdx.x * blockDim.x - 1 - threadIdx.x] + 1 : 1;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) *(volatile int *)&flags[blockIdx.x] = 1;
}

// Without optimisation, an atomic load at the scope of a work-group cannot be told from a plain one.
#ifdef __OPTIMIZE__
constexpr int SCOPE = __HIP_MEMORY_SCOPE_WORKGROUP;
#else
constexpr int SCOPE = __HIP_MEMORY_SCOPE_AGENT;
#endif

// One wave hands a value to another.
template <int from> __global__ void lds_flags(int *out) {
    __shared__ int value, ready, answer, answered;
    if (threadIdx.x == 0) ready = answered = 0;
    __syncthreads();
    if (threadIdx.x == from) {
        value = 41;
        __hip_atomic_store(&ready, 1, __ATOMIC_RELEASE, SCOPE);
        while (!*(volatile int *)&answered) {}
        __threadfence_block();
        *out = answer;
    }
    __builtin_amdgcn_wave_barrier();
    if (threadIdx.x == 64 - from) {
        while (!__hip_atomic_load(&ready, __ATOMIC_ACQUIRE, SCOPE)) {}
        answer = value + 1;
        __threadfence_block();
        *(volatile int *)&answered = 1;
    }
}

// The first look at the flag stands before the loop.
__global__ void first_poll(int *out) {
    __shared__ int done[4];
    int wave = threadIdx.x / 64, depth = 0;
    done[wave] = 0;
    __syncthreads();
    if (wave > 0) {
        depth = __hip_atomic_load(&done[wave - 1], __ATOMIC_RELAXED, SCOPE);
        while (!depth) depth = __hip_atomic_load(&done[wave - 1], __ATOMIC_RELAXED, SCOPE);
    }
    __hip_atomic_store(&done[wave], depth + 1, __ATOMIC_RELAXED, SCOPE);
    out[wave] = depth;
}

// All blocks meet, again and again.
__global__ void grid_barrier(unsigned *arrived, int *cells) {
    for (unsigned round = 1; round <= 6; round++) {
        if (round % 2) cells[item()] = round;
        else cells[(item() + 100) % (gridDim.x * blockDim.x)] += 1;
        __syncthreads();
        if (threadIdx.x == 0) {
            __threadfence();
            atomicAdd(arrived, 1);
            while (atomicAdd(arrived, 0) < round * gridDim.x) {}
            __threadfence();
        }
        __syncthreads();
    }
}

struct Padded {
    char tag;
    double value;
    short count;
    unsigned small : 3, other : 7;
};

__global__ void fill_members(Padded *out) {
    Padded &it = out[item()];
    it.tag = 1, it.value = item(), it.count = 2, it.small = 3;
}

// The padding and a member that nobody set go through registers, LDS and private memory.
__global__ void copy_structures(const Padded *in, Padded *out, double *sums, int pick) {
    __shared__ Padded staged[128];
    staged[threadIdx.x] = in[item()];
    __syncthreads();
    Padded local[8];
    for (int i = 0; i < 8; i++) local[i] = staged[(threadIdx.x + i) % 128];
    Padded it = local[pick];
    if (it.value > local[0].value) it.count++;
    it.tag += it.small;
    out[item()] = it;
    sums[item()] = it.tag + it.count + it.small;
}

// Every thread stores the same, and a maximum begins with a plain load.
__global__ void agree(int *found, int *largest) {
    __shared__ int any;
    any = 0;
    __syncthreads();
    if (item() % 3 == 0) any = 1;
    __syncthreads();
    if (any) *found = 1;
    for (int old = *largest, seen; old < item(); old = seen) {
        seen = atomicCAS(largest, old, item());
        if (seen == old) break;
    }
}

// Compilers load from LDS before they know whether the value is wanted, and widen small loads.
__global__ void guarded(const char *odd, int *out, int n) {
    __shared__ int values[129];
    int i = threadIdx.x;
    if (i < n) values[i] = odd[i] + odd[n - 1];
    __syncthreads();
    int right = values[i + 1], best = i + 1 < n && right > 0 ? right : 0;
    best += __shfl_down(i < n ? values[i] : 0, 1);
    if (i < n) out[i] = best;
}

// Lanes beyond the matrix compute on LDS that nothing wrote, and their results stay there.
__global__ void idle_columns(int *matrix, int columns, int rows) {
    __shared__ int tile[8][64];
    int t = threadIdx.x;
    for (int row = 0; row < rows && t < columns; row++) tile[row][t] = row;
    for (int row = 1; row < rows; row++) tile[row][t] += 2 * tile[row - 1][t];
    for (int row = 0; row < rows && t < columns; row++) matrix[row * columns + t] = tile[row][t];
}

// A plain flag is polled between fences. A group that finds it set never enters the loop.
__global__ void fenced_chain(int *done, int *data) {
    while (threadIdx.x == 0 && *done < int(blockIdx.x)) __threadfence();
    __threadfence();
    __syncthreads();
    data[blockIdx.x * 128 + threadIdx.x] = blockIdx.x ? data[(blockIdx.x - 1) * 128 + threadIdx.x] + 1 : 1;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) *done += 1;
}

// Waves meet at barriers in different places, equally often.
__global__ void split_roles(int *out) {
    __shared__ int value;
    if (__builtin_amdgcn_readfirstlane(threadIdx.x) < 64) {
        value = 7;
        __syncthreads();
    } else {
        __syncthreads();
        out[threadIdx.x - 64] = value;
    }
}

// Any one witness will do. In machine code, neither of these differs from a plain store.
__global__ void any_witness(int *witnesses) {
    if (item() % 100 == 3) atomicExch(&witnesses[0], item());
    if (item() % 100 == 5) __hip_atomic_store(&witnesses[1], item(), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// Lanes store different values to one word, but those do not come from what it held.
__global__ void any_lane(int *slot, const int *in) {
    if (*slot == 0) *slot = in[item()] + item() + 1;
}

// Cells beyond the data are scaled like the others, but never leave LDS.
__global__ void dead_halo(int *cells, int n) {
    __shared__ int tile[128];
    int t = threadIdx.x;
    if (t < n) tile[t] = t;
    __syncthreads();
    tile[127 - t] *= 3;
    __syncthreads();
    if (t < n) cells[t] = tile[n - 1 - t];
}

// In half a wave, the upper lanes read idle ones. They branch and load on that, but only lane 0 counts.
__global__ void least_of_half(const volatile int *keys, int *out) {
    int best = threadIdx.x;
    for (int step = 16; step > 0; step /= 2) {
        int other = __shfl_down(best, step);
        if (other != best && keys[other] < keys[best]) best = other;
    }
    if (threadIdx.x == 0) *out = best;
    out[1 + threadIdx.x] = 7;
}

// Each half of a wave counts its own votes, and in a block of 32 there is no other half.
template <bool is_whole> __global__ void votes_by_halves(const int *keys, int *counts) {
    unsigned long long votes = __ballot(keys[threadIdx.x % 32] & 1);
    counts[threadIdx.x] = __popc(is_whole ? votes >> (threadIdx.x & 32) : votes);
}

} // namespace idiom

inline void idioms() {
    using namespace idiom;
    Array<int> parts(20), total(1), lock(1), count(1), flags(16), data(2048), out(128);
    Array<unsigned> done(1);
    for (int round = 0; round < 2; round++) last_block<<<20, 256>>>(parts.data, done.data, total.data);
    CHECK(total.read()[0] == 5119 * 5120);
    global_lock<<<32, 128>>>(lock.data, count.data);
    CHECK(count.read()[0] == 64);
    lds_lock<<<1, 128>>>(out.data);
    CHECK(out.read()[0] == 128);
    chain<<<16, 128>>>(flags.data, data.data);
    CHECK(data.read()[2047] == 16);
    lds_flags<0><<<1, 128>>>(out.data);
    lds_flags<64><<<1, 128>>>(out.data + 1);
    CHECK(out.read()[0] == 42 && out.read()[1] == 42);
    first_poll<<<1, 256>>>(out.data);
    CHECK(out.read()[3] == 3);
    grid_barrier<<<4, 128>>>(done.data, data.data);
    CHECK(data.read()[0] == 6);

    Padded *first, *second;
    OK(hipMalloc(&first, 256 * sizeof(Padded)));
    OK(hipMalloc(&second, 256 * sizeof(Padded)));
    Array<double> sums(256);
    fill_members<<<2, 128>>>(first);
    copy_structures<<<2, 128>>>(first, second, sums.data, 3);
    copy_structures<<<2, 128>>>(second, first, sums.data, 0);
    CHECK(sums.read()[0] == 7 + 3 + 3);

    agree<<<8, 128>>>(lock.data, count.data);
    CHECK(lock.read()[0] == 1 && count.read()[0] == 1023);
    Array<char> odd(std::vector<char>(101, 1));
    guarded<<<1, 128>>>(odd.data, out.data, 101);
    CHECK(out.read()[0] == 4);
    split_roles<<<1, 128>>>(out.data);
    CHECK(out.read()[63] == 7);
    idle_columns<<<1, 64>>>(data.data, 24, 8);
    CHECK(data.read()[2 * 24] == 4);
    any_witness<<<2, 256>>>(out.data);
    CHECK(out.read()[0] % 100 == 3 && out.read()[1] % 100 == 5);
    Array<int> slot(1), keys(tabulate(32, [](int i) { return (i - 20) * (i - 20); }));
    any_lane<<<1, 32>>>(slot.data, keys.data);
    CHECK(slot.read()[0] != 0);
    dead_halo<<<1, 128>>>(out.data, 100);
    CHECK(out.read()[0] == 3 * 99);
    least_of_half<<<1, 32>>>(keys.data, out.data);
    CHECK(out.read()[0] == 20);
    votes_by_halves<true><<<1, 64>>>(keys.data, out.data);
    votes_by_halves<false><<<1, 32>>>(keys.data, out.data);
    CHECK(out.read()[0] == 16 && out.read()[63] == 16);
#ifdef __OPTIMIZE__
    Array<int> turn(1);
    fenced_chain<<<4, 128>>>(turn.data, data.data);
    CHECK(data.read()[511] == 4);
#endif
}
