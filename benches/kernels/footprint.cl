// Uses LDS, scratch and a barrier, but no more global memory as its grid grows. Work-group 256.
__kernel void footprint(__global uint *groups, uint place) {
    __local uint shared[256];
    volatile uint own[256];
    uint l = get_local_id(0);
    own[(l + place) % 256] = 1;
    shared[l] = own[(l + place) % 256];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l == 0) atomic_add(groups, shared[place]);
}
