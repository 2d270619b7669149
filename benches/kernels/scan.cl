// The running sums of each work-group of 256, with a barrier after every step.
__kernel void scan(__global const uint *in, __global uint *out) {
    __local uint sums[256];
    uint l = get_local_id(0);
    sums[l] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint distance = 1; distance < 256; distance *= 2) {
        uint before = l >= distance ? sums[l - distance] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[l] += before;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[get_global_id(0)] = sums[l];
}
