// Adds two vectors in work-groups of 4.
__kernel void tiny(__global const uint *x, __global const uint *y, __global uint *sums) {
    uint i = get_global_id(0);
    sums[i] = x[i] + y[i];
}
