/* Names for kernels, and a number for each shape: a kernel with its sizes on one device. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "pace.h"
#include "support.h"

struct kernel_name {
    struct kernel_name *next;
    uint32_t id;
    char text[];
};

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

/* These give NULL if memory is short. */
const struct kernel_name *kernel_name_of(const char *text);
struct shape *shape_add(const struct shape *key, size_t preferred_multiple, size_t largest_group);
struct shape *shape_named(const char *name, uint32_t device);
/* NULL if it is new. Once there are too many, a new one is found under its name alone. */
struct shape *shape_find(const struct shape *key);

INLINE bool shape_is(const struct shape *shape, const struct kernel_name *name, uint32_t device,
                     const struct geometry *geometry) {
    uint64_t difference = 0;
    for (int i = 0; i < 3; i++)
        difference |= (shape->geometry.global[i] ^ geometry->global[i]) |
                      (shape->geometry.local[i] ^ geometry->local[i]);
    return !difference && shape->name == name && shape->device == device;
}
