/* Copies data to the GPU and back, and launches nothing. */

#include <hip/hip_runtime_api.h>

static char there[1 << 18] = {7}, back[sizeof there];

int main(void) {
    void *cells;
    return hipMalloc(&cells, sizeof there) ||
           hipMemcpy(cells, there, sizeof there, hipMemcpyHostToDevice) ||
           hipMemcpy(back, cells, sizeof back, hipMemcpyDeviceToHost) || back[0] != 7;
}
