#include "kernels.h"

#include "core/handle_map.h"

#define WARP 32
#define LARGEST_BLOCK 1024

struct kernel {
    struct handle_node node;
    _Atomic uint32_t era;
    _Atomic(const struct kernel_name *) name;
    _Atomic(struct shape *) last_shape;
};

static struct handle_map functions;
static _Atomic uint32_t era = 1;

void functions_forget(void) { era++; }

static struct geometry geometry_of(const unsigned grid[3], const unsigned block[3]) {
    struct geometry geometry = {{0}, {0}};
    int dimensions = (grid[2] | block[2]) > 1 ? 3 : (grid[1] | block[1]) > 1 ? 2 : 1;
    for (int i = 0; i < dimensions; i++) {
        geometry.global[i] = (uint64_t)grid[i] * block[i];
        geometry.local[i] = block[i];
    }
    return geometry;
}

APART static struct shape *find_or_add(const struct kernel_name *name, uint32_t device,
                                       struct geometry geometry) {
    struct shape key = {.name = name, .device = device, .geometry = geometry};
    struct shape *shape = name ? shape_find(&key) : NULL;
    return shape || !name ? shape : shape_add(&key, WARP, LARGEST_BLOCK);
}

struct shape *shape_of_function(const void *handle, const char *symbol, uint32_t device,
                                const unsigned grid[3], const unsigned block[3]) {
    struct kernel *function = handle_find_or_add(&functions, handle, sizeof *function);
    if (!function || (function->era != PEEK(era) && !symbol))
        return NULL;
    if (function->era != PEEK(era)) {
        function->name = kernel_name_of(symbol);
        function->era = era;
    }
    struct geometry geometry = geometry_of(grid, block);
    struct shape *shape = function->last_shape;
    if (!shape || !shape_is(shape, function->name, device, &geometry)) {
        shape = find_or_add(function->name, device, geometry);
        atomic_store_explicit(&function->last_shape, shape, memory_order_release);
    }
    return shape;
}

struct shape *shape_of_named(const char *symbol, uint32_t device, const unsigned grid[3],
                             const unsigned block[3]) {
    return find_or_add(kernel_name_of(symbol ? symbol : "(unnamed)"), device,
                       geometry_of(grid, block));
}
