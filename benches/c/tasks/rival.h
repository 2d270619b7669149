// What the task runtimes share: the shapes of `src/tasks.rs`, and a partner's side of its protocol.
// The arguments are the shape and the number of workers.

#pragma once

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <string>
#include <unistd.h>

constexpr size_t WIDTH = 316;

struct Shape {
    size_t above; // how far back the task in the row above is, or zero for none
    bool follows_left;

    explicit Shape(const std::string &name)
        : above(name == "wavefront" ? WIDTH : name == "chain" ? 1 : 0),
          follows_left(name == "wavefront") {}

    // Calls `visit` with each task that `task` waits for, and returns how many there are.
    template <class Visit> int before(size_t task, Visit visit) const {
        int count = 0;
        if (above && task >= above) visit(task - above), count++;
        if (follows_left && task % WIDTH) visit(task - 1), count++;
        return count;
    }
};

inline bool is_counting;
inline std::atomic<size_t> counted;

inline void empty_task() {
    if (is_counting) counted++;
}

struct Stopwatch {
    std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();

    double nanoseconds() const {
        return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
    }
};

// Answers each number of tasks with the time that `run` gives. The first batch also counts them.
template <class Run> int obey(Run run) {
    is_counting = true;
    for (size_t tasks; read(0, &tasks, sizeof tasks) == sizeof tasks; is_counting = false) {
        if (write(1, &tasks, sizeof tasks) < 0) return 1;
        double time = run(tasks);
        if ((is_counting && counted != tasks) || write(1, &time, sizeof time) < 0) return 1;
    }
    return 0;
}
