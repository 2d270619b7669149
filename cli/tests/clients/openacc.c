/* OpenACC's gangs, workers and vectors. It prints what they computed, and where. */

#include <openacc.h>
#include <stdio.h>

enum { ROWS = 20, COLUMNS = 50 };

int main(void) {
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
