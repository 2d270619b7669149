/* Each rank sums squares on a device of its own, in one more launch than its rank. */

#include <mpi.h>
#include <omp.h>
#include <stdio.h>

enum { COUNT = 1 << 18 };

static long squares[COUNT], totals[COUNT];

int main(int argc, char **argv) {
    int rank, on_host = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int launch = 0; launch <= rank; launch++) {
#pragma omp target map(tofrom : squares, on_host)
        {
            on_host |= omp_is_initial_device();
            for (long i = 0; i < 1000; i++) squares[i] += i * i;
        }
    }
    MPI_Allreduce(squares, totals, COUNT, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%ld\n", totals[999]);
    MPI_Finalize();
    return on_host;
}
