// Kernels that show what the runtime has done with them.

#define VISIBLE __attribute__((visibility("protected")))
#define LOAD(cell) atomic_load_explicit(cell, memory_order_acquire, memory_scope_all_svm_devices)
#define ADD(cell, n) atomic_fetch_add_explicit(cell, n, memory_order_acq_rel, memory_scope_all_svm_devices)

VISIBLE global uint table[4] = {10, 20, 30, 40};
VISIBLE global uint *global chosen = &table[2]; // needs a relocation
VISIBLE global uint zeroed[1024];
VISIBLE constant uint fixed[2] = {5, 7};

kernel void follow(global uint *out, ulong index) {
    out[0] = *chosen + fixed[index] + zeroed[1023]++;
}

kernel void store(global uint *to, ulong value) {
    to[get_global_id(0)] = value;
}

kernel void copy(global uint *to, global const uint *from) {
    to[get_global_id(0)] = from[get_global_id(0)];
}

// Adds one to the cell of each work-item.
kernel void visit(global atomic_uint *cells) {
    size_t row = get_global_id(2) * get_global_size(1) + get_global_id(1);
    ADD(cells + row * get_global_size(0) + get_global_id(0), 1);
}

// Each work-group adds one to the count, and waits until that has reached `expected`.
kernel void meet(global atomic_uint *count, ulong expected, ulong sleeps) {
    if (get_local_id(0) != 0)
        return;
    ADD(count, 1);
    while (LOAD(count) < expected)
        if (sleeps)
            __builtin_amdgcn_s_sleep(1);
}

// Each work-group waits for the one before it, as in a single-pass scan.
kernel void relay(global atomic_uint *turn) {
    if (get_local_id(0) != 0)
        return;
    while (LOAD(turn) != get_group_id(0))
        __builtin_amdgcn_s_sleep(1);
    ADD(turn, 1);
}

// Counts down an `amd_signal_t`, and then waits until the host has set the signal `reply`.
kernel void call_host(global atomic_ulong *signal, global atomic_ulong *reply) {
    ADD(signal + 1, -1ul);
    while (LOAD(reply + 1) == 0)
        __builtin_amdgcn_s_sleep(1);
}

// Needs LDS and private memory. Each work-group adds one to the count.
kernel void bulky(global atomic_uint *count, ulong index) {
    local volatile uint shared[4096];
    volatile uint own[64];
    own[index] = 1;
    shared[get_local_id(0)] = own[index];
    if (get_local_id(0) == 0)
        ADD(count, shared[0]);
}

kernel void trap(void) {
    __builtin_trap();
}

kernel void garbage(void) {
    __asm volatile(".long 0xfedcba98");
}
