/* ATMI's call for OpenCL C kernels. It is all here, so there is no device library to link. */

#ifndef OFFLANE_ATMI_KL_H
#define OFFLANE_ATMI_KL_H

#include "atmi.h"
#include "atmi_enqueue.h"

/* Launches a task as `atmi_enqueue` does. `kernel_id` counts, from zero, the host's calls of
 * `atmi_kernel_create` that had a GPU implementation. Of `lp`, only the grid, the work-group, the
 * implementation and the place's type and device are read. A task for ATMI_DEVTYPE_CPU is one call
 * of its function, whatever its grid. */
static inline void atmid_task_launch(atmi_lparm_t *lp, unsigned long kernel_id, void *args_region,
                                     unsigned long args_region_size) {
    atmi_devtype_t type = lp->place.type;
    atmi_request_t request = {
        .kernel_type = kernel_id < UINT_MAX ? kernel_id : UINT_MAX,
        .implementation = lp->kernel_id,
        .target = type == ATMI_DEVTYPE_ALL   ? ATMI_ON_ANY
                  : type == ATMI_DEVTYPE_CPU ? ATMI_ON_CPU
                  : type & ATMI_DEVTYPE_GPU  ? ATMI_ON_GPU
                                             : UINT_MAX,
        .device = lp->place.device_id,
    };
    for (int i = 0; i < 3; i++) {
        request.grid[i] = request.group[i] = 1;
        if (type == ATMI_DEVTYPE_CPU) continue;
        if ((lp->gridDim[i] | lp->groupDim[i]) > UINT_MAX) request.target = UINT_MAX;
        request.grid[i] = lp->gridDim[i];
        request.group[i] = lp->groupDim[i];
    }
    atmi_enqueue(request, args_region, args_region_size);
}

#endif
