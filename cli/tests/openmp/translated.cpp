// Correct programs that hand a kernel host addresses, which a device in the host's process can follow.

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
        CASE(function_table), CASE(lambda), CASE(constant_table), CASE(virtual_calls), {}};
    return run(arguments, cases);
}
