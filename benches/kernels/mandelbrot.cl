// Divergent escape loop. Work-group 16x16. Explicit fma, so results are bit-exact everywhere.
#pragma OPENCL FP_CONTRACT OFF
__kernel void mandelbrot(__global uint *out, float step, uint n, uint maxit) {
    uint px = get_global_id(0), py = get_global_id(1);
    float cx = fma((float)px, step, -2.0f), cy = fma((float)py, step, -1.5f);
    float x = 0.0f, y = 0.0f;
    uint it = 0;
    while (it < maxit && fma(x, x, y * y) <= 4.0f) {
        float t = fma(x, x, cx - y * y);
        y = fma(x + x, y, cy);
        x = t;
        it++;
    }
    out[py * n + px] = it;
}
