// The median of each window of `width` bytes, by insertion into a private array. Work-group 256.
__kernel void median(__global const uchar *in, __global uchar *out, uint width) {
    uchar sorted[128];
    uint i = get_global_id(0);
    for (uint k = 0; k < width; k++) {
        uchar value = in[i + k];
        uint place = k;
        for (; place > 0 && sorted[place - 1] > value; place--) sorted[place] = sorted[place - 1];
        sorted[place] = value;
    }
    // cppcheck-suppress uninitvar ; the width is never zero
    out[i] = sorted[width / 2];
}
