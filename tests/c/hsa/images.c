/* HSA's extension for images, without kernels. */

#include "case.h"

#include <hsa/hsa_ext_image.h>

static const hsa_ext_image_format_t BYTES = {HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT8, HSA_EXT_IMAGE_CHANNEL_ORDER_BGRA};

static hsa_ext_image_t new_image(hsa_ext_images_1_pfn_t *api, const hsa_ext_image_descriptor_t *descriptor) {
    hsa_ext_image_data_info_t info;
    hsa_ext_image_t image;
    OK(api->hsa_ext_image_data_get_info(gpu, descriptor, HSA_ACCESS_PERMISSION_RW, &info));
    OK(api->hsa_ext_image_create(gpu, descriptor, allocate(device_pool, info.size), HSA_ACCESS_PERMISSION_RW, &image));
    return image;
}

CASE(images_are_filled_copied_and_read_back) {
    start();
    hsa_ext_images_1_pfn_t api;
    OK(hsa_system_get_major_extension_table(HSA_EXTENSION_IMAGES, 1, sizeof api, &api));
    hsa_ext_image_t solid = new_image(&api, &(hsa_ext_image_descriptor_t){HSA_EXT_IMAGE_GEOMETRY_3D, 3, 2, 2, 0, BYTES});
    hsa_ext_image_t lines = new_image(&api, &(hsa_ext_image_descriptor_t){HSA_EXT_IMAGE_GEOMETRY_1DA, 2, 0, 0, 3, BYTES});
    uint32_t in[2][3] = {{1, 2, 99}, {3, 4, 99}}, out[3][2];
    OK(api.hsa_ext_image_import(gpu, in, sizeof in[0], 0, solid, &(hsa_ext_image_region_t){{1, 0, 1}, {2, 2, 1}}));
    const hsa_ext_image_region_t all = {{0, 0, 0}, {2, 3, 1}};
    OK(api.hsa_ext_image_clear(gpu, lines, (float[]){1, 0.2f, -1, 2}, &all));
    OK(api.hsa_ext_image_copy(gpu, solid, &(hsa_dim3_t){2, 0, 1}, lines, &(hsa_dim3_t){0, 1, 0}, &(hsa_dim3_t){1, 2, 1}));
    OK(api.hsa_ext_image_export(gpu, lines, out, 0, 0, &all));
    const uint32_t colour = 0xffff3300, expected[3][2] = {{colour, colour}, {2, colour}, {4, colour}};
    EQUAL(memcmp(out, expected, sizeof out), 0);

    EQUAL(api.hsa_ext_image_export(gpu, solid, out, 0, 0, &all), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    OK(api.hsa_ext_image_destroy(gpu, lines));
    EQUAL(api.hsa_ext_image_export(gpu, lines, out, 0, 0, &all), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    EQUAL(api.hsa_ext_image_destroy(gpu, lines), HSA_STATUS_ERROR_INVALID_ARGUMENT);
}

static hsa_status_t ask(hsa_ext_image_descriptor_t descriptor, size_t pitch) {
    hsa_ext_image_data_info_t info;
    return hsa_ext_image_data_get_info_with_layout(gpu, &descriptor, HSA_ACCESS_PERMISSION_RO,
                                                   HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR, pitch, 0, &info);
}

CASE(impossible_images_are_refused) {
    start();
    hsa_ext_image_descriptor_t plane = {HSA_EXT_IMAGE_GEOMETRY_2D, 100, 16384, 0, 0, BYTES}, other = plane;
    OK(ask(plane, 512));
    EQUAL(ask(plane, 256), HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED);
    EQUAL(ask(plane, SIZE_MAX - 255), HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED);
    other.height++;
    EQUAL(ask(other, 0), HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED);
    other.format.channel_type = HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT;
    EQUAL(ask(other, 0), HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED);
    hsa_ext_image_t image;
    char *data = allocate(device_pool, PAGE);
    EQUAL(hsa_ext_image_create(gpu, &plane, data + 4, HSA_ACCESS_PERMISSION_RO, &image), HSA_STATUS_ERROR_INVALID_ARGUMENT);

    /* Its rows go on beyond its memory. */
    OK(hsa_ext_image_create(gpu, &plane, data, HSA_ACCESS_PERMISSION_RW, &image));
    EQUAL(hsa_ext_image_clear(gpu, image, (float[4]){0}, &(hsa_ext_image_region_t){{0, 0, 0}, {1, 9, 1}}),
          HSA_STATUS_ERROR_INVALID_ARGUMENT);
}

static hsa_status_t keep_last(hsa_agent_t agent, void *last) {
    *(hsa_agent_t *)last = agent;
    return HSA_STATUS_SUCCESS;
}

CASE(a_gfx942_has_no_images) {
    setenv("OFFLANE_GPUS", "gfx942", 1);
    OK(hsa_init());
    OK(hsa_iterate_agents(keep_last, &gpu));
    uint32_t handles = 1, capabilities = 1;
    OK(hsa_agent_get_info(gpu, (hsa_agent_info_t)HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES, &handles));
    OK(hsa_ext_image_get_capability(gpu, HSA_EXT_IMAGE_GEOMETRY_2D, &BYTES, &capabilities));
    EQUAL(handles | capabilities, 0);
    for (int round = 0; round < 2; round++)
        EQUAL(ask((hsa_ext_image_descriptor_t){HSA_EXT_IMAGE_GEOMETRY_1D, 1, 0, 0, 0, BYTES}, 0), HSA_STATUS_ERROR_INVALID_AGENT);
}
