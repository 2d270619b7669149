// The mistakes that C++ invites: objects that keep their data, or their functions, somewhere else.

#include <algorithm>
#include <vector>

#include "mistakes.h"

#pragma clang diagnostic ignored "-Wopenmp-mapping"

struct shape {
    int side = 3;
    virtual int area() const { return side * side; }
};

template <class T> struct field {
    T *cells = new T[N]();

    void set(T value) {
#pragma omp target EITHER(, map(cells[0:N]))
        for (int i = 0; i < N; i++) cells[i] = value; //! host-pointer this->cells: map(tofrom: cells[0:N])
    }
};

static void member_pointer() {
    field<double> pressure;
    pressure.set(2);
    RESULT(pressure.cells[5] == 2);
}

static void vector_elements() {
    std::vector<int> values(N);
    [[maybe_unused]] int *data = values.data();
#pragma omp target map(EITHER(values, data[0:N]))
    for (int i = 0; i < N; i++) EITHER(values, data)[i] = i; //! host-pointer values: values.data()
    RESULT(values[5] == 5);
}

static void virtual_call() {
    shape square, *pointer = &square;
    int area = 0;
#pragma omp target map(to: pointer[0:1]) map(from: area)
    area = pointer->EITHER(, shape::)area(); //! host-pointer pointer: inside a kernel
    RESULT(area == 9);
}

static void larger_than_new() {
    double *values = new double[N]();
    int count = fixed ? N : 2 * N;
#pragma omp target map(values[0:count]) //! oversized-section values: in elements
    values[0] = 1;
    delete[] values;
}

static void overrun_in_a_header() {
    int *values = filled(N, 0), count = N - !fixed;
#pragma omp target map(values[0:count])
    std::fill(values, values + N, count); //! out-of-bounds values: map(tofrom: values[0:64])
    RESULT(values[N - 1] == N);
}

int main(int, char **arguments) {
    const named_case cases[] = {
        CASE(member_pointer), CASE(vector_elements), CASE(virtual_call), CASE(larger_than_new),
        CASE(overrun_in_a_header), {},
    };
    return run(arguments, cases);
}
