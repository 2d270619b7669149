// Each work-item notes where it is, how large its group is, and how many came to the barrier.
__kernel void places(__global uint *out) {
    __local uint present;
    size_t row = get_global_id(2) * get_global_size(1) + get_global_id(1);
    __global uint *mine = out + 13 * (row * get_global_size(0) + get_global_id(0));
    if (get_local_linear_id() == 0) present = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(&present);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint axis = 0; axis < 3; axis++) {
        uint4 place = (uint4)(get_local_id(axis), get_group_id(axis),
                              get_local_size(axis), get_num_groups(axis));
        vstore4(place, axis, mine);
    }
    mine[12] += present;
}
