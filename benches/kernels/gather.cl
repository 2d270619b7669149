// Reads a table at random indices. Work-group 256.
__kernel void gather(__global const uint *indices, __global const uint *table, __global uint *out) {
    uint i = get_global_id(0);
    out[i] = table[indices[i]];
}
