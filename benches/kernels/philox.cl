// Philox4x32-10 random numbers: wide integer multiplies, and one vector store. Work-group 256.
__kernel void philox(__global uint4 *out, uint seed) {
    uint4 x = (uint4)((uint)get_global_id(0), 0, 0, 0);
    uint2 key = (uint2)(seed, 0);
    for (int round = 0; round < 10; round++) {
        ulong first = 0xd2511f53UL * x.x, second = 0xcd9e8d57UL * x.z;
        x = (uint4)((uint)(second >> 32) ^ x.y ^ key.x, (uint)second,
                    (uint)(first >> 32) ^ x.w ^ key.y, (uint)first);
        key += (uint2)(0x9e3779b9, 0xbb67ae85);
    }
    out[get_global_id(0)] = x;
}
