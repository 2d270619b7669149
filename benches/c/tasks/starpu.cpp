// StarPU, with its default scheduler. Its workers spin, so they are paused between batches.

#include <starpu.h>
#include <vector>

#include "rival.h"

int main(int, char **argv) {
    Shape shape(argv[1]);
    starpu_conf settings;
    starpu_conf_init(&settings);
    settings.ncpus = atoi(argv[2]);
    settings.ncuda = settings.nopencl = 0;
    if (starpu_init(&settings)) return 1;
    starpu_pause();
    starpu_codelet codelet;
    starpu_codelet_init(&codelet);
    codelet.cpu_funcs[0] = [](void **, void *) { empty_task(); };
    int status = obey([&](size_t tasks) {
        starpu_resume();
        Stopwatch watch;
        std::vector<starpu_task *> nodes(tasks);
        for (size_t task = 0; task < tasks; task++) {
            starpu_task *node = nodes[task] = starpu_task_create(), *before[2];
            node->cl = &codelet;
            node->destroy = 0; // a later task may name it
            int count = 0;
            shape.before(task, [&](size_t it) { before[count++] = nodes[it]; });
            starpu_task_declare_deps_array(node, count, before);
            if (starpu_task_submit(node)) exit(1);
        }
        starpu_task_wait_for_all();
        double time = watch.nanoseconds();
        starpu_pause();
        for (starpu_task *node : nodes) starpu_task_destroy(node);
        return time;
    });
    starpu_resume();
    starpu_shutdown();
    return status;
}
