/* OpenACC's gangs, workers and vectors. It prints what they computed, and where.
 *
 * With an argument it makes a mistake instead, or with `fixed` runs its correct form. */

#include <openacc.h>
#include <stdio.h>
#include <string.h>

enum { ROWS = 20, COLUMNS = 50 };

/* In place, each gang's first step reads a cell that the gang before it overwrites last. */
static int smooth(int fixed) {
    enum { CELLS = 8000 };
    static int cells[CELLS], smoothed[CELLS];
    int *in = cells, *out = fixed ? smoothed : cells;
    for (int i = 0; i < CELLS; i++) cells[i] = 2 * i;
#pragma acc parallel loop gang num_gangs(4) copy(in[0 : CELLS], out[0 : CELLS])
    for (int i = 1; i < CELLS; i++) out[i] = (in[i - 1] + in[i]) / 2; // finds race
    return 0;
}

int main(int count, char **arguments) {
    if (count > 1) return smooth(!strcmp(arguments[1], "fixed"));
    static long numbers[ROWS][COLUMNS];
    long squares = 0;
    int on_host = 1;
#pragma acc data copyout(numbers)
    {
#pragma acc parallel loop gang async(1)
        for (int row = 0; row < ROWS; row++) {
#pragma acc loop worker vector
            for (int column = 0; column < COLUMNS; column++) numbers[row][column] = row * COLUMNS + column + 1;
        }
#pragma acc parallel loop gang worker collapse(2) reduction(+ : squares) wait(1)
        for (int row = 0; row < ROWS; row++)
            for (int column = 0; column < COLUMNS; column++) squares += numbers[row][column] * numbers[row][column];
    }
#pragma acc serial copyout(on_host)
    {
        on_host = acc_on_device(acc_device_host);
        printf("the device prints %ld\n", squares);
    }
    printf("last %ld, on the %s\n", numbers[ROWS - 1][COLUMNS - 1], on_host ? "host" : "GPU");
    return 0;
}
