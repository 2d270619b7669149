/* Every rank talks to every other in the ways that programs mix, and checks each byte.
 * With the argument `die`, rank 1 then notes what its network has sent, and is killed in the
 * middle of a message. */

#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST = (3 << 20) + 1, WORLD_MAX = 8, BLOCK = 20011 };

/* Either side of where the MPIs stop sending eagerly, and more than a ring holds. */
static const int SIZES[] = {0, 1, 8, 4097, 65537, LARGEST};

static int rank, ranks;
static unsigned char first[LARGEST], second[LARGEST], received[LARGEST];

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rank %d: wrong %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static unsigned char pattern(int index, int seed) { return (index * 31 + (index >> 12) + seed) % 251; }

static void fill(unsigned char *bytes, int count, int seed) {
    for (int i = 0; i < count; i++) bytes[i] = pattern(i, seed);
}

static void check(const unsigned char *bytes, int count, int seed) {
    for (int i = 0; i < count; i++) require(bytes[i] == pattern(i, seed), "byte");
}

/* A small blocking send must not overtake the non-blocking one before it. */
static void keep_order(int to, int from, int size) {
    MPI_Request requests[2];
    MPI_Status status;
    int count, marker = 0;
    fill(first, size, rank + size);
    MPI_Irecv(received, LARGEST, MPI_BYTE, from, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(first, size, MPI_BYTE, to, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Sendrecv(&size, 1, MPI_INT, to, 0, &marker, 1, MPI_INT, from, 0, MPI_COMM_WORLD, &status);
    MPI_Wait(&requests[0], &status);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Get_count(&status, MPI_BYTE, &count);
    require(count == size && marker == size, "order");
    check(received, size, from + size);
}

static void probe_for_anyone(void) {
    if (rank != 0) {
        fill(first, rank * BLOCK, rank);
        MPI_Ssend(first, rank * BLOCK, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
        return;
    }
    for (int others = 1; others < ranks; others++) {
        MPI_Status status;
        MPI_Probe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &status);
        int from = status.MPI_SOURCE;
        MPI_Recv(received, from * BLOCK, MPI_BYTE, from, 1, MPI_COMM_WORLD, &status);
        check(received, from * BLOCK, from);
    }
}

static void collectives(void) {
    for (int to = 0; to < ranks; to++) fill(second + to * BLOCK, BLOCK, rank * WORLD_MAX + to);
    MPI_Alltoall(second, BLOCK, MPI_BYTE, received, BLOCK, MPI_BYTE, MPI_COMM_WORLD);
    for (int from = 0; from < ranks; from++)
        check(received + from * BLOCK, BLOCK, from * WORLD_MAX + rank);

    fill(received, LARGEST, rank);
    MPI_Bcast(received, LARGEST, MPI_BYTE, ranks - 1, MPI_COMM_WORLD);
    check(received, LARGEST, ranks - 1);

    int sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    require(sum == ranks * (ranks - 1) / 2, "sum");
}

static void lose_rank_one(void) {
    if (rank == 1) {
        MPI_Request request;
        require(system("cat /sys/class/net/eth0/statistics/tx_bytes >wire.1") == 0, "counter");
        MPI_Isend(first, LARGEST, MPI_BYTE, 0, 2, MPI_COMM_WORLD, &request);
        raise(SIGKILL);
    }
    MPI_Recv(received, LARGEST, MPI_BYTE, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(ranks <= WORLD_MAX, "number of ranks");

    for (int shift = 1; shift < ranks; shift++)
        for (size_t i = 0; i < sizeof SIZES / sizeof *SIZES; i++)
            keep_order((rank + shift) % ranks, (rank + ranks - shift) % ranks, SIZES[i]);
    probe_for_anyone();
    collectives();
    if (argc > 1 && strcmp(argv[1], "die") == 0) lose_rank_one();

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("%d ranks agree\n", ranks);
    return MPI_Finalize();
}
