// y = A*x for a sparse A in compressed rows: gathers, and loops of uneven length. Work-group 256.
__kernel void spmv(__global const uint *starts, __global const uint *columns,
                   __global const float *values, __global const float *x, __global float *y) {
    uint row = get_global_id(0);
    float sum = 0.0f;
    for (uint i = starts[row]; i < starts[row + 1]; i++) sum += values[i] * x[columns[i]];
    y[row] = sum;
}
