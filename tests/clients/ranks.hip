// Each rank has a GPU of its own, and gives MPI pointers to that GPU's memory.

#include <mpi.h>

#include "../../cli/tests/clients/cases.hpp"

constexpr int BLOCK = 256;

__global__ void fill(int *values, int first) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    values[i] = first + i;
}

__global__ void add(int *sums, const int *values) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    sums[i] += values[i];
}

// Only MPI ever writes `received` and `sums` before a kernel reads them.
void exchange(int rank, int ranks, int count) {
    int *own, *received, *sums, previous = (rank + ranks - 1) % ranks;
    for (int **array : {&own, &received, &sums}) OK(hipMalloc(array, count * sizeof(int)));
    fill<<<count / BLOCK, BLOCK>>>(own, rank);
    OK(hipDeviceSynchronize());
    OK(MPI_Sendrecv(own, count, MPI_INT, (rank + 1) % ranks, 0, received, count, MPI_INT, previous, 0, MPI_COMM_WORLD,
                    MPI_STATUS_IGNORE));
    OK(MPI_Allreduce(own, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    add<<<count / BLOCK, BLOCK>>>(sums, received);
    std::vector<int> result(count);
    OK(hipMemcpy(result.data(), sums, count * sizeof(int), hipMemcpyDeviceToHost));
    CHECK(result == tabulate(count, [&](int i) { return ranks * (ranks - 1) / 2 + ranks * i + previous + i; }));
    for (int *array : {own, received, sums}) OK(hipFree(array));
}

int main(int count, char **arguments) {
    int rank, ranks;
    OK(MPI_Init(&count, &arguments));
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    OK(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
    OK(hipSetDevice(rank));
    // MPI sends small and large messages by different routes.
    for (int size : {BLOCK, 1024 * BLOCK}) exchange(rank, ranks, size);
    return MPI_Finalize();
}
