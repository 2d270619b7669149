// The tour's GPU kernel, with a bug on purpose: the `<=` should be `<`.
kernel void squares(global int *out, int count) {
    int i = get_global_id(0);
    if (i <= count) out[i] = i * i;
}
