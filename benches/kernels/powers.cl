// A long loop over pow and sqrt, in one work-group of up to 64.
__kernel void powers(__global float *out, int n) {
    uint l = get_local_id(0);
    for (int i = 0; i < n; i++)
        out[(i & 1023) * get_local_size(0) + l] = sqrt(pow(1.00001f + l * 1e-6f, (float)i));
}
