// What gfx12 does only in waves of 32, or only with several waves. `in` holds its own indices, as halves.
#define ITEM __builtin_amdgcn_workitem_id_x()
#define KERNEL(name) __kernel void name(__global ushort *in, __global uint4 *out)

// Each half of the last pair reads what the other writes. In the first two, only one does.
KERNEL(dual) {
    uint4 result;
    __asm volatile("v_mov_b32 v10, %4\n v_mov_b32 v11, 100\n"
                   "v_dual_mov_b32 v10, 7 :: v_dual_add_nc_u32 v13, v11, v10\n"
                   "v_dual_mov_b32 v12, v11 :: v_dual_lshlrev_b32 v11, 1, v13\n"
                   "v_dual_mov_b32 v10, v11 :: v_dual_add_nc_u32 v11, 1, v10\n"
                   "v_mov_b32 %0, v10\n v_mov_b32 %1, v11\n v_mov_b32 %2, v12\n v_mov_b32 %3, v13"
                   : "=v"(result.x), "=v"(result.y), "=v"(result.z), "=v"(result.w)
                   : "v"(ITEM)
                   : "v10", "v11", "v12", "v13");
    out[ITEM] = result;
}

KERNEL(transposed) {
    out[ITEM] = as_uint4(__builtin_amdgcn_global_load_tr_b128_v8i16((__global short8 *)in + ITEM));
}

KERNEL(transposed_bytes) {
    out[ITEM] = (uint4)(as_uint2(__builtin_amdgcn_global_load_tr_b64_v2i32((__global int2 *)in + ITEM)), 0, 0);
}

// The first wave signals, and does not wait until the second has passed the barrier.
KERNEL(split_barrier) {
    __local volatile uint words[64], passed;
    if (ITEM == 0) passed = 0;
    words[ITEM] = ITEM;
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier_signal(-1);
    // cppcheck-suppress uninitvar ; the first work-item has set it
    for (uint turn = 0; ITEM < 32 && turn < 1000 && !passed; turn++) __builtin_amdgcn_s_sleep(1);
    // cppcheck-suppress [uninitvar, legacyUninitvar]
    uint early = passed;
    __builtin_amdgcn_s_barrier_wait(-1);
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    passed = 1;
    out[ITEM] = (uint4)(words[ITEM ^ 32], ITEM < 32 && early, 0, 0);
}
