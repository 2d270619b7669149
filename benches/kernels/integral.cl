// The midpoint rule for 4 / (1 + x*x) in double, 64 points for each work-item. Work-group 256.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
__kernel void integral(__global double *parts, double width) {
    uint first = get_global_id(0) * 64;
    double sum = 0.0;
    for (uint i = first; i < first + 64; i++) {
        double x = (i + 0.5) * width;
        sum += 4.0 / (1.0 + x * x);
    }
    parts[get_global_id(0)] = sum * width;
}
