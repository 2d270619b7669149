// rocRAND's generators against their published answers, and against its own engines on the host.

#define FQUALIFIERS inline

#include "cases.hpp"

#include <rocrand/rocrand.h>
#include <rocrand/rocrand_mrg32k3a.h>
#include <rocrand/rocrand_normal.h>
#include <rocrand/rocrand_xorwow.h>

#include <cmath>

constexpr unsigned long long SEED = 12345;
constexpr size_t COUNT = 4096;

template <class T, class F> std::vector<T> draw(rocrand_rng_type kind, unsigned long long seed, F generate) {
    rocrand_generator generator;
    Array<T> out(COUNT);
    OK(rocrand_create_generator(&generator, kind));
    if (kind < ROCRAND_RNG_QUASI_DEFAULT) OK(rocrand_set_seed(generator, seed));
    OK(generate(generator, out.data, COUNT));
    std::vector<T> values = out.read();
    OK(rocrand_destroy_generator(generator));
    return values;
}

// Its authors' answer for a key and a counter of zero.
void philox() {
    auto words = draw<unsigned>(ROCRAND_RNG_PSEUDO_PHILOX4_32_10, 0, rocrand_generate);
    words.resize(4);
    CHECK((words == std::vector<unsigned>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
}

// The van der Corput sequence, in the order of the Gray code.
void sobol() {
    CHECK(draw<unsigned>(ROCRAND_RNG_QUASI_SOBOL32, 0, rocrand_generate) == tabulate<unsigned>(COUNT, [](unsigned i) {
        unsigned reversed = 0;
        for (int bit = 0; bit < 32; bit++) reversed |= ((i ^ i >> 1) >> bit & 1) << (31 - bit);
        return reversed;
    }));
}

// Each work-item gives the first number of a subsequence of its own.
template <class State> void compare_with_host(rocrand_rng_type kind) {
    CHECK(draw<unsigned>(kind, SEED, rocrand_generate) == tabulate<unsigned>(COUNT, [](size_t i) {
        State state;
        rocrand_init(SEED, i, 0, &state);
        return rocrand(&state);
    }));
}

void xorwow() { compare_with_host<rocrand_state_xorwow>(ROCRAND_RNG_PSEUDO_XORWOW); }
void mrg32k3a() { compare_with_host<rocrand_state_mrg32k3a>(ROCRAND_RNG_PSEUDO_MRG32K3A); }

// This takes logarithms and roots in double precision.
void normal() {
    auto words = draw<unsigned>(ROCRAND_RNG_QUASI_SOBOL32, 0, rocrand_generate);
    auto values = draw<double>(ROCRAND_RNG_QUASI_SOBOL32, 0, [](rocrand_generator generator, double *out, size_t count) {
        return rocrand_generate_normal_double(generator, out, count, 10, 2);
    });
    for (size_t i = 0; i < COUNT; i++) {
        double expected = 10 + 2 * rocrand_device::detail::normal_distribution_double(words[i]);
        CHECK(std::fabs(values[i] - expected) < 1e-9);
    }
}

int main(int, char **arguments) {
    return run(arguments, {CASE(philox), CASE(sobol), CASE(xorwow), CASE(mrg32k3a), CASE(normal)});
}
