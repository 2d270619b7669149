// A filter with `taps` weights, which is compiled without optimisation. Work-group 256.
__kernel void unoptimised(__global const int *in, __global const int *weights, __global int *out,
                          uint taps) {
    uint i = get_global_id(0);
    int sum = 0;
    for (uint k = 0; k < taps; k++) sum += weights[k] * in[i + k];
    out[i] = sum;
}
