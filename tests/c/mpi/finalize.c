/* Preloaded into MPICH's ranks, it has them meet outside MPI before they finalise.
 *
 * Over TCP, MPICH 4.0.2 hangs if one rank starts to finalise while another still polls in an earlier
 * call: the second answers the first's farewell too soon, and nobody is left to answer its own. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int PMPI_Finalize(void) {
    const char *ranks = getenv("PMI_SIZE");
    int arrivals = open("/run/shared/finalising", O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (ranks == NULL || write(arrivals, "", 1) != 1) abort();
    while (lseek(arrivals, 0, SEEK_END) < atoi(ranks)) usleep(1000);
    close(arrivals);
    int (*finalize)(void) = dlsym(RTLD_NEXT, "PMPI_Finalize");
    return finalize();
}

int MPI_Finalize(void) { return PMPI_Finalize(); }
