// The kernels of the C cases, other than those that launch tasks.

__global long factor = 3;

__kernel void append(__global long *log, long digit) {
    *log = *log * 10 + digit;
}

__kernel void scale(__global long *values) {
    values[get_global_id(0)] *= factor;
}

__kernel void sum(__global long *values, long count) {
    for (long i = 1; i < count; i++) values[0] += values[i];
}

// Each item writes its position and the shape of its work-group, three digits for each.
__kernel void locate(__global long *out) {
    long digits = 0;
    for (int i = 0; i < 3; i++) digits = digits * 1000 + get_global_id(i);
    for (int i = 0; i < 3; i++) digits = digits * 1000 + get_local_size(i);
    out[get_global_linear_id()] = digits;
}

__kernel void reverse(char offset, __local long *shared, __global long *values) {
    __local long own[16];
    size_t item = get_local_id(0), last = get_local_size(0) - 1;
    shared[item] = values[item];
    own[item % 16] = offset;
    barrier(CLK_LOCAL_MEM_FENCE);
    values[item] = shared[last - item] + own[(item + 1) % 16];
}

// Gives the hidden argument that code object version 4 has for calls to the host.
__kernel void show_host_call_buffer(__global long *out) {
    *out = ((__constant long *)__builtin_amdgcn_implicitarg_ptr())[3];
}
