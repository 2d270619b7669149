// Kernels for what is not arithmetic. Each reads random words and has 16 words of output for each
// work-item, in groups of 256. None depends on the order in which work-items run.
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

#define KERNEL(name) __kernel void name(__global const uint *in, __global uint *out)
#define CALLED static __attribute__((noinline))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)

// Lanes collide on every address. What comes back is summed, which no order changes.
#define ATOMICS(atomic, U, S, space, p, x)                                         \
    atomic##_add(&p[0], x), atomic##_sub(&p[1], x), atomic##_xor(&p[2], x);        \
    atomic##_or(&p[3], (U)1 << x % 61), atomic##_and(&p[4], ~((U)1 << x % 61));    \
    atomic##_min(&p[5], x), atomic##_max(&p[6], x);                                \
    atomic##_min((volatile space S *)&p[7], (S)x);                                 \
    atomic##_max((volatile space S *)&p[8], (S)x);                                 \
    atomic##_add(&p[9], atomic##_inc(&p[10]) + atomic##_dec(&p[11]));              \
    atomic##_add(&p[12], atomic##_add(&p[13], 3));                                 \
    atomic##_add(&p[14], atomic##_xchg(&p[15], 7));                                \
    for (U seen = 0, old = 1; old != seen;) {                                      \
        old = seen;                                                                \
        seen = atomic##_cmpxchg(&p[16], old, old + x);                             \
    }

KERNEL(atomics) {
    __local uint words[4 * 17];
    __local ulong longs[4 * 17];
    uint i = get_global_id(0), l = get_local_id(0), x = in[i];
    ulong y = (ulong)in[i + 1] << 32 | x;
    if (l < 4 * 17) words[l] = longs[l] = in[l];
    BARRIER;
    volatile __local uint *a = words + x % 4 * 17;
    volatile __local ulong *b = longs + x % 4 * 17;
    volatile __global uint *c = out + x % 16 * 17, *same = out + 16 * 17;
    volatile __global ulong *d = (__global ulong *)out + 256 + x % 16 * 17;
    ATOMICS(atomic, uint, int, __local, a, x)
    ATOMICS(atom, ulong, long, __local, b, y)
    ATOMICS(atomic, uint, int, __global, c, x)
    ATOMICS(atom, ulong, long, __global, d, y)
    // The compiler may combine these across the wave.
    if (x & 16) {
        atomic_add(same, x), atomic_max(same + 1, x);
        atomic_add(same + 2, atomic_inc(same + 3));
    }
    BARRIER;
    if (l < 4 * 17) vstore3((uint3)(words[l], as_uint2(longs[l])), i, out + 2048);
}

// Every width, aligned and not, from global memory through LDS and scratch and back.
KERNEL(transfers) {
    __local uint shared[256 * 16];
    uint own[16], i = get_global_id(0), l = get_local_id(0), skew = in[i] % 4;
    __global const uchar *bytes = (__global const uchar *)in + 5 * i;
    __local uchar *mine = (__local uchar *)(shared + 16 * l);
    vstore16(vload16(i % 32, in + skew), l, shared);
    vstore3(vload3(0, bytes), skew, mine + 1);
    vstore8(vload8(1, bytes), 0, mine + 16 + skew);
    vstore2(convert_short2(vload2(i, (__global const char *)in)), 7, (__local short *)mine);
    vstore3(vload3(i, in), 3, (__local uint *)mine);
    ((__local int *)mine)[12] = ((__global const short *)in)[3 * i];
    BARRIER;
    __local const uchar *theirs = (__local uchar *)(shared + 16 * (l * 37 % 256));
    for (uint k = 0; k < 16; k++) own[(k + skew) % 16] = ((__local const uint *)theirs)[k];
    ((short *)own)[in[i] % 32] = ((__local const char *)theirs)[in[i] % 61];
    ((uchar *)own)[in[i] % 59] = ((__local const short *)theirs)[in[i] % 31] >> 5;
    own[skew] += ((char *)own)[in[i] % 53] + ((ushort *)own)[in[i] % 29];
    vstore16(vload16(0, own), i, out);
    vstore4(vload4(skew, theirs), 0, (__global uchar *)(out + 16 * i) + 9 + skew);
    ((__global ushort *)out)[32 * i + 31] = in[i] >> 16;
}

typedef struct {
    uchar tag;
    short small[3];
    ulong wide;
    uint words[20];
} Record;

__constant ushort PRIMES[] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31};
__constant uchar SQUARES[] = {0, 1, 4, 9, 16, 25, 36, 49};

CALLED uint collatz(uint x) {
    uint steps = 0;
    for (; x > 1 && steps < 40; steps++) x = x & 1 ? 3 * x + 1 : x / 2;
    return steps;
}

CALLED Record shuffled(Record record, uint16 first, uint16 second, long2 third, char last) {
    record.words[record.tag % 20] += first[last & 15] ^ second[record.tag & 15];
    record.small[record.tag % 3] = last;
    if (last < 0) record.wide += third.x / (third.y | 1) + collatz(first.s3 % 1000);
    return record;
}

// Arguments that overflow the registers, calls under divergence, and vectors indexed at run time.
KERNEL(calls) {
    uint i = get_global_id(0), x = in[i], uniform = in[get_group_id(0)];
    uint16 vector = vload16(i % 64, in), result = 0;
    Record record = {x, {1, 2, 3}, x, {0}};
    for (uint k = 0; k < 20; k++) record.words[k] = in[i + k];
    for (uint round = 0; round < x % 4; round++) {
        long2 fraction = (long2)(-(long)x * x % 99991, x >> 20);
        record = shuffled(record, vector, result, fraction, x >> round);
        record.tag += PRIMES[x % 11] + SQUARES[uniform % 8];
        result[(x + round) % 16] = collatz(x % 50);
        vector[(uniform + round) % 16] += result[uniform % 13];
    }
    result += vload16(0, record.words) + vector;
    result.s0123 ^= (uint4)(as_uint2(record.wide), record.small[x % 3], record.words[19]);
    vstore16(result, i, out);
}

#define MIX(p, x) (p[1] += p[0] * x, p[x % 4] ^= x, p[2])

#ifdef __AMDGCN__
CALLED uint mix_anywhere(uint *p, uint x) { return MIX(p, x); }
#endif

// One pointer that is global, local or private from lane to lane. PoCL has no such pointers.
KERNEL(generic_pointers) {
    __local uint shared[256 * 4];
    uint i = get_global_id(0), x = in[i], own[4];
    __global uint *far = out + 16 * i;
    __local uint *near = shared + 4 * get_local_id(0);
    for (uint k = 0; k < 4; k++) far[k] = in[i + k], near[k] = ~in[i + k], own[k] = in[i + k] / 3;
#ifdef __AMDGCN__
    uint *anywhere = x % 3 == 0 ? (uint *)far : x % 3 == 1 ? (uint *)near : (uint *)own;
    far[12] = mix_anywhere(anywhere, x);
    far[13] = to_global(anywhere) ? 0 : to_local(anywhere) ? 1 : to_private(anywhere) ? 2 : 3;
#else
    far[12] = x % 3 == 0 ? MIX(far, x) : x % 3 == 1 ? MIX(near, x) : MIX(own, x);
    far[13] = x % 3;
#endif
    for (uint k = 0; k < 4; k++) far[4 + k] = near[k], far[8 + k] = own[k];
}

// A bitonic sort, whose barriers stand in nested loops.
KERNEL(barriers) {
    __local uint keys[256];
    uint l = get_local_id(0);
    keys[l] = in[get_global_id(0)];
    for (uint run = 2; run <= 256; run *= 2) {
        for (uint gap = run / 2; gap > 0; gap /= 2) {
            BARRIER;
            uint mine = keys[l], theirs = keys[l ^ gap];
            BARRIER;
            keys[l] = !(l & run) == !(l & gap) ? min(mine, theirs) : max(mine, theirs);
        }
    }
    out[get_global_id(0)] = keys[l];
}

#ifdef __AMDGCN__
uint __ockl_wfred_add_u32(uint), __ockl_wfscan_max_u32(uint, bool);
#endif

// The builtins that cross lanes, which on PoCL are spelt out over the wave's inputs.
// The last inputs say how many lanes a wave has, and how many of them a permutation reaches.
KERNEL(cross_lane) {
    uint i = get_global_id(0), x = in[i], lanes = in[4094], span = in[4095], lane = i % lanes;
    __global const uint *wave = in + i - lane;
    __global uint *results = out + 16 * i;
#ifdef __AMDGCN__
    ulong odd = __builtin_amdgcn_uicmp(x & 1, 0, 33);
    results[0] = odd >> 17;
    results[1] = __builtin_amdgcn_mbcnt_hi(odd >> 32, __builtin_amdgcn_mbcnt_lo(odd, 0));
    results[2] = __builtin_amdgcn_ds_bpermute(x << 2, x);
    results[3] = __builtin_amdgcn_readlane(x, 41);
    results[4] = __builtin_amdgcn_update_dpp(0, x, 0x113, 15, 15, false) + x;
    if (x & 1) results[5] = __builtin_amdgcn_readfirstlane(x);
#else
    ulong odd = 0;
    for (uint k = 0; k < lanes; k++) odd |= (ulong)(wave[k] & 1) << k;
    results[0] = odd >> 17;
    results[1] = popcount(odd & ((1UL << lane) - 1));
    results[2] = wave[lane / span * span + x % span];
    results[3] = wave[41 % lanes];
    results[4] = (lane % 16 < 3 ? 0 : wave[lane - 3]) + x;
    if (x & 1) results[5] = wave[63 - clz(odd & -odd)];
#endif
    // The library's reductions do not compile at -O0.
#if defined __AMDGCN__ && defined __OPTIMIZE__
    results[6] = __ockl_wfred_add_u32(x);
    results[7] = __ockl_wfscan_max_u32(x, true);
    // It counts on idle lanes reading as zero, and on their coming last. Given `x` again,
    // clang 15 would reuse the sum of all lanes.
    if (lane < wave[0] % lanes) results[8] = __ockl_wfred_add_u32(~x);
#else
    for (uint k = 0; k < lanes; k++) {
        results[6] += wave[k];
        if (k <= lane) results[7] = max(results[7], wave[k]);
        if (max(k, lane) < wave[0] % lanes) results[8] += ~wave[k];
    }
#endif
}
