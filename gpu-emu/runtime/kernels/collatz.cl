// The steps that each number from 1 on takes to reach 1.
kernel void collatz(global uint *steps) {
    uint count = 0;
    for (ulong n = get_global_id(0) + 1; n != 1; count++)
        n = n % 2 ? 3 * n + 1 : n / 2;
    steps[get_global_id(0)] = count;
}

kernel void nothing(void) {}
