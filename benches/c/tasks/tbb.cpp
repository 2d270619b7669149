// oneTBB's flow graph. The main thread is one of the workers.

#include <deque>
#include <tbb/flow_graph.h>
#include <tbb/global_control.h>
#include <vector>

#include "rival.h"

using namespace tbb::flow;

int main(int, char **argv) {
    Shape shape(argv[1]);
    tbb::global_control workers(tbb::global_control::max_allowed_parallelism, atoi(argv[2]));
    return obey([&](size_t tasks) {
        Stopwatch watch;
        graph flow;
        std::deque<continue_node<continue_msg>> nodes;
        std::vector<continue_node<continue_msg> *> roots;
        for (size_t task = 0; task < tasks; task++) {
            auto &node = nodes.emplace_back(flow, [](const continue_msg &) { empty_task(); });
            if (!shape.before(task, [&](size_t it) { make_edge(nodes[it], node); })) roots.push_back(&node);
        }
        for (auto *root : roots) root->try_put({});
        flow.wait_for_all();
        return watch.nanoseconds();
    });
}
