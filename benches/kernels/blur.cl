// A 3x3 binomial blur of an n x n image of bytes, clamped at its edges. Work-group 16x16.
__kernel void blur(__global const uchar *in, __global uchar *out, int n) {
    int x = get_global_id(0), y = get_global_id(1), sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) {
            int weight = (dx == 0 ? 2 : 1) * (dy == 0 ? 2 : 1);
            sum += weight * in[clamp(y + dy, 0, n - 1) * n + clamp(x + dx, 0, n - 1)];
        }
    out[y * n + x] = sum / 16;
}
