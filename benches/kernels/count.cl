// A long loop that only stores, in one work-group of up to 64.
__kernel void count(__global int *out, int n) {
    uint l = get_local_id(0);
    for (int i = 0; i < n; i++) out[(i & 1023) * get_local_size(0) + l] = i + l;
}
