// Images of each shape and format. `places` has coordinates in texels, of which some lie outside.
#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
#define ITEM get_global_id(0)

__constant sampler_t BORDER = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

__kernel void sample(__read_only image1d_t line, __read_only image2d_t plane, __read_only image3d_t solid,
                     __read_only image1d_array_t lines, __read_only image2d_array_t planes,
                     __read_only image1d_buffer_t buffer, sampler_t sampler, int is_normalised,
                     __global float4 *places, __global float4 *out) {
    float4 place = places[ITEM], size = convert_float4(get_image_dim(solid));
    float4 at = is_normalised ? place / (float4)(size.xyz, 1) : place;
    out += 8 * ITEM;
    out[0] = read_imagef(line, sampler, at.x);
    out[1] = read_imagef(plane, sampler, at.xy);
    out[2] = read_imagef(solid, sampler, at);
    // With normalised coordinates, PoCL does not round a layer as OpenCL says.
    float layer = is_normalised ? rint(place.z) : place.z;
    out[3] = read_imagef(lines, sampler, (float2)(at.x, layer));
    out[4] = read_imagef(planes, sampler, (float4)(at.xy, layer, 0));
    // On RDNA, the constant samplers of Debian 12's device library have an opaque border.
    out[5] = read_imagef(solid, BORDER, convert_int4(place)).xyzz;
    out[6] = read_imagef(buffer, (int)ITEM % get_image_width(line));
    out[7] = (float4)(get_image_height(plane), get_image_array_size(planes), get_image_channel_order(line),
                      get_image_channel_data_type(lines));
}

// Each work-item has one texel of the solid, and the first few have those of the others too.
__kernel void store(__write_only image1d_t line, __write_only image2d_t plane, __write_only image3d_t solid,
                    __write_only image1d_array_t lines, __write_only image2d_array_t planes,
                    __write_only image1d_buffer_t buffer) {
    int4 size = get_image_dim(solid);
    int4 at = (int4)(ITEM % size.x, ITEM / size.x % size.y, ITEM / size.x / size.y, 0);
    float4 value = (float4)(convert_float3(at.xyz), 0.5f);
    if (at.z >= size.z) return;
    write_imagef(solid, at, value);
    write_imagef(planes, at, -value);
    if (at.y == 0) write_imagef(lines, at.xz, value);
    if (at.z == 0) write_imagef(plane, at.xy, value);
    if (ITEM < size.x) write_imagef(line, at.x, value);
    if (ITEM < size.x) write_imagef(buffer, at.x, (float4)(value.x, 0, 0, 0));
}

// `kind` is 0 for floats, 1 for signed integers and 2 for unsigned ones.
__kernel void convert(__read_only image2d_t from, __write_only image2d_t to, int kind, __global uint4 *values,
                      __global uint4 *out) {
    int2 at = (int2)(ITEM % get_image_width(from), ITEM / get_image_width(from));
    if (kind == 0) {
        out[ITEM] = as_uint4(read_imagef(from, at));
        write_imagef(to, at, as_float4(values[ITEM]));
    } else if (kind == 1) {
        out[ITEM] = as_uint4(read_imagei(from, at));
        write_imagei(to, at, as_int4(values[ITEM]));
    } else {
        out[ITEM] = read_imageui(from, at);
        write_imageui(to, at, values[ITEM]);
    }
}
