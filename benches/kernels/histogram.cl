// 256 bins; local atomics, then global atomics. Work-group 256, 16 values an item.
__kernel void histogram(__global const uint *in, __global uint *bins, uint n) {
    __local uint h[256];
    uint l = get_local_id(0), base = get_group_id(0) * 4096;
    h[l] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint k = 0; k < 16; k++) {
        uint i = base + k * 256 + l;
        if (i < n) atomic_inc(&h[in[i] & 255]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&bins[l], h[l]);
}
