// Transposes an n x n matrix directly, so its stores are strided. Work-group 16x16.
__kernel void transpose(__global const float *in, __global float *out, uint n) {
    uint x = get_global_id(0), y = get_global_id(1);
    out[x * n + y] = in[y * n + x];
}
