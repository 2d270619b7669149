// Transposes an n x n matrix through a padded tile in LDS. Work-group 16x16.
__kernel void tiles(__global const float *in, __global float *out, uint n) {
    __local float tile[16][17];
    uint x = get_local_id(0), y = get_local_id(1);
    uint left = get_group_id(0) * 16, top = get_group_id(1) * 16;
    tile[y][x] = in[(top + y) * n + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(left + y) * n + top + x] = tile[x][y];
}
