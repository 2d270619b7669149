// Taskflow.

#include <taskflow/taskflow.hpp>
#include <vector>

#include "rival.h"

int main(int, char **argv) {
    Shape shape(argv[1]);
    tf::Executor executor(atoi(argv[2]));
    return obey([&](size_t tasks) {
        Stopwatch watch;
        tf::Taskflow flow;
        std::vector<tf::Task> nodes(tasks);
        for (size_t task = 0; task < tasks; task++) {
            nodes[task] = flow.emplace([] { empty_task(); });
            shape.before(task, [&](size_t it) { nodes[it].precede(nodes[task]); });
        }
        executor.run(flow).wait();
        return watch.nanoseconds();
    });
}
