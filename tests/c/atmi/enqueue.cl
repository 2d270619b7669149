// Kernels that launch tasks. `enqueue.c` creates them in the order of these numbers.

#include <atmi_kl.h>

enum { HALVE, RECORD };

// Folds the upper half of `values` onto the lower, and goes on with that: at last on the CPU.
__kernel void halve(char is_first, __global long *values, uint half_count) {
    values[get_global_id(0)] += values[get_global_id(0) + half_count];
    if (get_global_id(0) > 0) return;
    struct { char is_first; __global long *values; uint half_count; } next = {0, values, half_count / 2};
    ATMI_LPARM_1D(parameters, next.half_count);
    if (next.half_count < 8) parameters->place = (atmi_place_t)ATMI_PLACE_CPU(0, 0);
    atmid_task_launch(parameters, HALVE, &next, sizeof next);
}

__kernel void record(__global long *out, long value) {
    *out = value;
}

// Each item asks for `record`, or whichever kernel `type` names, by turns on the GPU and the CPU.
__kernel void scatter(__global long *out, long type, long size) {
    long item = get_global_id(0);
    struct { __global long *out; long value; } arguments = {out + item, item + 1};
    ATMI_LPARM(parameters);
    parameters->place.type = item % 2 ? ATMI_DEVTYPE_CPU : ATMI_DEVTYPE_GPU;
    atmid_task_launch(parameters, type, &arguments, size);
}
