// rocPRIM's algorithms against those of the C++ library, on enough numbers for many blocks.

#include <algorithm>
#include <numeric>
#include <random>

#include "cases.hpp"

#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_reduce.hpp>
#include <rocprim/device/device_scan.hpp>

constexpr size_t COUNT = 100003;

std::vector<unsigned> numbers() {
    std::mt19937 generator;
    return tabulate<unsigned>(COUNT, [&](size_t) { return generator(); });
}

// An algorithm is called once to ask how much room it needs, and then with that room.
template <class F> std::vector<unsigned> result_of(size_t size, F algorithm) {
    Array<unsigned> in(numbers()), out(size);
    size_t bytes;
    OK(algorithm(nullptr, bytes, in.data, out.data));
    Array<char> room(bytes);
    OK(algorithm(room.data, bytes, in.data, out.data));
    return out.read();
}

void reduce() {
    auto in = numbers(), sum = result_of(1, [](void *room, size_t &bytes, unsigned *in, unsigned *out) {
        return rocprim::reduce(room, bytes, in, out, COUNT);
    });
    CHECK(sum[0] == std::accumulate(in.begin(), in.end(), 0u));
}

void scan() {
    auto expected = numbers();
    std::partial_sum(expected.begin(), expected.end(), expected.begin());
    CHECK(expected == result_of(COUNT, [](void *room, size_t &bytes, unsigned *in, unsigned *out) {
        return rocprim::inclusive_scan(room, bytes, in, out, COUNT);
    }));
}

void sort() {
    auto expected = numbers();
    std::sort(expected.begin(), expected.end());
    CHECK(expected == result_of(COUNT, [](void *room, size_t &bytes, unsigned *in, unsigned *out) {
        return rocprim::radix_sort_keys(room, bytes, in, out, COUNT);
    }));
}

int main(int, char **arguments) { return run(arguments, {CASE(reduce), CASE(scan), CASE(sort)}); }
