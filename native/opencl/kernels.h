/* Names for kernels, and a number for each shape: a kernel with its sizes on one device. */
#pragma once

#include "drivers.h"
#include "sampling.h"

struct geometry {
    uint64_t global[3], local[3]; /* zero where unused or left to the driver */
};

struct shape {
    struct shape *next;
    const struct kernel_name *name;
    uint32_t id, device;
    struct geometry geometry;
    struct pace pace;
};

/* Both are NULL if the kernel is invalid or memory is short. */
struct shape *shape_of_kernel(struct driver *driver, cl_kernel kernel, cl_command_queue queue,
                              uint32_t device, const struct geometry *geometry);
struct shape *shape_named(const char *name, uint32_t device);
