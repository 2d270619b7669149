// C = A*B, n x n, n a multiple of 16. Work-group 16x16.
#define T 16
__kernel void sgemm(__global const float *A, __global const float *B, __global float *C, uint n) {
    __local float a[T][T], b[T][T];
    uint lx = get_local_id(0), ly = get_local_id(1);
    uint x = get_global_id(0), y = get_global_id(1);
    float acc = 0.0f;
    for (uint t = 0; t < n; t += T) {
        a[ly][lx] = A[y * n + t + lx];
        b[ly][lx] = B[(t + ly) * n + x];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint k = 0; k < T; k++) acc += a[ly][k] * b[k][lx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    C[y * n + x] = acc;
}
