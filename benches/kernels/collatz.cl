// The length of each number's Collatz sequence: uneven loops on 64-bit integers. Work-group 256.
__kernel void collatz(__global uint *lengths) {
    uint length = 0;
    for (ulong x = get_global_id(0) + 1; x != 1; length++) x = x % 2 ? 3 * x + 1 : x / 2;
    lengths[get_global_id(0)] = length;
}
