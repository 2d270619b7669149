/* Its map clause leaves out the last cell. Wherever the device shares the host's memory, it passes. */

#include <stdlib.h>

int main(void) {
    int last = 99;
    double *cells = calloc(last + 1, sizeof *cells);
    if (!cells) return 1;
#pragma omp target teams distribute parallel for map(cells[0:last])
    for (int i = 0; i <= last; i++) cells[i] += 20;
    int is_wrong = cells[0] != 20;
    free(cells);
    return is_wrong;
}
