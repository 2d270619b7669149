// Arrays, textures and surfaces. The expected values follow the formulas of CUDA's programming guide.

#pragma once

#include "cases.hpp"

#include <algorithm>
#include <cmath>

constexpr int WIDTH = 37, HEIGHT = 6, DEPTH = 3;

// An array that holds each texel's own number.
template <class T> struct Texels {
    hipArray_t array;
    std::vector<T> values;

    explicit Texels(int depth = 0, unsigned flags = 0, bool is_filled = true)
        : values(tabulate<T>(WIDTH * HEIGHT * std::max(depth, 1), [](int i) { return T(i); })) {
        hipChannelFormatDesc format = hipCreateChannelDesc<T>();
        OK(hipMalloc3DArray(&array, &format, make_hipExtent(WIDTH, HEIGHT, depth), flags));
        hipMemcpy3DParms copy = {};
        copy.srcPtr = make_hipPitchedPtr(values.data(), WIDTH * sizeof(T), WIDTH, HEIGHT);
        copy.dstArray = array;
        copy.extent = make_hipExtent(WIDTH, HEIGHT, std::max(depth, 1));
        copy.kind = hipMemcpyHostToDevice;
        if (is_filled) OK(hipMemcpy3D(&copy));
    }

    hipResourceDesc resource() const {
        hipResourceDesc resource = {};
        resource.resType = hipResourceTypeArray;
        resource.res.array.array = array;
        return resource;
    }
};

inline hipTextureObject_t texture_of(hipResourceDesc resource, hipTextureAddressMode mode = hipAddressModeClamp,
                                     hipTextureFilterMode filter = hipFilterModePoint,
                                     hipTextureReadMode read = hipReadModeElementType) {
    hipTextureDesc description = {};
    std::fill_n(description.addressMode, 3, mode);
    description.filterMode = filter;
    description.readMode = read;
    description.normalizedCoords = mode == hipAddressModeWrap;
    hipTextureObject_t texture;
    OK(hipCreateTextureObject(&texture, &resource, &description, nullptr));
    return texture;
}

// Unlike CUDA, HIP counts the components of a gather from alpha.
constexpr int RED = 1;

enum Shape { LINEAR, FLAT, SOLID, LAYERED, GATHERED };

// The work-items lie side by side, from two texels before the row `y` on.
__global__ void fetch(hipTextureObject_t texture, Shape shape, float scale, float y, float z, float *out) {
    float x = (threadIdx.x - 1.25f) * scale, value;
    if (shape == LINEAR) value = tex1Dfetch<float>(texture, threadIdx.x);
    if (shape == FLAT) value = tex2D<float>(texture, x, y);
    if (shape == SOLID) value = tex3D<float>(texture, x, y, z);
    if (shape == LAYERED) value = tex2DLayered<float>(texture, x, y, int(z));
    if (shape == GATHERED) {
        float4 four = tex2Dgather<float4>(texture, x, y, RED);
        value = four.x + 2 * four.y + 4 * four.z + 8 * four.w;
    }
    out[threadIdx.x] = value;
}

template <class F> void expect(hipTextureObject_t texture, Shape shape, float scale, float y, float z, F at) {
    Array<float> out(WIDTH + 4);
    fetch<<<1, out.size>>>(texture, shape, scale, y, z, out.data);
    CHECK(out.read() == tabulate<float>(out.size, [&](int item) { return at(item - 2); }));
    OK(hipDestroyTextureObject(texture));
}

inline float clamped(int x) { return std::min(std::max(x, 0), WIDTH - 1); }
inline float blended(int x) { return 0.75f * clamped(x) + 0.25f * clamped(x + 1); }

inline void textures() {
    Texels<float> flat, solid(DEPTH), layered(DEPTH, hipArrayLayered);
    auto linear = [](const Texels<float> &it) { return texture_of(it.resource(), hipAddressModeClamp, hipFilterModeLinear); };
    expect(texture_of(flat.resource()), FLAT, 1, 2.5f, 0, [](int x) { return 2 * WIDTH + clamped(x); });
    expect(texture_of(flat.resource(), hipAddressModeBorder), FLAT, 1, 1, 0,
           [](int x) { return x == clamped(x) ? WIDTH + x : 0; });
    expect(texture_of(flat.resource(), hipAddressModeWrap), FLAT, 1.f / WIDTH, -0.1f, 0,
           [](int x) { return (HEIGHT - 1) * WIDTH + (x + WIDTH) % WIDTH; });
    expect(linear(flat), FLAT, 1, 2, 0, [](int x) { return 1.5f * WIDTH + blended(x); });
    expect(linear(flat), GATHERED, 1, 2, 0,
           [](int x) { return 9 * clamped(x) + 6 * clamped(x + 1) + 3 * 2 * WIDTH + 12 * WIDTH; });
    expect(linear(solid), SOLID, 1, 0.5f, 1.75f, [](int x) { return 1.25f * HEIGHT * WIDTH + blended(x); });
    expect(linear(layered), LAYERED, 1, 0.5f, 2, [](int x) { return 2 * HEIGHT * WIDTH + blended(x); });

    Texels<unsigned char> bytes;
    expect(texture_of(bytes.resource(), hipAddressModeClamp, hipFilterModePoint, hipReadModeNormalizedFloat), FLAT, 1, 3, 0,
           [](int x) { return (3 * WIDTH + clamped(x)) / 255; });
    for (hipArray_t array : {flat.array, solid.array, layered.array, bytes.array}) OK(hipFreeArray(array));
}

inline void textures_of_plain_memory() {
    constexpr int PITCH = 128;
    Array<float> values(tabulate<float>(PITCH * HEIGHT, [](int i) { return i + 1; }));
    hipResourceDesc resource = {};
    resource.resType = hipResourceTypeLinear;
    resource.res.linear = {values.data, hipCreateChannelDesc<float>(), WIDTH * sizeof(float)};
    expect(texture_of(resource), LINEAR, 1, 0, 0, [](int x) { return x + 2 < WIDTH ? x + 3 : 0; });
    resource.resType = hipResourceTypePitch2D;
    resource.res.pitch2D = {values.data, hipCreateChannelDesc<float>(), WIDTH, HEIGHT, PITCH * sizeof(float)};
    expect(texture_of(resource), FLAT, 1, 9, 0, [](int x) { return (HEIGHT - 1) * PITCH + clamped(x) + 1; });
}

// Neighbouring texels belong to different waves. HIP 5.2's header garbles all but floats.
__global__ void invert(hipSurfaceObject_t surface) {
    float value;
    surf2Dread(&value, surface, blockIdx.x * sizeof value, threadIdx.x);
    surf2Dwrite(-value, surface, blockIdx.x * sizeof value, threadIdx.x);
}

inline void surfaces() {
    constexpr int ROW = WIDTH * sizeof(float);
    Texels<float> texels;
    hipResourceDesc resource = texels.resource();
    hipSurfaceObject_t surface;
    OK(hipCreateSurfaceObject(&surface, &resource));
    invert<<<WIDTH, HEIGHT>>>(surface);
    OK(hipMemcpy2DFromArray(texels.values.data(), ROW, texels.array, 0, 0, ROW, HEIGHT, hipMemcpyDeviceToHost));
    CHECK(texels.values == tabulate<float>(WIDTH * HEIGHT, [](int i) { return -i; }));
    OK(hipDestroySurfaceObject(surface));
    OK(hipFreeArray(texels.array));
}

__global__ void square_unwritten(hipTextureObject_t texture, float *out) {
    float value = tex2D<float>(texture, threadIdx.x, 0);
    out[threadIdx.x] = value * value; // finds uninitialised
}

inline void unwritten_array() {
    Array<float> out(WIDTH);
    square_unwritten<<<1, WIDTH>>>(texture_of(Texels<float>(0, 0, false).resource()), out.data);
}

__global__ void fetch_freed(hipTextureObject_t texture, float *out) {
    out[threadIdx.x] = tex1Dfetch<float>(texture, threadIdx.x); // finds use-after-free
}

inline void freed_texture() {
    Array<float> out(WIDTH);
    hipResourceDesc resource = {};
    resource.resType = hipResourceTypeLinear;
    resource.res.linear = {nullptr, hipCreateChannelDesc<float>(), WIDTH * sizeof(float)};
    OK(hipMalloc(&resource.res.linear.devPtr, WIDTH * sizeof(float)));
    // A copy of the descriptor, since HIP keeps the memory for as long as the texture exists.
    hipTextureObject_t texture = texture_of(resource);
    Array<char> copy(std::vector<char>((char *)texture, (char *)texture + 80));
    OK(hipDestroyTextureObject(texture));
    OK(hipFree(resource.res.linear.devPtr));
    fetch_freed<<<1, WIDTH>>>(hipTextureObject_t(copy.data), out.data);
}
