// The sieve of Eratosthenes. Each prime launches a task that is as wide as its multiples are many.

#include <atmi_kl.h>

enum { CROSS_OUT }; // the first kernel that the host creates

__kernel void cross_out(__global char *is_composite, uint prime) {
    is_composite[prime * (prime + get_global_id(0))] = 1;
}

// One work-item for each number from 2 to the square root of the limit.
__kernel void sieve(__global char *is_composite, uint limit) {
    uint number = 2 + get_global_id(0);
    for (uint divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0) return;
    struct { __global char *is_composite; uint prime; } arguments = {is_composite, number};
    ATMI_LPARM_1D(parameters, limit / number - number + 1);
    atmid_task_launch(parameters, CROSS_OUT, &arguments, sizeof arguments);
}
