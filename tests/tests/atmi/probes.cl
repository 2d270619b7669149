// Kernels that show what a task runtime has done.

global uint offset = 5;

// Sets one cell from the cells that `inputs` lists at `first`, and faults first if asked.
kernel void combine(global ulong *cells, global const uint *inputs, uint first, uint count, uint own,
                    uint faults) {
    if (faults)
        *(volatile global uint *)0x1000 = 1;
    ulong value = cells[own] + own + 1;
    for (uint i = 0; i < count; i++)
        value = value * 31 + cells[inputs[first + i]];
    cells[own] = value;
}

kernel void store(global uint *to, uint value) {
    to[get_global_id(0)] = value + offset;
}

kernel void trap(void) {
    __builtin_trap();
}

ulong2 __ockl_call_host_function(ulong, ulong, ulong, ulong, ulong, ulong, ulong, ulong);

// Every other item passes its id to a function of the host's, and keeps the answer.
kernel void ask(ulong function, global ulong2 *answers) {
    size_t own = get_global_id(0);
    if (own % 2)
        answers[own] = __ockl_call_host_function(function, own, 1, 2, 3, 4, 5, 6);
}

// Says that it has started, and then runs until the host lets it go.
kernel void gate(global atomic_uint *flags) {
    atomic_store_explicit(flags, 1, memory_order_release, memory_scope_all_svm_devices);
    while (!atomic_load_explicit(flags + 1, memory_order_acquire, memory_scope_all_svm_devices))
        __builtin_amdgcn_s_sleep(1);
}

// Arguments of many alignments, two sized arrays in LDS, and all that hidden arguments say.
kernel void mixed(char a, local uint *first, double b, short c, local ulong *second, int4 d,
                  global long *out) {
    size_t own = get_local_id(0), other = get_local_size(0) - 1 - own;
    first[own] = own;
    second[own] = 100 * own;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(1) * get_global_size(0) + get_global_id(0)] =
        a + (long)b + c + d.w + first[other] + second[other] + 1000 * get_num_groups(0) +
        10000 * get_work_dim();
}
