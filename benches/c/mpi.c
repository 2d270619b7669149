/* Times exchanges between MPI ranks. Each line of input is `BYTES WARM-UP COUNT`, and is answered
 * with the nanoseconds that COUNT rounds took. Between requests every rank sleeps, so that several
 * jobs can take turns.
 *
 * Two ranks play ping-pong, each on a core of its own. More pass a message round a ring and then
 * reduce a number, wherever the scheduler puts them. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST = 4 << 20, RANKS_MAX = 8 };

struct request {
    int bytes, warm_up, count;
};

static int rank, ranks;
static unsigned char *outgoing, *incoming;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void pin_to_own_core(void) {
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    int wanted = rank % CPU_COUNT(&cores), seen = 0;
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores) && seen++ != wanted) CPU_CLR(core, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

static unsigned char pattern(int index, int batch) { return (index * 31 + (index >> 12) + batch) % 251; }

static void ping_pong(int bytes) {
    if (rank == 0) MPI_Send(outgoing, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(incoming, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(outgoing, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void ring_and_reduce(int bytes) {
    int sum;
    MPI_Sendrecv(outgoing, bytes, MPI_BYTE, (rank + 1) % ranks, 0, incoming, bytes, MPI_BYTE,
                 (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    require(sum == ranks * (ranks - 1) / 2, "a sum is wrong");
}

static double seconds_for(struct request request, int batch) {
    void (*play)(int) = ranks == 2 ? ping_pong : ring_and_reduce;
    if (ranks > 2 || rank == 0)
        for (int i = 0; i < request.bytes; i++) outgoing[i] = pattern(i, batch);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < request.warm_up; i++) play(request.bytes);
    double start = MPI_Wtime();
    for (int i = 0; i < request.count; i++) play(request.bytes);
    double seconds = MPI_Wtime() - start;
    for (int i = 0; i < request.bytes; i++) require(incoming[i] == pattern(i, batch), "a byte is wrong");
    MPI_Barrier(MPI_COMM_WORLD);
    return seconds;
}

/* The pipe on which a rank sleeps. */
static int open_pipe(int sleeper) {
    char path[64];
    snprintf(path, sizeof path, "/run/shared/requests.%d", sleeper);
    mkfifo(path, 0600);
    return open(path, rank == 0 ? O_WRONLY : O_RDONLY);
}

static void lead(void) {
    int pipes[RANKS_MAX], batch = 0;
    struct request request;
    for (int other = 1; other < ranks; other++) pipes[other] = open_pipe(other);
    while (scanf("%d %d %d", &request.bytes, &request.warm_up, &request.count) == 3) {
        require(request.bytes <= LARGEST, "that message is too large");
        for (int other = 1; other < ranks; other++)
            require(write(pipes[other], &request, sizeof request) > 0, "a rank is gone");
        printf("%.0f\n", 1e9 * seconds_for(request, batch++));
        fflush(stdout);
    }
    for (int other = 1; other < ranks; other++) close(pipes[other]);
}

static void follow(void) {
    int requests = open_pipe(rank), batch = 0;
    struct request request;
    while (read(requests, &request, sizeof request) > 0) seconds_for(request, batch++);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(ranks <= RANKS_MAX, "there are too many ranks");
    if (ranks == 2) pin_to_own_core();
    outgoing = aligned_alloc(4096, LARGEST);
    /* As in NetPIPE, a ping-pong sends back the buffer that it has just received. */
    incoming = ranks == 2 ? outgoing : aligned_alloc(4096, LARGEST);
    if (rank == 0)
        lead();
    else
        follow();
    return MPI_Finalize();
}
