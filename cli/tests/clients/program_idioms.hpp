// Correct programs that come close to the mistakes of `program.hip`, which includes this.

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <atomic>
#include <numeric>
#include <random>
#include <thread>
#include <utility>

__global__ void count(int *counter) { atomicAdd(counter, 1); }

__global__ void publish(int *data, volatile int *flag) {
    data[threadIdx.x] = threadIdx.x;
    __threadfence_system();
    __syncthreads();
    if (threadIdx.x == 0) *flag = 1;
}

__global__ void await(const int *data, volatile int *flag, int *out) {
    while (*flag != 1) continue;
    __threadfence();
    out[threadIdx.x] = data[threadIdx.x];
}

// Two halves of one page are used in turn, and one of them by a system call.
void double_buffer() {
    Array<int> data(8 * n);
    Pinned<> staging(2 * n);
    Stream streams[2];
    FILE *zeros = fopen("/dev/zero", "r");
    for (int chunk = 0; chunk < 8; chunk++) {
        int *half = staging.data + chunk % 2 * n;
        OK(hipStreamSynchronize(streams[chunk % 2]));
        if (chunk % 3 == 0) CHECK(read(fileno(zeros), half, bytes) == bytes);
        for (int i = 0; i < n; i++) half[i] = chunk;
        OK(hipMemcpyAsync(data.data + chunk * n, half, bytes, hipMemcpyHostToDevice, streams[chunk % 2]));
        seen = half[0];
    }
    fclose(zeros);
    CHECK(data.read() == tabulate(8 * n, [](int i) { return i / n; }));
}

void streams_that_share() {
    Array<int> input(std::vector<int>(n, 1)), out(2 * n + 1);
    Array<float> sum(1);
    Stream streams[2];
    for (int i = 0; i < 2; i++) {
        mirror<<<1, n, 0, streams[i]>>>(input.data, out.data + i * n);
        count<<<1, n, 0, streams[i]>>>(out.data + 2 * n);
        total<<<1, 4, 0, streams[i]>>>(input.data, sum.data);
    }
    CHECK(out.read()[2 * n] == 2 * n && sum.read()[0] == 8);
}

void flags() {
    Pinned<> data, flag(1);
    Array<int> out(n);
    publish<<<1, n>>>(data.data, flag.data);
    while (*(volatile int *)flag.data != 1) std::this_thread::yield();
    CHECK(data.data[9] == 9);
    OK(hipDeviceSynchronize());

    flag.data[0] = 0;
    await<<<1, n>>>(data.data, flag.data, out.data);
    data.data[9] = 10;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    *(volatile int *)flag.data = 1;
    CHECK(out.read()[9] == 10);
}

void other_waits() {
    Pinned<> data;
    Stream stream;
    Event event;
    fill<<<1, n, 0, stream>>>(data.data, 1);
    while (hipStreamQuery(stream) != hipSuccess) continue;
    CHECK(data.data[0] == 1);

    fill<<<1, n, 0, stream>>>(data.data, 2);
    OK(hipEventRecord(event, stream));
    std::thread([&] { OK(hipEventSynchronize(event)); }).join();
    CHECK(data.data[0] == 2);

    static std::atomic<bool> is_done;
    fill<<<1, n, 0, stream>>>(data.data, 3);
    auto finish = [](hipStream_t, hipError_t, void *data) { is_done = *(int *)data == 3; };
    OK(hipStreamAddCallback(stream, finish, data.data, 0));
    while (!is_done) std::this_thread::yield();
    CHECK(data.data[1] == 4);

    // A copy to pageable memory has completed when it returns, and so has any free.
    Array<int> device(n);
    int pageable[n];
    fill<<<1, n, 0, stream>>>(data.data, 4);
    OK(hipMemcpyAsync(pageable, device.data, bytes, hipMemcpyDeviceToHost, stream));
    CHECK(data.data[0] == 4 && pageable[0] == 0);
    fill<<<1, n, 0, stream>>>(data.data, 5);
    { Array<int> unused(1); }
    CHECK(data.data[0] == 5);
    (void)hipGetLastError();
}

void graph() {
    Array<int> data(n), out(n);
    Stream first, second;
    hipGraph_t graph;
    hipGraphExec_t ready;
    OK(hipStreamBeginCapture(first, hipStreamCaptureModeGlobal));
    fill<<<1, n, 0, first>>>(data.data, 1);
    mirror<<<1, n, 0, first>>>(data.data, out.data);
    OK(hipStreamEndCapture(first, &graph));
    OK(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
    OK(hipGraphLaunch(ready, first));
    join(second, first);
    add<<<1, n, 0, second>>>(out.data, 1);
    CHECK(out.read()[0] == n + 1);
    OK(hipGraphExecDestroy(ready));
    OK(hipGraphDestroy(graph));
}

void expected_errors() {
    Array<int> data(n);
    std::vector<int> host(2 * n);
    CHECK(hipMemcpy(host.data(), data.data, 2 * bytes, hipMemcpyDeviceToHost) != hipSuccess);
    CHECK(hipFree(host.data()) != hipSuccess);
    CHECK(hipMemset(host.data(), 0, 4 * bytes) != hipSuccess);
    hipMemset(data.data, 0, 2 * bytes);
    CHECK(hipGetLastError() != hipSuccess);
}

__managed__ int setting = 3;

__global__ void apply(int *out) { out[threadIdx.x] = setting; }

// HIP sets its variables up during the first launch, which must not count as that launch's work.
void first_launch() {
    Array<int> out(2 * n);
    Stream streams[2];
    for (int i = 0; i < 2; i++) apply<<<1, n, 0, streams[i]>>>(out.data + i * n);
    CHECK(out.read()[n] == 3);
}

void thread_without_signals() {
    Pinned<> data(2 * n);
    fill<<<1, n>>>(data.data, 1);
    std::thread([&] {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        data.data[n] = 1;
    }).join();
}

// From then on, a fault on a watched page would end the program.
void own_handler() {
    Pinned<> data(2 * n);
    fill<<<1, n>>>(data.data, 1);
    auto previous = signal(SIGSEGV, [](int) { _exit(3); });
    data.data[n] = 1;
    fill<<<1, n>>>(data.data, 2);
    data.data[n] = 2;
    signal(SIGSEGV, previous);
}

// The calls are made a few words below the end of a fiber's stack, where a closed page follows.
void calls_in_a_fiber() {
    constexpr size_t size = 1 << 20, page = 4096;
    static int *block;
    char *stack = (char *)mmap(nullptr, size + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(stack + size, page, PROT_NONE) == 0);
    ucontext_t caller, fiber;
    getcontext(&fiber);
    fiber.uc_stack = {stack, 0, size};
    fiber.uc_link = &caller;
    makecontext(&fiber, [] {
        OK(hipMalloc(&block, bytes));
        OK(hipMemset(block, 0, bytes));
        OK(hipDeviceSynchronize());
        OK(hipFree(block));
    }, 0);
    CHECK(swapcontext(&caller, &fiber) == 0 && block);
    munmap(stack, size + page);
}

void idioms() {
    for (auto idiom : {first_launch, double_buffer, streams_that_share, flags, other_waits, graph, expected_errors,
                       thread_without_signals, own_handler, calls_in_a_fiber})
        idiom();
}

void junk() {
    int *fresh, copy[n];
    OK(hipMalloc(&fresh, bytes));
    fill<<<1, n / 2>>>(fresh, 1);
    OK(hipMemcpy(copy, fresh, bytes, hipMemcpyDeviceToHost));
    CHECK(copy[0] == 1 && copy[n - 1] != 0);
    OK(hipFree(fresh));
}

int seed;

// A random pipeline, in which a kernel, a copy or the host uses what the step before it has made. Every wait
// between two steps is needed. One that is broken leaves out a wait, which the seed chooses.
void pipeline(bool is_broken) {
    enum Actor { KERNEL, COPY, HOST };
    constexpr int steps = 8;
    std::mt19937 random(seed);
    Stream streams[] = {Stream(), Stream(), Stream(hipStreamNonBlocking)};
    Array<int> device(steps * n);
    Pinned<> pinned((steps + 1) * n);
    Event event;
    std::iota(pinned.data + steps * n, pinned.data + (steps + 1) * n, 0);
    int *from = pinned.data + steps * n, last_stream = 0, left_out = 1 + random() % (steps - 1);
    Actor actors[steps + 1] = {KERNEL};
    for (int step = 1; step < steps; step++) actors[step] = Actor(random() % (actors[step - 1] == HOST ? 2 : 3));
    // Nothing need wait for the host.
    if (actors[left_out - 1] == HOST) left_out--;
    for (int step = 0; step < steps; step++) {
        bool is_on_host = from >= pinned.data && from <= pinned.data + steps * n;
        bool needs_host = actors[step] == HOST || actors[step + 1] == HOST;
        // A copy between pinned buffers would wait by itself.
        if (actors[step] == COPY && is_on_host && needs_host) actors[step] = KERNEL;
        bool stays = actors[step] == COPY ? is_on_host : random() % 2;
        int *to = (needs_host || !stays ? pinned.data : device.data) + step * n;
        int stream = (last_stream + 1 + random() % 2) % 3, way = random() % 3;
        if (step > 0 && actors[step - 1] != HOST && !(is_broken && step == left_out)) {
            OK(hipEventRecord(event, streams[last_stream]));
            if (way == 0) OK(hipStreamSynchronize(streams[last_stream]));
            else if (way == 1 || actors[step] == HOST) OK(hipEventSynchronize(event));
            else OK(hipStreamWaitEvent(streams[stream], event, 0));
        }
        if (actors[step] == KERNEL) mirror<<<1, n, 0, streams[stream]>>>(from, to);
        if (actors[step] == COPY) OK(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, streams[stream]));
        if (actors[step] == HOST) std::copy_n(from, n, to);
        from = to, last_stream = stream;
    }
}

// It tries each seed below the one that is given.
void whole_pipeline() {
    while (seed-- > 0) pipeline(false);
}

void broken_pipeline() { pipeline(true); }
