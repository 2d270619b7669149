// 5-point Jacobi step in double, n x n. Work-group 16x16.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
__kernel void stencil(__global const double *in, __global double *out, uint n) {
    uint x = get_global_id(0), y = get_global_id(1), i = y * n + x;
    double v = in[i];
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
        v = 0.5 * v + 0.125 * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
    out[i] = v;
}
