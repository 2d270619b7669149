// One partial sum per work-group of 256.
__kernel void reduce(__global const uint *in, __global uint *out, uint n) {
    __local uint s[256];
    uint l = get_local_id(0), i = get_global_id(0);
    s[l] = i < n ? in[i] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint d = 128; d > 0; d >>= 1) {
        if (l < d) s[l] += s[l + d];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (l == 0) out[get_group_id(0)] = s[0];
}
