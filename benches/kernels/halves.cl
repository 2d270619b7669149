// z = max(a*x + y, 0) on arrays of half-precision floats. Work-group 256.
__kernel void halves(__global const half *x, __global const half *y, __global half *z, float a) {
    uint i = get_global_id(0);
    vstore_half(fmax(a * vload_half(i, x) + vload_half(i, y), 0.0f), i, z);
}
