// y = A*x for a dense n x n A, a row for each work-item, so its loads are strided. Work-group 256.
__kernel void rows(__global const float *A, __global const float *x, __global float *y, uint n) {
    uint row = get_global_id(0);
    float sum = 0.0f;
    for (uint i = 0; i < n; i++) sum += A[row * n + i] * x[i];
    y[row] = sum;
}
