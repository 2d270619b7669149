// The square of a matrix whose side is a constant, in tiles that every wave reads. Work-group 16x16.
#define SIDE 512
#define EDGE 16
__kernel void square(__global const float *m, __global float *out) {
    __local float left[EDGE][EDGE], top[EDGE][EDGE];
    int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
    float sum = 0.0f;
    for (int at = 0; at < SIDE; at += EDGE) {
        left[y][x] = m[row * SIDE + at + x];
        top[y][x] = m[(at + y) * SIDE + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < EDGE; k++) sum += left[y][k] * top[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[row * SIDE + column] = sum;
}
