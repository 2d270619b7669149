// Calls that are not inlined, which pass a generator on the stack by pointer. Work-group 256.
typedef struct {
    uint state[4];
} Generator;

__attribute__((noinline)) uint next(__private Generator *generator, uint turn) {
    uint x = generator->state[turn % 4] + generator->state[(turn + 1) % 4];
    x ^= x << 13;
    x ^= x >> 17;
    return generator->state[turn % 4] = x ^ x << 5;
}

__kernel void functions(__global uint *out, uint turns) {
    uint i = get_global_id(0), sum = 0;
    Generator generator = {{i, 1, 2, 3}};
    for (uint turn = 0; turn < turns; turn++) sum += next(&generator, turn);
    out[i] = sum;
}
