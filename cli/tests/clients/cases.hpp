// What the HIP programs share. Each is a list of cases, and runs those that its arguments name.

#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) succeed(call, #call, __LINE__)
#define CASE(name) {#name, name}

inline void check(bool holds, const char *text, int line) {
    if (holds) return;
    fprintf(stderr, "line %d: %s is false\n", line, text);
    exit(1);
}

template <class Status> void succeed(Status status, const char *text, int line) {
    if (status == 0) return;
    fprintf(stderr, "line %d: %s gave %d\n", line, text, int(status));
    exit(1);
}

// An array in the memory of the current GPU.
template <class T> struct Array {
    T *data;
    size_t size;

    explicit Array(const std::vector<T> &values) : size(values.size()) {
        OK(hipMalloc(&data, size * sizeof(T)));
        OK(hipMemcpy(data, values.data(), size * sizeof(T), hipMemcpyHostToDevice));
    }
    explicit Array(size_t size) : Array(std::vector<T>(size)) {}
    Array(const Array &) = delete;
    ~Array() { OK(hipFree(data)); }

    std::vector<T> read() const {
        std::vector<T> values(size);
        OK(hipMemcpy(values.data(), data, size * sizeof(T), hipMemcpyDeviceToHost));
        return values;
    }
};

template <class T = int, class F> std::vector<T> tabulate(size_t size, F at) {
    std::vector<T> values(size);
    for (size_t i = 0; i < size; i++) values[i] = at(i);
    return values;
}

// Prints the name of each case once it has passed.
inline int run(char **arguments, const std::map<std::string, void (*)()> &cases) {
    while (*++arguments) {
        cases.at(*arguments)();
        OK(hipDeviceSynchronize());
        OK(hipGetLastError());
        printf("%s\n", *arguments);
    }
    return 0;
}
