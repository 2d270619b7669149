/* Writes past its map, if LAST is 100. It is a program, and a library for `opener.c`. */

#include <stdlib.h>

int work(void) {
    int *cells = calloc(200, sizeof *cells);
#pragma omp target map(cells[0:100])
    for (int i = 0; i <= LAST; i++) cells[i] = i;
    free(cells);
    return 0;
}

int main(void) { return work(); }
