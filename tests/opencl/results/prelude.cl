// What the generated kernels build on. Every NaN that goes in or out is made the same quiet one,
// since OpenCL says nothing of their bits.
#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define INLINE static inline __attribute__((always_inline))
#define CALLED static __attribute__((noinline))

INLINE float to_float(uint bits) { return bits << 1 > 0xffU << 24 ? NAN : as_float(bits); }
INLINE double to_double(ulong bits) { return bits << 1 > 0x7ffUL << 53 ? NAN : as_double(bits); }
INLINE ulong from_float(float x) { return x != x ? 0x7fc00000 : as_uint(x); }
INLINE ulong from_double(double x) { return x != x ? 0x7ff8UL << 48 : as_ulong(x); }
INLINE uint fold(ulong bits) { return bits ^ bits >> 32; }
INLINE ushort quiet(ushort bits) { return (bits & 0x7fff) > 0x7c00 ? 0x7e00 : bits; }

#ifdef __AMDGCN__
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half real;
typedef half2 real2;
#define WIDE(x) (x)
#define WIDE2(x) (x)
#define ROUND(x) ((half)(x))
#define ROUND2(x) (x)
INLINE half to_real(ulong bits) { return as_half(quiet(bits)); }
INLINE ulong from_real(half x) { return quiet(as_ushort(x)); }
#else
// PoCL has no half arithmetic, so a float holds the value, and each result is rounded by hand.
typedef float real;
typedef float2 real2;
#define WIDE(x) ((double)(x))
#define WIDE2(x) convert_double2(x)
CALLED float ROUND(double x) {
    if (!isfinite(x)) return x;
    double unit = as_double(max(as_ulong(x) >> 52 & 0x7ff, 1023UL - 14) - 10 << 52);
    double rounded = rint(x / unit) * unit;
    return copysign(fabs(rounded) > 65504 ? INFINITY : rounded, x);
}
INLINE float2 ROUND2(double2 x) { return (float2)(ROUND(x.x), ROUND(x.y)); }
CALLED float to_real(ulong bits) {
    ushort stored = quiet(bits);
    return vload_half(0, (half *)&stored);
}
CALLED ulong from_real(float x) {
    ushort stored;
    vstore_half(x, 0, (half *)&stored);
    return x != x ? 0x7e00 : stored;
}
#endif

INLINE real2 to_real2(ulong bits) { return (real2)(to_real(bits), to_real(bits >> 16)); }
INLINE ulong from_real2(real2 x) { return from_real(x.x) | from_real(x.y) << 16; }

#define NARROW(mode)                                        \
    INLINE ushort narrow##mode(float x) {                   \
        ushort stored;                                      \
        vstore_half##mode(x, 0, (__private half *)&stored); \
        return x != x ? 0x7e00 : stored;                    \
    }
NARROW(_rte) NARROW(_rtz) NARROW(_rtp) NARROW(_rtn)
