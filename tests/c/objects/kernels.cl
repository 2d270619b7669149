// One of each kind of argument, variable and relocation.

typedef struct {
    char tag;
    long value;
} Padded;

__attribute__((visibility("protected"))) __global int counter = 7;
__global int *__global to_counter = &counter;
__constant float table[4] = {1, 2, 3, 4};
__global int zeros[1000];

__attribute__((reqd_work_group_size(64, 1, 1)))
__kernel void mixed(char n, __global const float *restrict in, __local char *bytes, short y,
                    __local double *doubles, float4 vector, Padded padded) {
    __local int own[5];
    own[y] = n + zeros[y];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < n; i++)
        doubles[i] = in[get_global_id(0)] + table[i] + own[i] + bytes[i];
    *to_counter += doubles[y] + vector.x + padded.value;
}

__kernel void empty(void) {}
