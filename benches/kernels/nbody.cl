// The pull of n bodies on each: uniform loads, and a reciprocal square root. Work-group 256.
__kernel void nbody(__global const float4 *bodies, __global float *pulls, uint n) {
    float3 place = bodies[get_global_id(0)].xyz, pull = 0.0f;
    for (uint i = 0; i < n; i++) {
        float3 gap = bodies[i].xyz - place;
        float nearness = rsqrt(dot(gap, gap) + 0.125f);
        pull += gap * (bodies[i].w * nearness * nearness * nearness);
    }
    vstore3(pull, get_global_id(0), pulls);
}
