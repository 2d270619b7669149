// The features of HIP's kernel language. It is compiled at every level of optimisation.

#include <hip/hip_fp16.h>

#include <cassert>
#include <cmath>

#include "cases.hpp"

constexpr int BLOCK = 128, BLOCKS = 5, COUNT = BLOCK * BLOCKS;

__device__ int item() { return blockIdx.x * blockDim.x + threadIdx.x; }

int scrambled(int i) { return i * 7919 % 1009 - 500; }

__global__ void sum_blocks(const int *in, int *sums) {
    __shared__ int partial[BLOCK];
    partial[threadIdx.x] = in[item()];
    for (unsigned step = BLOCK / 2; step > 0; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

void shared_memory() {
    Array<int> in(tabulate(COUNT, scrambled)), sums(BLOCKS);
    sum_blocks<<<BLOCKS, BLOCK>>>(in.data, sums.data);
    std::vector<int> expected(BLOCKS);
    for (int i = 0; i < COUNT; i++) expected[i / BLOCK] += scrambled(i);
    CHECK(sums.read() == expected);
}

__global__ void reverse(int *values, int count) {
    extern __shared__ int staged[];
    for (int i = threadIdx.x; i < count; i += blockDim.x) staged[i] = values[i];
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = staged[count - 1 - i];
}

void dynamic_shared_memory() {
    for (int count : {100, 16384}) {
        Array<int> values(tabulate(count, scrambled));
        reverse<<<1, BLOCK, count * sizeof(int)>>>(values.data, count);
        CHECK(values.read() == tabulate(count, [=](int i) { return scrambled(count - 1 - i); }));
    }
}

__global__ void exchange(const int *in, int *scan, int *swapped, unsigned long long *votes) {
    int value = in[item()], sum = value, lane = threadIdx.x % warpSize;
    for (int distance = 1; distance < warpSize; distance *= 2) {
        int below = __shfl_up(sum, distance);
        if (lane >= distance) sum += below;
    }
    scan[item()] = sum;
    swapped[item()] = __shfl_xor(value, 5) - __shfl(value, 3, 16);
    unsigned long long positive = __ballot(value > 0);
    if (lane == 0) votes[item() / warpSize] = positive;
}

void shuffles() {
    Array<int> in(tabulate(COUNT, scrambled)), scan(COUNT), swapped(COUNT);
    Array<unsigned long long> votes(COUNT / 64);
    exchange<<<BLOCKS, BLOCK>>>(in.data, scan.data, swapped.data, votes.data);
    int sum = 0;
    CHECK(scan.read() == tabulate(COUNT, [&](int i) { return sum = (i % 64 ? sum : 0) + scrambled(i); }));
    CHECK(swapped.read() == tabulate(COUNT, [](int i) { return scrambled(i ^ 5) - scrambled(i / 16 * 16 + 3); }));
    std::vector<unsigned long long> positive(COUNT / 64);
    for (int i = 0; i < COUNT; i++) positive[i / 64] |= (scrambled(i) > 0 ? 1ull : 0) << i % 64;
    CHECK(votes.read() == positive);
}

struct Totals {
    int least, most, bits, odd;
    unsigned long long wide;
    float single;
    double twice;
};

__global__ void accumulate(const int *in, Totals *totals) {
    __shared__ int odd;
    if (threadIdx.x == 0) odd = 0;
    __syncthreads();
    int value = in[item()];
    atomicAdd(&odd, value & 1);
    atomicMin(&totals->least, value);
    atomicMax(&totals->most, value);
    atomicXor(&totals->bits, value);
    atomicAdd(&totals->wide, 1ull << 33);
    atomicAdd(&totals->single, 0.5f);
    atomicAdd(&totals->twice, value * 0.25);
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(&totals->odd, odd);
}

void atomics() {
    Array<int> in(tabulate(COUNT, scrambled));
    Array<Totals> totals(1);
    accumulate<<<BLOCKS, BLOCK>>>(in.data, totals.data);
    Totals found = totals.read()[0], expected{};
    for (int value : in.read()) {
        expected.least = std::min(expected.least, value);
        expected.most = std::max(expected.most, value);
        expected.bits ^= value;
        expected.odd += value & 1;
        expected.twice += value * 0.25;
    }
    CHECK(found.least == expected.least && found.most == expected.most);
    CHECK(found.bits == expected.bits && found.odd == expected.odd);
    CHECK(found.wide == COUNT * (1ull << 33));
    CHECK(found.single == COUNT * 0.5f && found.twice == expected.twice);
}

__global__ void halve(const int *in, float *out) {
    __half value = __int2half_rn(in[item()]);
    __half2 pair = __hfma2(__halves2half2(value, __hneg(value)), __floats2half2_rn(0.5f, 2), __float2half2_rn(3));
    out[2 * item()] = __low2float(pair) + __high2float(pair);
    out[2 * item() + 1] = __half2float(__hadd(__habs(value), __float2half(2048)));
}

void half_precision() {
    Array<int> in(tabulate(COUNT, scrambled));
    Array<float> out(2 * COUNT);
    halve<<<BLOCKS, BLOCK>>>(in.data, out.data);
    // From 2,048 on a half holds only even numbers, and a tie goes to a multiple of four.
    CHECK(out.read() == tabulate<float>(2 * COUNT, [](int i) {
        int value = scrambled(i / 2);
        return i % 2 ? 2048 + 2 * std::nearbyint(std::abs(value) / 2.0) : 6 - 1.5 * value;
    }));
}

template <class T> __host__ __device__ T formula(T x) {
    return std::sin(x) + std::cos(x * 1000000) + std::exp(x / 100) / std::sqrt(x * x + 1) + std::log(std::fabs(x) + 1) +
           std::pow(T(1.01), x) + std::atan(x) + 5;
}

template <class T> __global__ void evaluate(const int *in, T *out) { out[item()] = formula(T(in[item()]) / 8); }

template <class T> void compare_formula(T tolerance) {
    Array<int> in(tabulate(COUNT, scrambled));
    Array<T> out(COUNT);
    evaluate<<<BLOCKS, BLOCK>>>(in.data, out.data);
    std::vector<T> found = out.read();
    for (int i = 0; i < COUNT; i++) CHECK(std::fabs(found[i] / formula(T(scrambled(i)) / 8) - 1) < tolerance);
}

void maths() {
    compare_formula(1e-6f);
    compare_formula(2e-15);
}

__constant__ int weights[4];
__device__ int weighted = 1000;

__global__ void weigh() { atomicAdd(&weighted, weights[threadIdx.x] * int(threadIdx.x)); }

void symbols() {
    int values[] = {2, 3, 5, 7}, found;
    OK(hipMemcpyToSymbol(HIP_SYMBOL(weights), values, sizeof values));
    weigh<<<1, 4>>>();
    OK(hipMemcpyFromSymbol(&found, HIP_SYMBOL(weighted), sizeof found));
    CHECK(found == 1000 + 3 + 2 * 5 + 3 * 7);
}

__global__ void locate(unsigned long long *units) { atomicOr(units, 1ull << __smid()); }

void compute_units() {
    hipDeviceProp_t device;
    OK(hipGetDeviceProperties(&device, 0));
    Array<unsigned long long> units(1);
    locate<<<256, 1>>>(units.data);
    CHECK(__builtin_popcountll(units.read()[0]) == (device.multiProcessorCount < 64 ? device.multiProcessorCount : 64));
}

__global__ void greet() {
    if (threadIdx.x == 70) printf("%s %d has %.2f\n", "item", item(), item() / 4.0);
}

void printing() { greet<<<1, BLOCK>>>(); }

__global__ void insist(int limit) { assert(item() < limit); }

void assertion_that_holds() { insist<<<BLOCKS, BLOCK>>>(COUNT); }
void assertion_that_fails() { insist<<<BLOCKS, BLOCK>>>(COUNT - 1); }

int main(int, char **arguments) {
    return run(arguments, {CASE(shared_memory), CASE(dynamic_shared_memory), CASE(shuffles), CASE(atomics),
                           CASE(half_precision), CASE(maths), CASE(symbols), CASE(printing),
                           CASE(compute_units), CASE(assertion_that_holds), CASE(assertion_that_fails)});
}
