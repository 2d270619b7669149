// C++ on the device, in programs that are all correct.

#include "cases.h"

#pragma omp declare target
struct Announced {
    int value;
    explicit Announced(int seed) : value(seed + 100) {}
    ~Announced() {
        if (!omp_is_initial_device()) printf("the device's object ends with %d\n", value);
    }
};

Announced announced(1);
#pragma omp end declare target

static void constructors() {
    int seen = 0;
#pragma omp target map(from: seen)
    seen = announced.value++;
    CHECK(seen == 101 && announced.value == 101);
}

class Field {
    int length;
    double *cells;

  public:
    explicit Field(int length) : length(length), cells(new double[length]()) {
#pragma omp target enter data map(to: this[0:1], cells[0:length])
    }
    Field(const Field &) = delete;
    Field &operator=(const Field &) = delete;
    ~Field() {
#pragma omp target exit data map(from: cells[0:length]) map(release: this[0:1])
        delete[] cells;
    }

    double add(double amount) {
        double sum = 0;
#pragma omp target teams distribute parallel for reduction(+: sum)
        for (int i = 0; i < length; i++) sum += cells[i] += amount;
        return sum;
    }
};

static void classes() {
    Field field(10);
    CHECK(field.add(1) == 10 && field.add(0.5) == 15);
}

template <class Body> static void each(int count, Body body) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < count; i++) body(i);
}

static void lambdas() {
    int storage[8], *values = storage, factor = 3;
#pragma omp target data map(from: values[0:8]) map(to: factor)
    each(8, [values, &factor](int i) { values[i] = factor * i; });
    CHECK(values == storage && storage[7] == 21);
}

static void references() {
    int storage[4] = {1, 2, 3, 4}, (&array)[4] = storage, *pointer = storage, *&alias = pointer;
#pragma omp target map(array)
    array[0] = array[3];
#pragma omp target map(alias[0:2])
    alias[1] += alias[0];
    CHECK(storage[1] == 6 && pointer == storage);
}

static void device_heap() {
    int *there = nullptr, value = 0;
#pragma omp target map(from: there)
    {
        there = new int[2];
        there[1] = 7;
    }
    omp_target_memcpy(&value, there, sizeof value, 0, sizeof value, omp_get_initial_device(), 0);
#pragma omp target is_device_ptr(there)
    delete[] there;
    CHECK(value == 7);
}

int main(int, char **arguments) {
    const named_case cases[] = {
        CASE(constructors), CASE(classes), CASE(lambdas), CASE(references), CASE(device_heap), {},
    };
    return run(arguments, cases);
}
