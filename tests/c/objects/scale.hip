// A HIP program that needs no HIP headers, and so compiles in a moment.

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))

struct dim3 {
    unsigned x, y, z;
};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

__device__ float bias;

template <typename T> __global__ void scale(T *values, T factor) {
    values[__builtin_amdgcn_workitem_id_x()] *= factor + bias;
}

template __global__ void scale<float>(float *, float);
