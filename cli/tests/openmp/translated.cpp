// Correct programs that hand a kernel host addresses, which a device in the host's process can follow.

#include <type_traits>

#include "cases.h"

int successor(int value) { return value + 1; }
int doubled(int value) { return 2 * value; }
#pragma omp declare target to(successor, doubled) indirect

static void function_table() {
    using Function = int (*)(int);
    Function functions[2] = {successor, doubled};
    int sum = 0;
#pragma omp target teams distribute parallel for map(to : functions) reduction(+ : sum)
    for (int i = 0; i < 100; i++) sum += functions[i % 2](3);
    CHECK(sum == 500);
}

// Both the lambda and what it captures by reference are private.
static void lambda() {
    int offset = 3, cells[4] = {1, 2, 3, 4}, *pointer = cells, result = 0;
    auto shifted = [&offset, pointer](int i) { return offset + pointer[i]; };
#pragma omp target map(to : pointer[0 : 4]) map(from : result)
    result = shifted(2);
    CHECK(result == 6);
}

// The ways in which a library's loop hands a lambda to its kernel.
template <class Body> static void by_value(Body body) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < 4; i++) body(i);
}

template <class Body> static void as_kokkos(const Body &original) {
    Body body(original);
#pragma omp target teams distribute parallel for map(to : body)
    for (int i = 0; i < 4; i++) body(i);
}

template <class Body> static void as_raja(Body &&original) {
    typename std::remove_reference<Body>::type body = original;
#pragma omp target teams distribute parallel for num_teams(3) schedule(static, 1) firstprivate(body)
    for (int i = 0; i < 4; i++) {
        auto own = body;
        own(i);
    }
}

template <class Body> static void in_every_way(const Body &body) {
    by_value(body);
    as_kokkos(body);
    as_raja(body);
}

struct Adder {
    long addend;
    long *sums;

    void by_copy() {
        in_every_way([*this](int i) { sums[i] += addend; });
        auto inner = [*this](int i) { sums[i] += addend; };
        in_every_way([*this, inner](int i) { inner(i), sums[i] -= addend - 1; });
    }

    void by_pointer(long &factor) {
        in_every_way([this, &factor](int i) { sums[i] += factor * addend; });
    }

    void in_place() {
        auto add = [this](int i) { sums[i] += ++addend; };
#pragma omp target map(this[0 : 1])
        for (int i = 0; i < 4; i++) add(3);
    }
};

// It is smaller than the pointer that clang takes it for.
struct Small {
    short addend;

    void add(long *sums) {
        in_every_way([sums, *this](int i) { sums[i] += addend; });
    }
};

static void this_pointer() {
    long sums[4] = {0}, factor = 2;
#pragma omp target data map(sums) map(to : factor)
    {
        Adder adder{100, (long *)omp_get_mapped_ptr(sums, 0)};
        adder.by_copy();
        Small{1}.add(sums);
#pragma omp target data map(to : adder)
        {
            adder.by_pointer(factor);
            ((Adder *)omp_get_mapped_ptr(&adder, 0))->by_pointer(factor);
        }
        adder.in_place();
        CHECK(adder.addend == 104);
    }
    CHECK(sums[0] == 303 + 3 + 1200 && sums[1] == sums[0] && sums[3] == sums[0] + 410);
}

// With no clause it is `tofrom`, and the host's pages cannot be written.
static const int primes[4] = {2, 3, 5, 7};

static void constant_table() {
    int value = 2;
#pragma omp target map(tofrom : value)
    value = primes[value];
    CHECK(value == 5);
}

#pragma omp begin declare target
struct Figure {
    int side = 3;
    virtual int area() const { return 0; }
    virtual ~Figure() {}
};

struct Square : Figure {
    int area() const override { return omp_is_initial_device() ? -1 : side * side; }
};
#pragma omp end declare target

static void virtual_calls() {
    Square square;
    Figure *shape = &square;
    int area = 0;
#pragma omp target map(tofrom : square) map(from : area)
    area = shape->area();
    CHECK(area == 9 && shape->area() == -1);
}

int main(int, char **arguments) {
    const named_case cases[] = {
        CASE(function_table), CASE(lambda), CASE(this_pointer),
        CASE(constant_table), CASE(virtual_calls), {}};
    return run(arguments, cases);
}
